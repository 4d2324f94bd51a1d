package mqtt

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/mqtt/link"
)

// route is one receive entry, and the Source that stands for it.
type route struct {
	Receive
	who     adapter.Subscriber
	session *session
	inbox   adapter.Inbox
}

// session is the routes that share one persistent session at the broker. It takes
// messages once all its routes run, since the broker delivers its backlog at
// once, and it ends for good when any of them stops.
type session struct {
	conn     *Connection
	id       string
	previous *session // had the same id, so it must end first
	ctx      context.Context
	stop     context.CancelFunc
	complete chan struct{} // closed once all routes run
	ended    chan struct{}
	err      error // set before ended is closed

	// These change only under conn.mu, and no more once all routes run.
	routes  []*route
	running int

	*persistence
	ready   sync.Once
	stray   sync.Once
	lowered sync.Once
}

// Source implements adapter.Connection.
func (c *Connection) Source(who adapter.Subscriber, receive any) (adapter.Source, error) {
	r, ok := receive.(Receive)
	if !ok {
		return nil, adapter.ErrNoSource
	}
	for _, filter := range r.Topics {
		if err := c.checkFilter(filter); err != nil {
			return nil, errors.New(adapter.FaultOf(err).Detail)
		}
	}
	id := c.SessionID(who)
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.sessions[id]
	if s == nil || s.running > 0 {
		s = c.newSession(id)
	}
	c.receivers[who.Process] = true
	s.routes = append(s.routes, &route{Receive: r, who: who, session: s})
	return s.routes[len(s.routes)-1], nil
}

// newSession is called under the connection's lock.
func (c *Connection) newSession(id string) *session {
	s := &session{conn: c, id: id, previous: c.sessions[id], complete: make(chan struct{}), ended: make(chan struct{})}
	s.ctx, s.stop = context.WithCancel(c.ctx)
	if s.previous != nil && len(s.previous.routes) == 0 {
		s.previous.stop() // it was only clearing up
	}
	c.sessions[id] = s
	return s
}

// SessionID returns the client id of a subscriber's session.
func (c *Connection) SessionID(who adapter.Subscriber) string {
	switch {
	case c.single != nil:
		return c.options.ClientID
	case c.config.SharedSession:
		return c.options.ClientID + ":in"
	}
	return c.options.ClientID + ":in:" + idPart(who.Process)
}

func (r *route) covers(topic string) bool {
	return slices.ContainsFunc(r.Topics, func(filter string) bool { return link.Match(filter, topic) })
}

func (r *route) Run(ctx context.Context, in adapter.Inbox) error {
	s := r.session
	s.conn.mu.Lock()
	r.inbox = in
	s.running++
	first := s.running == 1
	complete := s.running == len(s.routes)
	s.conn.mu.Unlock()
	if complete {
		close(s.complete)
	}
	defer context.AfterFunc(ctx, s.stop)()
	if first {
		s.run()
	}
	<-s.ended
	return s.err
}

func (s *session) run() {
	defer close(s.ended)
	if s.previous != nil {
		<-s.previous.ended
		s.previous = nil
	}
	select {
	case <-s.complete:
	case <-s.ctx.Done():
		return
	}
	defer s.conn.health.Forget(s.healthUser())
	if s.conn.single != nil {
		s.persistence = s.conn.single.persistence
		s.conn.single.serve(s)
		return
	}
	s.persistence, s.err = s.conn.loadPersistence(s.id)
	if s.err == nil {
		s.keepOwnLink()
	}
}

// keepOwnLink runs the session over a link that serves nothing else, so its reader may wait for the inbox.
func (s *session) keepOwnLink() {
	defer s.conn.countLink()()
	var in *intake // of the present link, whose reader has ended before there is another
	options := s.conn.options
	options.Window = window
	options.Admit = s.conn.pool.Receive
	options.Connected = func(l *link.Link) { in = newIntake(s, l) }
	options.Handle = func(_ *link.Link, m link.Message) { in.take(m) }
	// The connection is not back until the next link has subscribed.
	down := func(err error) { s.conn.health.Report(s.healthUser(), err) }
	s.keep(s.ctx, options, func(*link.Link) error {
		defer s.conn.interruptions.Add(1)
		return s.use(in)
	}, down)
}

// healthUser is the name under which trouble with the subscriptions is reported.
func (s *session) healthUser() string { return s.id + " subscriptions" }

// use subscribes, and returns once the intake has ended and is drained.
func (s *session) use(in *intake) error {
	l := in.link
	// The broker's answer comes behind its backlog, which a full inbox can hold
	// up for long. Such a session is as good as subscribed.
	timer := time.AfterFunc(3*time.Second, func() {
		if l.Resumed() && l.Paused() {
			s.subscribed()
		}
	})
	defer timer.Stop()
	// After a refusal the link stays, since the other filters were granted.
	for {
		err := s.subscribe(in.ctx, l)
		if err == nil {
			s.subscribed()
			<-in.ctx.Done()
		} else if in.ctx.Err() == nil && l.Err() == nil {
			s.conn.health.Report(s.healthUser(), err)
		}
		if !adapter.Sleep(in.ctx, 10*time.Second) {
			return in.drain()
		}
	}
}

func (s *session) subscribed() {
	s.conn.health.Report(s.healthUser(), nil)
	s.ready.Do(func() {
		for _, r := range s.routes {
			r.inbox.Ready()
		}
	})
}

// subscribe runs on every link, even a resumed one: the link that made the
// session may have broken before it had subscribed.
func (s *session) subscribe(ctx context.Context, l *link.Link) error {
	filters := map[string]byte{}
	for _, r := range s.routes {
		for _, filter := range r.Topics {
			filters[filter] = max(filters[filter], byte(r.QoS)) // at most 2
		}
	}
	wanted := slices.Sorted(maps.Keys(filters))
	stale := without(s.ledger.filters(), wanted)
	all := slices.Concat(wanted, stale)
	s.ledger.setFilters(all)
	// New before old, so that a filter that was only widened has no gap.
	if len(wanted) > 0 {
		granted, err := l.Negotiate(ctx, filters, overlap(all))
		if err != nil {
			return err
		}
		s.reportGrants(filters, granted)
	}
	if len(stale) > 0 {
		if err := l.Unsubscribe(ctx, stale...); err != nil {
			return err
		}
		s.ledger.setFilters(wanted)
	}
	return nil
}

// overlap reports whether a topic may match two of the filters. A broker of MQTT 5
// may then send a copy for each, which only subscription ids tell from a repetition.
func overlap(filters []string) bool {
	for i, a := range filters {
		if strings.ContainsAny(a, "+#$") { // any other can only be overlapped by one such
			overlaps := func(b string) bool { return link.Overlap(a, b) }
			if slices.ContainsFunc(filters[:i], overlaps) || slices.ContainsFunc(filters[i+1:], overlaps) {
				return true
			}
		}
	}
	return false
}

// reportGrants reports, once, the filters that the broker has granted below their QoS.
func (s *session) reportGrants(asked, granted map[string]byte) {
	low := slices.DeleteFunc(slices.Sorted(maps.Keys(asked)), func(filter string) bool { return granted[filter] >= asked[filter] })
	if len(low) == 0 {
		return
	}
	s.lowered.Do(func() {
		for _, filter := range low {
			risk := "a message may be stored twice"
			if granted[filter] == 0 {
				risk = "a message that comes while the appliance is away or full is lost"
			}
			s.conn.notices.Warn().Str("topic", filter).Uint8("asked", asked[filter]).Uint8("granted", granted[filter]).
				Msg("the broker granted a subscription below its QoS; " + risk)
		}
	})
}
