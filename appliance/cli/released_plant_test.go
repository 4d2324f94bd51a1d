package cli

import (
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/gopcua/opcua/server"
	"github.com/gopcua/opcua/ua"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// The archives in this folder are of a second site, which has the formats that came after b712c02.
const plantReleases = releases + "/plant"

const (
	// The state of QoS 2 is stored under its broker's address, so that must be the same in each run.
	exactBroker = "127.0.0.1:11883"
	stagedParts = 96
	// A birth that gives the Int16 "temp" the alias 1, and the next message, which has only that alias and -5.
	sparkplugBirth = "\x08\x01\x12\x0c\x0a\x04temp\x10\x01\x20\x02\x50\x01\x18\x00"
	sparkplugData  = "\x08\x01\x12\x08\x10\x01\x50\xfb\xff\xff\xff\x0f\x18\x01"
)

var (
	padding      = strings.Repeat("x", 160<<10) // too much for a value in Badger
	largeBody    = "<a>" + strings.Repeat("y", largeMessage) + "</a>"
	trackedOrder = `<order id="4711">` + strings.Repeat("Öl", 10<<10) + "</order>" // enough for a spool file
)

// plantSite is that site, with the servers around it.
type plantSite struct {
	released
	scada           *testserver.Peer
	embedded        string
	mu              sync.Mutex
	requests        map[string]string // bodies, by path
	exactSubscriber chan net.Conn
	exactReceipts   chan uint16
}

// newPlantSite starts the servers. The web services answer with the status that answer returns.
func newPlantSite(t *testing.T, binary, moving string, erpIsUp bool, answer func(*http.Request) int) *plantSite {
	p := &plantSite{embedded: testserver.FreeAddr(t), requests: map[string]string{}}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err == nil {
			p.mu.Lock()
			p.requests[request.URL.Path] = string(body)
			p.mu.Unlock()
			w.WriteHeader(answer(request))
			fmt.Fprint(w, "{}")
		}
	}))
	t.Cleanup(web.Close)
	erp := testserver.FreeAddr(t)
	if erpIsUp {
		erp = web.Listener.Addr().String()
	}
	p.released = newReleased(t, binary, web.Listener.Addr().String())
	p.scada = testserver.Connect(t, p.broker)
	p.env = append(p.env, "SLUICE_MEMORY=256MiB", "ERP="+erp, "EMBEDDED="+p.embedded, "EXACT="+exactBroker,
		"PRESS="+startPress(t), "METER="+testserver.StartModbus(t, testserver.Libmodbus, "10", moving).Addr)
	p.serveExact()
	return p
}

// startPress starts an OPC UA server that offers encryption, which is all that a client needs to look for its own certificate.
func startPress(t *testing.T) string {
	addr := netip.MustParseAddrPort(testserver.FreeAddr(t))
	press := server.New(server.EndPoint(addr.Addr().String(), int(addr.Port())),
		server.EnableSecurity("Basic256Sha256", ua.MessageSecurityModeSignAndEncrypt), server.EnableAuthMode(ua.UserTokenTypeAnonymous))
	if err := press.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = press.Close() })
	return addr.String()
}

// serveExact is a broker that leaves it to the test what its subscriber gets, and never releases a message.
func (p *plantSite) serveExact() {
	var listener net.Listener
	testserver.Eventually(p.T, exactBroker+" is free", func() bool {
		listener, _ = net.Listen("tcp", exactBroker) // another run may have it
		return listener != nil
	})
	p.exactSubscriber = make(chan net.Conn, 16)
	p.exactReceipts = make(chan uint16, 16)
	var serving sync.WaitGroup
	p.Cleanup(func() {
		_ = listener.Close()
		serving.Wait() // the appliance has been killed by now
	})
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { p.answerExact(conn) })
		}
	})
}

func (p *plantSite) answerExact(conn net.Conn) {
	defer conn.Close()
	for {
		packet, err := packets.ReadPacket(conn)
		switch packet := packet.(type) {
		case *packets.ConnectPacket:
			ack := packets.ConnackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Connack}}
			ack.SessionPresent = !packet.CleanSession
			err = ack.Write(conn)
		case *packets.SubscribePacket:
			ack := packets.SubackPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Suback}}
			ack.MessageID = packet.MessageID
			ack.ReturnCodes = packet.Qoss
			err = ack.Write(conn)
			p.exactSubscriber <- conn
		case *packets.PingreqPacket:
			err = packets.NewControlPacket(packets.Pingresp).Write(conn)
		case *packets.PubrecPacket:
			p.exactReceipts <- packet.MessageID
		}
		if err != nil {
			return
		}
	}
}

