package sparkplug

import (
	"testing"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

var tahuBirths = []string{
	`{"type":"NBIRTH","values":{"temp":-1,"count":4294967295,"job":[{"n":-2,"s":"Öl"}],"motor/rpm":21.7}}`,
	doorBirth,
}

func TestHostOfTahu(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	r := p.open(t, "")
	in := r.Receive("{node: press}")
	expect := func(messages ...string) {
		t.Helper()
		expectTaken(t, in, messages...)
	}
	const temp, asData = `"data":[{"alias":1,"type":"Int16","value":-5}]`, `{"type":"NDATA","values":{"temp":-5}}`
	tahu := testserver.StartSparkplug(t, testserver.Tahu, p.broker.Addr)
	expect(tahuBirths...)
	for _, options := range []string{`{}`, `{"compress":true}`, `{"compress":true,"algorithm":"GZIP"}`} {
		p.Send("do", `{`+temp+`,"options":`+options+`}`)
		expect(asData)
	}
	const stale = `"properties":{"Quality":{"type":"Int32","value":500}}`
	p.Send("do", `{"device":"door","data":[{"alias":3,"type":"Boolean","value":false,`+stale+`}]}`)
	expect(`{"type":"DDATA","device":"door","values":{"open":false},"quality":{"open":"stale"}}`)

	data := p.Listen("spBv1.0/g/NDATA/press")
	p.relay.Cut()
	r.AwaitDown("")
	p.Send("do", `{`+temp+`}`)
	testserver.Next(t, data)
	p.relay.Mend()
	r.AwaitUp()
	p.Send("do", `{`+temp+`}`)
	expect(`{"type":"NDATA","values":{},"unconfirmed":{"temp":-5},"gap":{"cause":"the sequence number 7 came after 5"}}`)
	expect(tahuBirths...)

	in.Stop()
	at.Must(t, r.Close())
	in = p.open(t, "").Receive("{node: press}")
	p.Send("do", `{`+temp+`}`)
	expect(asData)
	expect(tahuBirths...)

	tahu.Kill()
	expect(`{"type":"NDEATH","values":{}}`)
	tahu.Start()
	expect(tahuBirths...)
}

func TestEdgeNodeSeenByTahu(t *testing.T) {
	t.Parallel()
	p := newPlant(t)
	testserver.StartSparkplug(t, testserver.Tahu, p.broker.Addr)
	expect := p.watch(t)
	const keys = "group: g, node: gw, types: {count: Int16}"
	r := p.open(t, keys)
	r.Sender()
	expect("NBIRTH bdSeq=1")
	at.Must(t, r.Deliver(at.Send("", `{"values":{"count":-5,"id":9007199254740993,"job":"Öl","temp":21.5}}`)))
	expect("NBIRTH bdSeq=1 count=null id=null job=null temp=null", "NDATA count=-5 id=9007199254740993 job=Öl temp=21.5")
	at.Must(t, r.Deliver(at.Send("", `{"values":{"temp":22},"quality":{"temp":"Uncertain"},"bad":{"job":"BadSensorFailure"}}`)))
	expect("NDATA job=null[0][BadSensorFailure] temp=22[500][Uncertain]")
	at.Must(t, r.Deliver(at.Send("", `{"historical":true,"values":{"count":1}}`)))
	expect("NDATA count=1(historical)")

	const steady = "count=-5 id=9007199254740993 job=null[0][BadSensorFailure] "
	p.interruptEdgeNode(t, r, keys, expect, steady, "temp=22[500][Uncertain]")
}
