package trigger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/message"
)

// ErrStopped is the error of putting a message to a trigger that has stopped.
var ErrStopped = errors.New("the process has stopped")

// dropReport is the least time between two log lines about dropped messages.
const dropReport = time.Minute

// inbox takes the messages of one receive entry.
type inbox struct {
	t      *Trigger
	origin origin
	ready  func()

	mu       sync.Mutex
	reported time.Time
}

// Inbox returns the inbox for the source of one of the process's receive
// entries. It calls ready when the source says that it is.
func (t *Trigger) Inbox(receive int, source adapter.Source, ready func()) adapter.Inbox {
	in := &inbox{t: t, origin: origin{receive, t.setup.Load().origins[receive]}, ready: ready}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.informed[in.origin], _ = source.(adapter.Informed)
	return in
}

// informedOf returns the source that wants to hear of an input's failure, or nil.
// The caller has the trigger's lock.
func (t *Trigger) informedOf(s *setup, e *envelope, body []byte) adapter.Informed {
	source := t.informed[origin{s.receive(e.origin), e.origin.sum}]
	isPart := e.kind == kindResumed && len(body) > 0
	if source == nil || !source.WantsFailures() || e.kind != kindMessage && !isPart {
		return nil
	}
	return source
}

// informs reports whether a message's source wants to hear of its failure.
func (t *Trigger) informs(s *setup, e *envelope, body []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.informedOf(s, e, body) != nil
}

// inform tells a message's source that it has become a dead letter, if it asks.
func (t *Trigger) inform(s *setup, e *envelope, body []byte, fault *message.Fault) {
	t.mu.Lock()
	source := t.informedOf(s, e, body)
	t.mu.Unlock()
	if source != nil {
		source.Failed(e.meta, t.env.Store.Body(body), fault)
	}
}

func (in *inbox) Ready() { in.ready() }

// stored tells a source that its message is durable.
type stored func(error)

func (f stored) Synced() {
	if f != nil {
		f(nil)
	}
}

func (in *inbox) Put(ctx context.Context, m *adapter.Message) error {
	if accounts := in.accounts(); m.Lossy && (accounts[0].Full() || accounts[1].Full()) {
		return in.drop(m, "the store is full")
	}
	for !m.Lossy && in.t.tooLargeOnTrial(int64(len(m.Body))) && !in.t.closed.Load() {
		if !adapter.Sleep(ctx, roomPoll) {
			return ctx.Err()
		}
	}
	if err := in.awaitRoom(ctx, len(m.Body)); err != nil {
		return err
	}
	return in.take(ctx, m, in.t.spool(ctx, m.Body))
}

// accounts returns the process's, and that of the entry's parts in a join or else the same again.
func (in *inbox) accounts() [2]*store.Account {
	s := in.t.setup.Load()
	if s.parts != nil {
		return [...]*store.Account{in.t.account, s.parts[s.receive(in.origin)]}
	}
	return [...]*store.Account{in.t.account, in.t.account}
}

func (in *inbox) awaitRoom(ctx context.Context, size int) error {
	if in.t.closed.Load() {
		return ErrStopped
	}
	for _, account := range in.accounts() {
		if err := account.Admit(ctx, size); err != nil {
			return err
		}
	}
	return nil
}

// take takes a message that there is room for. From now on its body may be a reference.
func (in *inbox) take(ctx context.Context, m *adapter.Message, body []byte) error {
	t := in.t
	s := t.setup.Load()
	m.Body = body
	if m.Refused == nil && m.Answer == nil && in.unpacks() {
		return in.unpack(ctx, m)
	}
	// One that is on disk anyway is stored, so that its sends can be staged.
	volatile := s.Volatile && (s.Serial || !store.IsReference(body))
	e := envelope{meta: m.Meta, origin: in.origin}
	if e.meta.ID == "" { // or else another node of the cluster has received it
		Stamp(&e.meta)
	}
	switch {
	case m.Refused != nil:
		in.refuse(ctx, &e, m)
	case m.Answer != nil || volatile:
		return in.keep(ctx, &e, m)
	default:
		var scratch [256]byte
		head := e.encode(scratch[:0])
		if m.Receipt.Slot != "" {
			t.storeOnce(m, queued{t.main.queue, slices.Clone(head), m.Body})
			break
		}
		tx := t.env.Store.Begin()
		tx.Append(t.main.queue, head, m.Body)
		tx.End(stored(m.Stored))
	}
	t.received.Add(1)
	return nil
}