// publishExactly hands the subscriber messages of QoS 2, with packet ids from 1, and waits for their receipts.
func (p *plantSite) publishExactly(conn net.Conn, names ...string) {
	var id uint16
	for _, name := range names {
		id++
		m := packets.PublishPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 2}, TopicName: "once", MessageID: id}
		m.Payload = fmt.Appendf(nil, `{"name":%q}`, name)
		p.must(m.Write(conn))
		testserver.Next(p.T, p.exactReceipts)
	}
}

// panel connects to the embedded broker with a session that lasts.
func (p *plantSite) panel(id string, got chan<- string) *testserver.Peer {
	return testserver.Connect(p.T, p.embedded, func(o *paho.ClientOptions) {
		o.SetClientID(id).SetCleanSession(false).SetUsername("ada").SetPassword("lovelace").SetWill("will/"+id, "gone", 1, true)
		o.SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { got <- m.Topic() + " " + string(m.Payload()) })
	})
}

// holds waits until a file that the site writes holds each text, and returns it.
func (p *plantSite) holds(name string, texts ...string) (text string) {
	p.Helper()
	testserver.Eventually(p.T, fmt.Sprintf("%s holds %.100q", name, texts), func() bool {
		text = p.read("out/" + name)
		return text != "" && !slices.ContainsFunc(texts, func(want string) bool { return !strings.Contains(text, want) })
	})
	return text
}

// says waits until a command prints a text.
func (p *plantSite) says(line, want string) (out string) {
	p.Helper()
	testserver.Eventually(p.T, fmt.Sprintf("sluice %s prints %q", line, want), func() bool {
		out = p.sluice(line, "")
		return strings.Contains(out, want)
	})
	return out
}

// received waits for a request with this body.
func (p *plantSite) received(path, body string) {
	p.Helper()
	testserver.Eventually(p.T, fmt.Sprintf("%s gets %.100q", path, body), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return strings.TrimSpace(p.requests[path]) == body
	})
}

func (p *plantSite) move(from, to string) {
	p.must(os.Rename(filepath.Join(p.dir, from), filepath.Join(p.dir, to)))
}

// certificate waits for the one that the appliance shows to OPC UA servers.
func (p *plantSite) certificate() string {
	const name = "data/opcua/client.der"
	testserver.Eventually(p.T, name, func() bool { return p.read(name) != "" })
	return p.read(name)
}

func TestWritePlantRelease(t *testing.T) {
	if *release == "" {
		t.Skip("it writes the archive that -release names")
	}
	shipping := make(chan struct{}, stagedParts)
	p := newPlantSite(t, *releaseBinary, "20", false, func(request *http.Request) int {
		switch path := request.URL.Path; {
		case path == "/bad":
			return http.StatusInternalServerError
		case strings.HasPrefix(path, "/part/"):
			shipping <- struct{}{}
			<-request.Context().Done()
		case path == "/hang":
			<-request.Context().Done()
		}
		return http.StatusOK
	})
	site, err := txtar.ParseFile(plantReleases + "/site.txtar")
	p.must(err)
	p.must(txtar.Write(site, p.dir))
	p.must(os.Mkdir(filepath.Join(p.dir, "notes"), 0o700))
	p.firstRun()
	p.secondRun()
	p.write("sluice.yaml", strings.Replace(p.read("sluice.yaml"), "former:", "renamed:", 1))
	p.write("data/VERSION.copy", "damaged")

	kill := p.run()
	p.publishExactly(testserver.Next(t, p.exactSubscriber), "stored")
	p.holds("stored")
	p.panel("cut-off", nil)
	p.drop(`a.open {"time":"2020-01-01T08:10:00Z"}`, `a.closed {"time":"2020-01-01T08:00:00.9Z"}`, "a.silence {}",
		`a.followed {"n":"taken"}`, `b.followed {"n":"refused"}`, `a.flaky {"n":"bad"}`, "a.parked {}", `c.tracked <order id="4713"/>`)
	for range 5 { // so that the bad one fails between successes
		p.drop(`b.flaky {"n":"good"}`)
		time.Sleep(300 * time.Millisecond)
	}
	p.holds("closed")
	p.write("notes/silent", p.holds("silent-true"))
	p.sluice("pause . closed", "")
	p.sluice("pause . large", "")
	p.drop(`late.closed {"time":"2020-01-01T08:00:00.5Z"}`, "a.large "+largeBody)
	p.write("in/a.journal", `{"n":1}`)
	p.received("/hang", `{"n":1}`)
	var parts strings.Builder
	for n := range stagedParts {
		fmt.Fprintf(&parts, "<part>%d</part>", n)
	}
	p.write("in/a.staged", "<a><pad>"+padding+"</pad>"+parts.String()+"</a>")
	testserver.Next(t, shipping)
	kill()
	p.checkFormats()
	p.must(p.archive(filepath.Join(plantReleases, *release+".zip")))
}

