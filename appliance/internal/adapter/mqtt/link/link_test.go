package link

import (
	"context"
	"errors"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

func options(addr, id string) Options {
	return Options{URL: &url.URL{Scheme: "mqtt", Host: addr}, ClientID: id}
}

func dial(t testing.TB, o Options) *Link {
	t.Helper()
	l, err := Dial(t.Context(), o)
	at.Must(t, err)
	t.Cleanup(l.Close)
	return l
}

func TestTheWillIsPublishedUnlessTheLinkIsClosed(t *testing.T) {
	broker := testserver.StartMosquitto(t)
	wills := testserver.Connect(t, broker.Addr).Listen("status")
	withWill := func(id string) *Link {
		o := options(broker.Addr, id)
		o.Will = &Publication{Topic: "status", Body: []byte(id), QoS: 1}
		return dial(t, o)
	}
	withWill("closed").Close()
	dropped := withWill("dropped")
	dropped.Drop(errors.New("no power"))
	at.Equal(t, string(testserver.Next(t, wills).Payload()), "dropped")
	at.Equal(t, dropped.Send(t.Context(), Publication{Topic: "a"}).Error(), "no power")
}

// script is a server for one client. It plays what Mosquitto cannot be made to.
func script(t *testing.T, play func(net.Conn)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	at.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			_, _ = packets.ReadPacket(conn)
			play(conn)
			_, _ = packets.ReadPacket(conn)
		}
	}()
	return listener.Addr().String()
}

const connack = "\x20\x02\x00\x00"

// Paho reports this as a success.
func TestARefusedSubscriptionIsAnError(t *testing.T) {
	l := dial(t, options(script(t, func(conn net.Conn) {
		_, _ = conn.Write([]byte(connack))
		if p, err := packets.ReadPacket(conn); err == nil {
			_, _ = conn.Write([]byte{0x90, 3, 0, byte(p.Details().MessageID), 0x80})
		}
	}), "c"))
	err := l.Subscribe(t.Context(), map[string]byte{"a": 1})
	if refused, ok := errors.AsType[*RefusedError](err); !ok || refused.Filter != "a" {
		t.Errorf("got %v", err)
	}
}

func TestAServerThatIsNoBroker(t *testing.T) {
	for _, says := range []string{"\x20\xff\xff\xff\x7f", "\x20\xff\xff\xff\xff\xff", "\xf0\x00", connack + "\x32\x01\x00", connack + "\x32\x09\xff\xff1234567"} {
		o := options(script(t, func(conn net.Conn) { _, _ = conn.Write([]byte(says)) }), "c")
		o.MaxSize = 4
		l, err := Dial(t.Context(), o)
		if err == nil {
			err = l.Send(t.Context(), Publication{Topic: "a", QoS: 1})
			l.Close()
		}
		if err == nil {
			t.Errorf("%q passed for a confirmation", says)
		}
	}
}

func TestDialEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Dial(ctx, options(script(t, func(net.Conn) { cancel() }), "c")); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestMatch(t *testing.T) {
	topics := []string{"a", "a/", "a/b", "a/b/c", "/a", "ab", "$SYS/a"}
	for filter, want := range map[string]string{
		"#": "a a/ a/b a/b/c /a ab", "a": "a", "+": "a ab", "a/#": "a a/ a/b a/b/c", "a/+": "a/ a/b", "+/a": "/a",
		"a/+/#": "a/ a/b a/b/c", "a/": "a/", "$SYS/#": "$SYS/a", "$share/g/a/+/c": "a/b/c",
	} {
		var got []string
		for _, topic := range topics {
			if Match(filter, topic) {
				got = append(got, topic)
			}
		}
		at.Equal(t, filter+": "+strings.Join(got, " "), filter+": "+want)
	}
}
