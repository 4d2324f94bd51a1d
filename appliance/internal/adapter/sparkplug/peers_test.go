package sparkplug

import (
	"strings"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"

	"github.com/sluice/sluice/appliance/internal/adapter"
	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// What both makes of edge node have in common.
const (
	doorBirth = `{"type":"DBIRTH","device":"door","values":{"open":true}}`
	setTemp   = `{"data":[{"alias":1,"type":"Int16","value":-5}]}`
	tempData  = `{"type":"NDATA","values":{"temp":-5}}`
)

// plant is a broker that another make of Sparkplug is connected to, and that Sluice reaches through a relay.
type plant struct {
	*testserver.Peer
	broker *testserver.Mosquitto
	relay  *testserver.Relay
	dir    string
}

func newPlant(t *testing.T) *plant {
	broker := testserver.StartMosquitto(t, testserver.Password(t, "ada", "lovelace"))
	p := &plant{broker: broker, relay: testserver.StartRelay(t, broker.Addr), dir: t.TempDir()}
	p.connect(t)
	return p
}

func (p *plant) connect(t *testing.T) {
	p.Peer = testserver.Connect(t, p.broker.Addr, func(o *paho.ClientOptions) { o.SetUsername("ada").SetPassword("lovelace") })
}

func (p *plant) open(t *testing.T, keys string) *at.Rig { return p.login(t, "lovelace", keys) }

func (p *plant) login(t *testing.T, password, keys string) *at.Rig {
	return at.Open(t, Kind(), p.dir, "{url: 'sparkplug://"+p.relay.Addr+"', username: ada, password: "+password+", "+keys+"}")
}

// watch returns what checks the next lines in which the other make tells what it has read.
func (p *plant) watch(t *testing.T) (expect func(lines ...string)) {
	seen := p.Listen("seen")
	return func(lines ...string) {
		t.Helper()
		for _, want := range lines {
			at.Equal(t, string(testserver.Next(t, seen).Payload()), want)
		}
	}
}

// expectTaken checks the next messages from the edge node "press".
func expectTaken(t *testing.T, in *at.Inbox, messages ...string) {
	t.Helper()
	for _, want := range messages {
		at.Equal(t, strings.Replace(take(t, in), `"group":"g","node":"press",`, "", 1), want)
	}
}

func TestAWrongPasswordAndABrokersRestart(t *testing.T) {
	t.Parallel()
	for maker, births := range map[string][2][]string{
		testserver.Tahu:        {tahuBirths, tahuBirths},
		testserver.Pysparkplug: {pysparkplugBirths("-1"), pysparkplugBirths("-5")},
	} {
		t.Run(maker, func(t *testing.T) {
			t.Parallel()
			const keys = "group: g, node: gw"
			p := newPlant(t)
			r := p.login(t, "typo", keys)
			in := r.Make(adapter.Subscriber{Process: "p"}, "{node: press}").Run()
			r.AwaitDown("authori")
			at.Outage(t, r.Deliver(at.Send("", `{"values":{"temp":1}}`)))
			in.Stop()
			at.Must(t, r.Close())

			r = p.open(t, keys)
			in = r.Receive("{node: press}")
			other := testserver.StartSparkplug(t, maker, p.broker.Addr)
			expectTaken(t, in, births[0]...)
			expectSeen := p.watch(t)
			r.Sender()
			expectSeen("NBIRTH bdSeq=1")

			// The other node is born again before Sluice is back, and its sequence numbers seem unbroken.
			p.relay.Cut()
			r.AwaitDown("")
			p.broker.Kill()
			p.broker.Start()
			testserver.Eventually(t, "the other node's return", func() bool { return strings.Count(other.Log.String(), "listening") == 2 })
			p.connect(t)
			expectSeen = p.watch(t)
			p.relay.Mend()
			expectSeen("NBIRTH bdSeq=2")
			r.AwaitUp()
			p.Send("do", setTemp)
			expectTaken(t, in, tempData)
			expectTaken(t, in, births[1]...)
		})
	}
}

// interruptEdgeNode cuts the link of Sluice's edge node, and then restarts it. Its births must
// show the steady metrics, and temp as it was last sent.
func (p *plant) interruptEdgeNode(t *testing.T, r *at.Rig, keys string, expect func(...string), steady, temp string) {
	p.relay.Cut()
	expect("NDEATH bdSeq=1")
	r.AwaitDown("")
	p.relay.Mend()
	expect("NBIRTH bdSeq=2 " + steady + temp)
	backlog := at.Send("", `{"values":{"temp":23}}`)
	backlog.Waited = time.Hour
	at.Must(t, r.Deliver(backlog))
	expect("NDATA temp=23(historical)", "NDATA temp=23")

	at.Must(t, r.Close())
	expect("NDEATH bdSeq=2")
	p.open(t, keys).Sender()
	expect("NBIRTH bdSeq=3 " + steady + "temp=23")
}
