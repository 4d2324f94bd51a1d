package sparkplug

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/adapter/mqtt"
	"github.com/sluice/sluice/appliance/internal/adapter/plc"
	"github.com/sluice/sluice/appliance/internal/message"
)

const (
	// saveEvery is how often what has been learnt is saved. What a crash loses of it shows as a gap.
	saveEvery = time.Second
	// rebirthSpacing is the least time between two requests to one node.
	rebirthSpacing = 5 * time.Second
)

// births is what a node and its devices have declared since it was last born.
type births struct {
	// ID sets them apart from the node's other births.
	ID int64 `json:"id"`
	// Session is the bdSeq of the node's birth, if it had one.
	Session *uint64 `json:"session,omitempty"`
	// Devices has the node itself under "".
	Devices map[string]*birth `json:"devices"`
}

type birth struct {
	Names map[uint64]string   `json:"names"` // by alias
	Types map[string]dataType `json:"types"` // by name
}

// position is how far a node's messages have been followed.
type position struct {
	// Births is the ID of those that the messages belong to.
	Births int64 `json:"births"`
	Seq    uint8 `json:"seq"`
	// Heard is when the last one came, or zero if none has since the node's death.
	Heard time.Time `json:"heard"`
	// Doubt says that a message, and so perhaps a birth, has been missed.
	Doubt bool `json:"doubt,omitempty"`
}

// node is an edge node, as far as it is known.
type node struct {
	births
	position
	memo    adapter.Memo[births]
	unsaved bool
	// unwatched says that its births are from before the start or an outage. It may have had another since.
	unwatched bool
	asked     time.Time // for a rebirth
	// interruptions is the connection's count of them when the node was last heard.
	interruptions int32
}

// host is a source that follows edge nodes. It is the inbox of an MQTT source.
type host struct {
	Receive
	conn       *connection
	identity   []string
	subscribed adapter.Source
	inbox      adapter.Inbox
	memo       adapter.Memo[map[string]position]

	mu        sync.Mutex
	nodes     map[string]*node // by GROUP/NODE
	positions map[string]position
	moved     bool // since the positions were saved
}

func (c *connection) Source(who adapter.Subscriber, receive any) (adapter.Source, error) {
	r, ok := receive.(Receive)
	if !ok {
		return nil, adapter.ErrNoSource
	}
	subscription := mqtt.Receive{QoS: 1, Retained: mqtt.RetainedSkip}
	for _, kind := range []string{"BIRTH", "DATA", "DEATH"} {
		group, node := cmp.Or(r.Group, "+"), cmp.Or(r.Node, "+")
		subscription.Topics = append(subscription.Topics, topicOf(group, "N"+kind, node, ""), topicOf(group, "D"+kind, node, "+"))
	}
	h := &host{Receive: r, conn: c, identity: []string{c.name, who.Process, r.Group, r.Node}, nodes: map[string]*node{}}
	h.memo = adapter.NewMemo[map[string]position](c.env, "sparkplug", h.identity...)
	var err error
	h.subscribed, err = c.broker.Source(adapter.Subscriber{Process: who.Process}, subscription)
	return h, err
}

func (h *host) Run(ctx context.Context, in adapter.Inbox) error {
	h.inbox = in
	h.positions = map[string]position{}
	saved, err := h.memo.Load()
	if err != nil { // the subscription must run all the same, since others may share its session
		h.conn.env.Log.Warn().Err(err).Msg("cannot read how far the edge nodes were followed; asking for their births")
	}
	maps.Copy(h.positions, saved)
	saving, stop := context.WithCancel(ctx)
	var saver sync.WaitGroup
	saver.Go(func() {
		for adapter.Sleep(saving, saveEvery) {
			h.save()
		}
	})
	err = h.subscribed.Run(ctx, h)
	stop()
	saver.Wait()
	h.save()
	return err
}

// save writes the births before the positions. If it is cut short between them, their IDs differ.
func (h *host) save() {
	h.mu.Lock()
	unsaved := map[*node]births{}
	for _, n := range h.nodes {
		if n.unsaved {
			unsaved[n] = births{n.ID, n.Session, maps.Clone(n.Devices)}
			n.unsaved = false
		}
	}
	var positions map[string]position
	if h.moved {
		positions = maps.Clone(h.positions)
		h.moved = false
	}
	h.mu.Unlock()
	for n, b := range unsaved {
		n.memo.Save(b)
	}
	if positions != nil {
		h.memo.Save(positions)
	}
}

func (h *host) node(key string) *node {
	if n := h.nodes[key]; n != nil {
		return n
	}
	n := &node{position: h.positions[key]}
	n.memo = adapter.NewMemo[births](h.conn.env, "sparkplug-births", strings.Join(h.identity, " "), key)
	if saved, err := n.memo.Load(); err == nil && saved.ID == n.Births {
		n.births = saved
		n.unwatched = true
	}
	h.nodes[key] = n
	return n
}