// firstRun leaves what only a clean stop saves.
func (p *plantSite) firstRun() {
	p.move("aside/deadband.yaml", "processes/deadband.yaml")
	edgeData := p.scada.Listen("spBv1.0/g/NDATA/gw")
	appliance := p.start()
	testserver.Next(p.T, p.exactSubscriber)
	p.holds("deadband", `"values":{"steady":10,"moving":20}`)
	p.scada.Send("spBv1.0/g/NBIRTH/press", sparkplugBirth)
	p.holds("NBIRTH", `"temp":1`)
	p.drop(`a.edge {"values":{"job":"Öl 7"}}`, `a.removed {"n":1}`, "a.tracked "+trackedOrder, "a.dead <a>"+padding+"</a>")
	testserver.Next(p.T, edgeData)
	p.holds("a.tracked")
	p.drop(`b.tracked <order id="4712">forgotten</order>`)
	p.says("history find . order=4712", "delivered")
	p.sluice("history forget . --matching forgotten", "") // which also files the notes in blocks
	p.write("notes/certificate", p.certificate())
	end(appliance, syscall.SIGTERM)
	p.move("processes/deadband.yaml", "aside/deadband.yaml") // a start would void its last reports
	backup := filepath.Join(p.TempDir(), "site.backup")
	p.sluice("backup . "+backup, "")
	p.must(os.Rename(backup, filepath.Join(p.dir, "notes/site.backup")))
}

// secondRun changes the site, and fills the embedded broker.
func (p *plantSite) secondRun() {
	appliance := p.start()
	p.must(os.Remove(filepath.Join(p.dir, "processes/removed.yaml")))
	p.must(appliance.Process.Signal(syscall.SIGHUP))
	time.Sleep(3 * time.Second) // for the trial
	p.write("password", "lovelace")
	p.sluice("secret set . PANEL_PASSWORD --trial 0 --file password", "")
	p.must(os.Remove(filepath.Join(p.dir, "password")))
	away := p.panel("away", nil)
	testserver.Next(p.T, away.Subscribe("orders/#", 1, nil).Done())
	away.Disconnect(1000)
	sender := p.panel("sender", nil)
	sender.Send("orders/1", "queued")
	sender.Retain("state/press", "retained")
	sender.Disconnect(1000)
	end(appliance, syscall.SIGTERM)
	for len(p.exactSubscriber) > 0 {
		<-p.exactSubscriber
	}
}

// checkFormats fails unless the site has something in each format. Staged sends are there only if the kill came in time.
func (p *plantSite) checkFormats() {
	for _, pattern := range []string{
		"bodies/*", "config/*", "console.token", "counters/*", "damage.json", "events/*.v1", "history/*", "ledger",
		"opcua/client.pem", "sources/mqtt-*", "sources/plc-*", "sources/sparkplug-births-*", "sources/sparkplug-edge-*",
		"sources/sparkplug-metrics-*", "values/*",
	} {
		if found, _ := filepath.Glob(filepath.Join(p.dir, "data", pattern)); len(found) == 0 {
			p.Errorf("there is no %s", pattern)
		}
	}
	duplicate := p.TempDir()
	p.must(os.Remove(filepath.Join(p.dir, "data/sluice.sock")))
	p.must(os.CopyFS(duplicate, os.DirFS(filepath.Join(p.dir, "data"))))
	s, err := store.Open(p.Context(), store.Options{Dir: duplicate})
	p.must(err)
	defer s.Close()
	for _, prefix := range []string{
		"broker/claims", "broker/former/retained", "broker/former/sessions", "chunks/", "history/", "inputs/", "journal/journal",
		"node/removed", "receipts/", "retry/", "staged/",
	} {
		if !slices.ContainsFunc(s.Spaces(prefix), func(space *store.Space) bool {
			count, _ := space.Len()
			return count > 0
		}) {
			p.Errorf("nothing is stored under %s", prefix)
		}
	}
	if p.Failed() {
		p.FailNow()
	}
}

