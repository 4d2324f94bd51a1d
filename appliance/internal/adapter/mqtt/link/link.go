// Package link owns one connection to an MQTT broker, made with paho and made
// safe from its traps. A link never reconnects: it fails, everything that is
// unconfirmed fails with it, in order, and Keep dials a new one. So a
// confirmation always stands for the broker's own.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"sync"
	"time"

	paho "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
)

// ErrClosed is the cause of a link that was closed on purpose.
var ErrClosed = errors.New("the link to the broker is closed")

// Message is a message from the broker. Acknowledge it with Link.Ack.
type Message struct {
	paho.Message
	// Oversize, unless 0, is the true size of a payload that was cut short.
	Oversize int
}

// Link is a connection to a broker. It is safe for concurrent use.
type Link struct {
	wire    *wire
	client  paho.Client
	resumed bool
	lost    chan struct{} // closed once paho has stopped all its work
	workers sync.WaitGroup
	handled uint64

	wake    chan struct{}
	flights chan []job
	mu      sync.Mutex
	jobs    []job
	ended   bool
}

// Dial connects to a broker. The context bounds only the connecting.
func Dial(ctx context.Context, o Options) (*Link, error) {
	conn, err := o.connect(ctx)
	if err != nil {
		return nil, err
	}
	o.KeepAlive = max(cmp.Or(o.KeepAlive, 30*time.Second), time.Second)
	l := &Link{
		wire: newWire(conn, cmp.Or(o.MaxSize, math.MaxInt32)),
		lost: make(chan struct{}), wake: make(chan struct{}, 1), flights: make(chan []job, maxFlights),
	}
	l.client = paho.NewClient(l.pahoOptions(&o))
	l.workers.Go(l.wire.send)
	defer context.AfterFunc(ctx, func() { l.wire.fail(ctx.Err()) })()
	token := l.client.Connect()
	if token.Wait(); token.Error() != nil {
		l.wire.fail(token.Error())
		l.workers.Wait()
		if errors.Is(token.Error(), packets.ErrorNetworkError) {
			return nil, fmt.Errorf("no answer to the MQTT greeting: %w", l.Err())
		}
		return nil, fmt.Errorf("the broker refused the connection: %w", token.Error())
	}
	if connected, ok := token.(*paho.ConnectToken); ok {
		l.resumed = connected.SessionPresent()
	}
	l.workers.Go(l.pump)
	l.workers.Go(l.confirm)
	l.workers.Go(func() { l.wire.watch(o.KeepAlive) })
	return l, nil
}

func (l *Link) pahoOptions(o *Options) *paho.ClientOptions {
	p := paho.NewClientOptions().AddBroker("tcp://wire").SetProtocolVersion(4).
		SetClientID(o.ClientID).SetUsername(o.Username).SetPassword(o.Password).
		SetCleanSession(!o.Persistent).SetConnectTimeout(connectTimeout).
		SetKeepAlive((o.KeepAlive + time.Second - 1).Truncate(time.Second)).SetPingTimeout(math.MaxInt64).
		// On reconnecting, paho would confirm what is in flight without a PUBACK.
		SetAutoReconnect(false).SetAutoAckDisabled(true).SetOrderMatters(true).
		SetStore(noStore{}).SetLogger(slog.New(slog.DiscardHandler)).
		SetCustomOpenConnectionFn(func(*url.URL, paho.ClientOptions) (net.Conn, error) { return l.wire, nil }).
		SetConnectionLostHandler(func(paho.Client, error) { close(l.lost) }).
		// The only route: a resumed session delivers before anyone subscribes,
		// and paho gives a message to every route that matches.
		SetDefaultPublishHandler(func(_ paho.Client, m paho.Message) { l.handle(o.Handle, m) })
	if w := o.Will; w != nil {
		p.SetBinaryWill(w.Topic, w.Body, w.QoS, w.Retain)
	}
	return p
}