// Ready implements adapter.Inbox.
func (h *host) Ready() { h.inbox.Ready() }

// Put implements adapter.Inbox. It hands over what a Sparkplug message says, or else that as a dead letter.
func (h *host) Put(ctx context.Context, m *adapter.Message) error {
	var bodies [][]byte
	if m.Refused == nil {
		bodies, m.Refused = h.translate(m.Meta.Topic, m.Body)
	}
	if m.Refused != nil {
		return h.inbox.Put(ctx, m)
	}
	if len(bodies) == 0 && m.Stored != nil {
		m.Stored(nil)
	}
	for i, body := range bodies {
		part := &adapter.Message{Body: body, Meta: m.Meta, Lossy: m.Lossy}
		part.Meta.Headers = message.Fields{{Name: "Content-Type", Value: plc.ContentType}}
		if size, limit := int64(len(body)), h.conn.env.MaxSize(); size > limit {
			part.Refused = adapter.TooLarge(size, limit)
		}
		if i == len(bodies)-1 {
			part.Stored = m.Stored
		}
		if err := h.inbox.Put(ctx, part); err != nil {
			return err
		}
	}
	return nil
}

func (h *host) translate(topic string, body []byte) ([][]byte, *message.Fault) {
	levels := append(strings.Split(topic, "/"), "") // the subscription has four or five
	r := &report{group: levels[1], kind: levels[2], node: levels[3], device: levels[4], now: time.Now()}
	p, err := readMessage(body)
	if err != nil {
		return nil, message.Faultf(message.Malformed, "this is no Sparkplug B payload: %v", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	key := r.group + "/" + r.node
	n := h.node(key)
	if count := h.conn.broker.Interruptions(); n.interruptions != count {
		// A birth that was missed meanwhile starts the numbers again, and so may leave no gap in them.
		n.unwatched = true
		n.interruptions = count
	}
	if !n.follow(r, &p) {
		return nil, nil
	}
	bodies, fault := r.write(&p)
	if (n.Doubt || n.unwatched || r.unknown != nil) && r.kind != "NDEATH" {
		h.askForRebirth(n, r)
	}
	h.positions[key] = n.position
	h.moved = true
	return bodies, fault
}

// follow takes note of a message, and tells its report what is known. It returns false for the
// death of an earlier session, which a broker may deliver after the next birth.
func (n *node) follow(r *report, p *payload) bool {
	session, hasSession := p.session()
	if r.kind == "NDEATH" {
		if hasSession && n.Session != nil && *n.Session != session {
			return false
		}
		n.position = position{}
		n.births = births{}
		n.changed()
		return true
	}
	switch {
	case r.kind == "NBIRTH":
		n.births = births{}
		n.Doubt = false
		n.unwatched = false
		if hasSession {
			n.Session = &session
		}
	case !n.Heard.IsZero() && (!p.hasSeq || p.seq != n.Seq+1):
		r.gap = &plc.Gap{From: n.Heard, To: r.now, Cause: fmt.Sprintf("the sequence number %d came after %d", p.seq, n.Seq)}
		n.Doubt = true
	case n.Devices[""] == nil:
		n.Doubt = true
	}
	n.Seq = p.seq
	n.Heard = r.now
	switch r.kind {
	case "NBIRTH", "DBIRTH":
		r.declaring = true
		if n.Devices == nil {
			n.Devices = map[string]*birth{}
		}
		n.Devices[r.device] = &birth{Names: map[uint64]string{}, Types: map[string]dataType{}}
		n.changed()
	case "DDEATH":
		delete(n.Devices, r.device)
		n.changed()
	}
	r.birth = cmp.Or(n.Devices[r.device], new(birth))
	r.doubt = n.Doubt && !r.declaring
	return true
}

func (n *node) changed() {
	n.ID = max(n.ID+1, time.Now().UnixNano())
	n.Births = n.ID
	n.unsaved = true
}

func (h *host) askForRebirth(n *node, r *report) {
	if !h.Rebirth || r.now.Sub(n.asked) < rebirthSpacing {
		return
	}
	n.asked = r.now
	n.unwatched = false
	log := h.conn.env.Log.With().Str("group", r.group).Str("node", r.node).Logger()
	log.Info().Msg("asking an edge node for its births, since messages may have been missed")
	command := payload{time: millis(r.now), metrics: []metric{flagMetric(rebirthMetric, true)}}
	s := &message.Send{Target: topicOf(r.group, "NCMD", r.node, ""), Body: command.encode()}
	s.Fields = message.Fields{{Name: "qos", Value: "0"}}
	h.conn.broker.Sender().Send("", s, func(err error) {
		if err != nil { // the node's next message asks again
			log.Warn().Err(err).Msg("cannot ask an edge node for its births")
		}
	})
}