// storeOnce stores a message's records in one commit, with its receipt if it has one, unless that is there already.
func (t *Trigger) storeOnce(m *adapter.Message, records ...queued) {
	var receipts *store.Space
	if m.Receipt.Slot != "" {
		receipts = t.env.Store.Space(receiptsPrefix+t.name, t.env.Store.Account(receiptsPrefix+t.name))
		last, _ := receipts.Get(m.Receipt.Slot) // doubt means a repeat
		if last != nil && string(last) == m.Receipt.Value {
			t.passOver(m, records)
			return
		}
	}
	tx := t.env.Store.Begin()
	for _, r := range records {
		tx.Append(r.queue, r.head, r.body)
	}
	if receipts != nil {
		tx.Set(receipts, m.Receipt.Slot, []byte(m.Receipt.Value))
	}
	tx.End(stored(m.Stored))
}

// passOver acknowledges a repeat in its turn, and counts it.
func (t *Trigger) passOver(m *adapter.Message, records []queued) {
	t.env.Store.Begin().End(stored(m.Stored))
	for _, r := range records {
		t.env.Store.Abandon(r.body)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Duplicates++
}

// keep takes a message that stays in memory: a volatile one, or a caller's.
func (in *inbox) keep(ctx context.Context, e *envelope, m *adapter.Message) error {
	t := in.t
	it := &item{t: t, envelope: *e, body: m.Body, answer: m.Answer, feed: &t.memory, decoded: true}
	it.since = t.env.Store.Now()
	admitted := false
	defer func() {
		if !admitted {
			t.env.Store.Abandon(m.Body)
		}
	}()
	t.mu.Lock()
	for full := false; ; full = true {
		// Once full it waits for the refill level, so as not to wake for each message.
		sizes := t.setup.Load().sizes
		switch {
		case t.stopping:
			t.mu.Unlock()
			return ErrStopped
		case t.paused && m.Answer != nil:
			t.mu.Unlock()
			m.Answer(nil, t.unavailable("paused"))
			return nil
		case t.memory.bytes < sizes.CacheBytes && (t.memory.waiting < sizes.Refill || !full && t.memory.waiting < sizes.Cache):
			admitted = true
			t.admit(it)
			t.wakeWorker()
			t.mu.Unlock()
			t.received.Add(1)
			stored(m.Stored).Synced()
			return nil
		case t.paused && m.Lossy:
			t.mu.Unlock()
			return in.drop(m, "the process is paused and its cache is full")
		}
		if err := t.await(ctx); err != nil {
			t.mu.Unlock()
			return err
		}
	}
}

func (t *Trigger) unavailable(why string) *message.Fault {
	return message.Faultf(message.Unreachable, "the process %s is %s", t.name, why)
}

// drop gives up a message that its origin would not send again anyway.
func (in *inbox) drop(m *adapter.Message, why string) error {
	t := in.t
	total := t.dropped.Add(1)
	in.mu.Lock()
	if in.reported.IsZero() || time.Since(in.reported) >= dropReport {
		in.reported = time.Now()
		t.log.Warn().Int64("dropped", total).Msg("dropping messages that were sent at most once, because " + why)
	}
	in.mu.Unlock()
	if m.Answer != nil {
		m.Answer(nil, t.unavailable("out of room"))
	}
	stored(m.Stored).Synced()
	return nil
}

// refuse makes a dead letter of a message that the source could not take whole.
func (in *inbox) refuse(ctx context.Context, e *envelope, m *adapter.Message) {
	t := in.t
	letter := t.letter(e, m.Body, m.Refused)
	letter.Queue = ""
	t.logDead(&letter)
	synced := make(chan struct{})
	tx := t.env.Store.Begin()
	t.dead.Add(tx, letter)
	noteBuried(tx, t.setup.Load().book, e, m.Body, m.Refused)
	tx.End(store.SyncedFunc(func() {
		stored(m.Stored).Synced()
		if m.Answer != nil {
			m.Answer(nil, m.Refused)
		}
		close(synced)
	}))
	select { // or the next, if volatile, would be acknowledged first
	case <-synced:
	case <-ctx.Done():
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts.Failed++
}
