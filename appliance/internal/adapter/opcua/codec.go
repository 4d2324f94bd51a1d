package opcua

import (
	"errors"
	"sync"
	_ "unsafe" // for go:linkname

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"
)

const (
	// lastService has the highest number of those that Sluice uses.
	lastService = id.DeleteSubscriptionsResponse_Encoding_DefaultBinary
	// longestArray takes the place of the library's 65,535, past which a whole response is unreadable.
	longestArray = 1 << 20
)

// services is the library's register of requests and responses, by their numbers.
// It can be added to, but has no way to replace an entry.
//
//go:linkname services github.com/gopcua/opcua/ua.svcreg
var services *ua.TypeRegistry

// prepareLibrary must be called before the library's first use. It puts this file's types for the service
// Read in the place of the library's, whose reflection takes as long as all the rest of a poll.
var prepareLibrary = sync.OnceValue(func() error {
	ua.MaxVariantArrayLength = longestArray
	own := ua.NewTypeRegistry()
	var err error
	for number := range uint16(lastService + 1) {
		node := ua.NewFourByteNodeID(0, number)
		service := services.New(node)
		switch service.(type) {
		case nil:
			continue
		case *ua.ReadRequest:
			service = new(readRequest)
		case *ua.ReadResponse:
			service = new(readResponse)
		}
		err = errors.Join(err, own.Register(node, service))
	}
	services = own
	return err
})

// readRequest is a ua.ReadRequest whose operations are encoded already, so that each poll can use them again.
type readRequest struct {
	header     *ua.RequestHeader
	operations []operation
}

// operation is the encoding of a ua.ReadValueID.
type operation []byte

func (r *readRequest) Header() *ua.RequestHeader          { return r.header }
func (r *readRequest) SetHeader(header *ua.RequestHeader) { r.header = header }

func (r *readRequest) Encode() ([]byte, error) {
	size := 128 // about what comes before the operations
	for _, o := range r.operations {
		size += len(o)
	}
	out := ua.NewBuffer(make([]byte, 0, size))
	out.WriteStruct(r.header)
	out.WriteFloat64(0) // the greatest age of a value
	out.WriteUint32(uint32(ua.TimestampsToReturnSource))
	out.WriteUint32(uint32(len(r.operations)))
	for _, o := range r.operations {
		out.Write(o)
	}
	return out.Bytes(), out.Error()
}

// readResponse is a ua.ReadResponse without the diagnostics, which no request asks for.
type readResponse struct {
	header  *ua.ResponseHeader
	results []*ua.DataValue
}

func (r *readResponse) Header() *ua.ResponseHeader          { return r.header }
func (r *readResponse) SetHeader(header *ua.ResponseHeader) { r.header = header }

func (r *readResponse) Decode(data []byte) (int, error) {
	in := ua.NewBuffer(data)
	r.header = new(ua.ResponseHeader)
	in.ReadStruct(r.header)
	count := max(int(in.ReadInt32()), 0) // -1 is no list
	if count > largestBatch {
		return in.Pos(), ua.StatusBadEncodingLimitsExceeded
	}
	values := make([]ua.DataValue, count)
	r.results = make([]*ua.DataValue, count)
	for i := range values {
		r.results[i] = &values[i]
		in.ReadStruct(r.results[i])
	}
	return len(data), in.Error()
}