func (l *Link) handle(handle func(*Link, Message), m paho.Message) {
	l.handled++
	message := Message{Message: m}
	if len(m.Payload()) == min(kept, l.wire.maxSize) {
		if size, ok := l.wire.oversize.LoadAndDelete(l.handled); ok {
			message.Oversize, _ = size.(int)
		}
	}
	switch {
	case l.Err() != nil && m.Qos() > 0: // it could not be acknowledged, so it comes again
	case handle == nil:
		l.Ack(message)
	default:
		l.wire.paused.Store(true)
		handle(l, message)
		l.wire.paused.Store(false)
	}
}

// Context ends when the link does.
func (l *Link) Context() context.Context { return l.wire.ctx }

// Err returns why the link has ended, or nil.
func (l *Link) Err() error {
	if l.wire.ctx.Err() == nil {
		return nil
	}
	return context.Cause(l.wire.ctx)
}

// Resumed reports whether the broker still had the persistent session.
func (l *Link) Resumed() bool { return l.resumed }

// Paused reports whether the handler is at work, or blocked.
func (l *Link) Paused() bool { return l.wire.paused.Load() }

// Wait waits for the end of ctx or of the link, and returns Err.
func (l *Link) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-l.wire.ctx.Done():
	}
	return l.Err()
}

// Subscribe subscribes to topic filters, each at its QoS, and waits for the
// broker to agree to all of them.
func (l *Link) Subscribe(ctx context.Context, filters map[string]byte) error {
	token, err := l.request(ctx, func() paho.Token { return l.client.SubscribeMultiple(filters, nil) })
	if granted, ok := token.(*paho.SubscribeToken); ok && err == nil {
		for filter, code := range granted.Result() {
			if code > 2 { // paho calls this a success
				return &RefusedError{filter}
			}
		}
	}
	return err
}

// RefusedError is a broker's no to a subscription.
type RefusedError struct{ Filter string }

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the broker refused the subscription to %q; check this user's rights", e.Filter)
}

// Unsubscribe drops topic filters and waits for the broker to agree.
func (l *Link) Unsubscribe(ctx context.Context, filters ...string) error {
	_, err := l.request(ctx, func() paho.Token { return l.client.Unsubscribe(filters...) })
	return err
}

func (l *Link) request(ctx context.Context, start func() paho.Token) (paho.Token, error) {
	var token paho.Token
	if !l.handOver(func() { token = start() }) {
		return nil, l.Err()
	}
	select {
	case <-token.Done():
		return token, cmp.Or(l.Err(), token.Error())
	case <-l.wire.ctx.Done():
		return nil, l.Err()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// handOver runs f, which calls paho, unless the link has failed.
func (l *Link) handOver(f func()) bool {
	l.wire.busy.Lock()
	defer l.wire.busy.Unlock()
	if l.Err() != nil {
		return false
	}
	f()
	return true
}

// Drop ends the link at once, as a failure of the network would.
func (l *Link) Drop(cause error) { l.wire.fail(cause) }

// Close sends what is queued, says goodbye and ends the link. When it returns,
// every publication has had its answer and the handler has returned for good,
// so neither may call it.
func (l *Link) Close() {
	timer := time.AfterFunc(2*time.Second, func() { l.Drop(ErrClosed) })
	defer timer.Stop()
	reached := make(chan struct{})
	l.enqueue(job{done: func(error) { close(reached) }})
	<-reached
	l.wire.flush(true)
	l.wire.queue([]byte{packets.Disconnect << 4, 0}, 0)
	// The broker hangs up. If we did, with its messages unread, the reset could
	// overtake our last acknowledgements.
	<-l.wire.ctx.Done()
	l.workers.Wait()
}

// noStore replaces paho's store, which serves only its own reconnecting.
type noStore struct{}

func (noStore) Open()                             {}
func (noStore) Put(string, packets.ControlPacket) {}
func (noStore) Get(string) packets.ControlPacket  { return nil }
func (noStore) All() []string                     { return nil }
func (noStore) Del(string)                        {}
func (noStore) Close()                            {}
func (noStore) Reset()                            {}
