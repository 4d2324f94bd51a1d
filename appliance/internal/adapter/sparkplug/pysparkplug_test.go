package sparkplug

import (
	"strings"
	"testing"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

func pysparkplugBirths(temp string) []string {
	return []string{
		`{"type":"NBIRTH","values":{"temp":` + temp + `,"small":-128,"count":4294967295,"id":-9007199254740993,"flow":21.7,"job":"Öl",` +
			`"since":"2030-01-02T03:04:05Z","levels":[-30000,30000],"lamps":[false,false,true],"names":["a",""]}}`,
		doorBirth,
	}
}

func TestHostOfPysparkplug(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	r := p.open(t, "")
	in := r.Receive("{node: press}")
	other := testserver.StartSparkplug(t, testserver.Pysparkplug, p.broker.Addr)
	expectTaken(t, in, pysparkplugBirths("-1")...)
	p.Send("do", setTemp)
	expectTaken(t, in, tempData)

	data := p.Listen("spBv1.0/g/NDATA/press")
	p.relay.Cut()
	r.AwaitDown("")
	p.Send("do", setTemp)
	testserver.Next(t, data)
	p.relay.Mend()
	r.AwaitUp()
	p.Send("do", setTemp)
	expectTaken(t, in, `{"type":"NDATA","values":{},"unconfirmed":{"temp":-5},"gap":{"cause":"the sequence number 4 came after 2"}}`)
	// It connects again to be born. The death that it publishes first has its next session's bdSeq, and so is ignored.
	expectTaken(t, in, pysparkplugBirths("-5")...)

	in.Stop()
	at.Must(t, r.Close())
	in = p.open(t, "").Receive("{node: press}")
	p.Send("do", setTemp)
	expectTaken(t, in, tempData)
	expectTaken(t, in, pysparkplugBirths("-5")...)

	testserver.Eventually(t, "its third connection", func() bool { return strings.Count(other.Log.String(), "listening") == 3 })
	other.Kill()
	expectTaken(t, in, `{"type":"NDEATH","values":{}}`)
	other.Start()
	expectTaken(t, in, pysparkplugBirths("-1")...)
}

func TestEdgeNodeSeenByPysparkplug(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	testserver.StartSparkplug(t, testserver.Pysparkplug, p.broker.Addr)
	expect := p.watch(t)
	const keys = "group: g, node: gw, types: {count: Int32}" // it takes no negative Int16 in the form that Tahu needs
	r := p.open(t, keys)
	r.Sender()
	expect("NBIRTH bdSeq=1")
	at.Must(t, r.Deliver(at.Send("", `{"values":{"count":-5,"id":-9007199254740993,"job":"Öl","temp":21.5}}`)))
	expect("NBIRTH bdSeq=1 count=null id=null job=null temp=null", "NDATA count=-5 id=-9007199254740993 job=Öl temp=21.5")
	at.Must(t, r.Deliver(at.Send("", `{"values":{"temp":22},"bad":{"job":"BadSensorFailure"}}`)))
	expect("NDATA job=null temp=22")

	const steady = "count=-5 id=-9007199254740993 job=null "
	p.interruptEdgeNode(t, r, keys, expect, steady, "temp=22")
}