func TestWhatAReleaseStoredOfAPlantOpensWhole(t *testing.T) {
	eachRelease(t, plantReleases, func(t *testing.T, archive fs.FS) {
		p := newPlantSite(t, "sluice", "30", true, func(request *http.Request) int {
			if request.URL.Path == "/refused" {
				return http.StatusBadRequest
			}
			return http.StatusOK
		})
		p.must(os.CopyFS(p.dir, archive))
		p.move("aside/deadband.yaml", "processes/deadband.yaml")
		p.must(os.Remove(filepath.Join(p.dir, "data/opcua/client.der")))
		p.must(os.Chmod(filepath.Join(p.dir, "data/console.token"), 0o600)) // as it was; one that others can read is replaced
		token := strings.TrimSpace(p.read("data/console.token"))
		births := p.scada.Listen("spBv1.0/g/NBIRTH/gw")
		kill := p.run()

		p.sluice("console .", "#token="+token)
		p.sluice("status .", "VERSION")
		p.sluice("events .", "PANEL_PASSWORD")
		p.checkControllers(births)
		p.checkBrokers()
		p.checkTime()
		p.checkMessages()
		kill()
		p.checkBackup()
	})
}

func (p *plantSite) checkControllers(births <-chan paho.Message) {
	p.holds("deadband", `"values":{"moving":30}`, `"cause":"the source was not running"`)
	p.scada.Send("spBv1.0/g/NDATA/press", sparkplugData)
	p.holds("NDATA", `"values":{"temp":-5}`)
	const firstSession = "\x20\x04\x58\x01" // an Int64 of 1
	birth := string(testserver.Next(p.T, births).Payload())
	if !strings.Contains(birth, "job") || !strings.Contains(birth, "Öl 7") || strings.Contains(birth, firstSession) {
		p.Errorf("the edge node's birth lacks its last value, or has the bdSeq 1 again: %q", birth)
	}
	if p.certificate() != p.read("notes/certificate") {
		p.Error("the device has another certificate for OPC UA")
	}
}

func (p *plantSite) checkBrokers() {
	// The password is a stored secret, and only the claim leads from the connection's name to its messages.
	got := make(chan string, 8)
	away := p.panel("away", got)
	expect := func(want string) {
		if m := testserver.Next(p.T, got); m != want {
			p.Errorf("the embedded broker has %q, want %q", m, want)
		}
	}
	expect("orders/1 queued")
	away.Subscribe("state/#", 1, nil)
	expect("state/press retained")
	away.Subscribe("will/#", 1, nil)
	expect("will/cut-off gone")

	p.publishExactly(testserver.Next(p.T, p.exactSubscriber), "stored", "new")
	p.holds("new")
	if p.read("out/stored") != "" {
		p.Error("a message of QoS 2 has run twice")
	}
}

func (p *plantSite) checkTime() {
	p.write("in/b.open", `{"time":"2020-01-01T08:20:00Z"}`)
	p.write("in/b.silence", "{}")
	p.sluice("resume . closed", "")
	p.writes("open-2020-01-01T08", `[{"time":"2020-01-01T08:10:00Z"},{"time":"2020-01-01T08:20:00Z"}]`)
	_, heard, _ := strings.Cut(p.read("notes/silent"), `"heard":`)
	heard, _, _ = strings.Cut(heard, ",")
	p.holds("silent-false", `"heard":`+heard+",")
	p.says("dead list . --process closed", "is in a window that has closed")
}

// checkFinished is about the messages of the first run.
func (p *plantSite) checkFinished() {
	firstID := func(list string) string { return strings.Fields(strings.Split(list, "\n")[1])[0] }
	p.sluice("history show . --body "+firstID(p.sluice("history find . order=4711", "delivered")), trackedOrder)
	p.sluice("history find . order=4712 --json", "[]")
	p.sluice("dead show . --body "+firstID(p.sluice("dead list . --process dead", "unwanted")), "<a>"+padding+"</a>")
}

func (p *plantSite) checkBackup() {
	spare := p.TempDir()
	p.sluice("restore notes/site.backup "+spare, "")
	p.dir = spare
	p.run()
	p.checkFinished()
}

func (p *plantSite) checkMessages() {
	p.checkFinished()
	p.sluice("history find . order=4713", "delivered")
	p.sluice("resume . large", "")
	p.writes("large", largeBody)
	p.writes("then", `{"kept":"taken"}`)
	p.writes("on_error", `{"n":"refused"}`)
	p.received("/bad", `{"n":"bad"}`)
	p.received("/removed", `{"n":1}`)
	p.says("dead list .", "removed")
	p.holds("parked-5000")
	p.holds("journal-5001")
	p.write("in/b.parked", "{}")
	p.holds("parked-5002")
	for n := range stagedParts {
		p.received(fmt.Sprint("/part/", n), `{"pad":"`+padding+`"}`)
	}
}
