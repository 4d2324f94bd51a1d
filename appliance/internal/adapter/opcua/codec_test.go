package opcua

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
)

func TestAReadIsEncodedAsTheLibraryEncodesIt(t *testing.T) {
	at.Must(t, prepareLibrary())
	header := &ua.RequestHeader{AuthenticationToken: ua.NewNumericNodeID(0, 7), Timestamp: time.Unix(1700000000, 0), RequestHandle: 3}
	ours := &readRequest{header: header}
	theirs := &ua.ReadRequest{RequestHeader: header, TimestampsToReturn: ua.TimestampsToReturnSource}
	names := []string{"i=85", "ns=300;i=70000", "ns=2;s=Kraft ü", "ns=2;b=AQI=", "ns=1;g=72962B91-FA75-4AE6-8D28-B404DC7DAF63"}
	for _, name := range names {
		wanted := attribute(ua.MustParseNodeID(name), ua.AttributeIDValue)
		read, err := ua.Encode(wanted)
		at.Must(t, err)
		ours.operations = append(ours.operations, read)
		theirs.NodesToRead = append(theirs.NodesToRead, wanted)
	}
	got, err := ua.Encode(ours)
	at.Must(t, err)
	want, err := ua.Encode(theirs)
	at.Must(t, err)
	if !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
	if got, want := ua.ServiceTypeID(ours), uint16(id.ReadRequest_Encoding_DefaultBinary); got != want {
		t.Errorf("it is sent as service %d, want %d", got, want)
	}
}

// encodedResponse returns a response with these results, as a server sends it.
func encodedResponse(t *testing.T, results []*ua.DataValue) []byte {
	t.Helper()
	at.Must(t, prepareLibrary())
	out := ua.NewBuffer(nil)
	out.WriteStruct(ua.NewFourByteExpandedNodeID(0, id.ReadResponse_Encoding_DefaultBinary))
	out.WriteStruct(&ua.ReadResponse{ResponseHeader: &ua.ResponseHeader{ServiceDiagnostics: &ua.DiagnosticInfo{}}, Results: results})
	at.Must(t, out.Error())
	return out.Bytes()
}

func TestAResponseIsDecodedWholeOrNotAtAll(t *testing.T) {
	results := []*ua.DataValue{
		{Value: ua.MustVariant(int16(-5)), SourceTimestamp: time.Unix(1700000000, 100).UTC()},
		{Value: ua.MustVariant([]string{"a", "ü"})},
		{Value: new(ua.Variant), Status: ua.StatusBadNodeIDUnknown},
	}
	for _, result := range results {
		result.UpdateMask()
	}
	data := encodedResponse(t, results)
	_, decoded, err := ua.DecodeService(data)
	at.Must(t, err)
	if response, ok := decoded.(*readResponse); !ok || !reflect.DeepEqual(response.results, results) {
		t.Errorf("got %+v", decoded)
	}
	const diagnostics = 4 // the length of their empty list
	for length := range len(data) - diagnostics {
		if _, _, err := ua.DecodeService(data[:length]); err == nil {
			t.Errorf("%d of %d bytes have passed for a response", length, len(data))
		}
	}
	if _, _, err := ua.DecodeService(encodedResponse(t, slices.Repeat(results, largestBatch))); err == nil {
		t.Error("a response with more results than any request has operations has passed")
	}
}
