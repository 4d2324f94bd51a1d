package trigger

import (
	"errors"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"
	"github.com/sluice/sluice/appliance/internal/delivery/retry"
	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/memory"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// item is an input in memory, from the cache to its durable completion.
type item struct {
	t       *Trigger
	feed    *feed
	next    *item
	arrival uint64

	receipt    store.Receipt
	boxed      *retry.Entry // set if it lies in the box, and not in a queue
	storedAt   int64
	head, body []byte
	envelope
	answer func(*message.Reply, *message.Fault)

	decoded, suspect bool
	early            bool // it was read ahead of its turn
	// probing is set while it is a probe of its step, and probed from then on.
	probing, probed bool
	// The serial key's states. They and locks change under the trigger's lock.
	keying, holdsKey, onThread bool
	locks                      []string

	setup    *setup
	failures int // that count against retries
	pause    time.Duration
	// waited is how long it had been stored when this attempt began.
	waited time.Duration

	// need is the memory that an earlier attempt has found it to need.
	need    int64
	claim   memory.Claim
	claimed bool
	// refusals counts the attempts whose sends the store had no room for.
	refusals int
	// staging is nil unless it has sends on disk.
	staging *staging
	// mustStage says that it cannot run until its sends may be staged.
	mustStage bool

	ran     bool
	tally   plan.Tally
	sends   []message.Send
	reply   *message.Reply
	fault   *message.Fault
	effects *effects
	account account
	parcel  dispatch.Parcel
	settled bool
	closed  chan struct{} // unless nil, it is closed at the durable completion
}

// verdict is what becomes of an item after an attempt.
type verdict uint8

const (
	finished  verdict = iota // its completion is ready
	behindKey                // it waits for its serial key
	later                    // it runs again after its pause
	parked                   // it waits for a receiver, and stays where it is stored
	unstaging                // it has succeeded, and its sends have yet to reach the outbox
)

// attempt decides an item's fate, and prepares its completion if that is it.
func (w *worker) attempt(it *item) verdict {
	s := it.setup
	it.pause = 0
	if fault := w.open(it); fault != nil {
		return it.fail(fault)
	}
	it.waited = it.age()
	if s.Expiry > 0 && it.waited > s.Expiry {
		return it.giveUp(message.Faultf(dead.Expired, "not processed within the trigger's expiry of %s", s.Expiry))
	}
	if it.mustStage && w.t.env.Store.OnTrial() {
		it.pause = firmwarePoll
		return later
	}
	for w.awaitMemory(it, it.firstNeed()) {
		w.usage = usage{}
		w.large = nil
		v := w.run(it)
		it.dropUnsealed()
		switch {
		case w.usage.short:
			w.beginAgain(it)
		case w.disturbed():
			return w.unreadable(it, store.ReadFailure(w.large))
		case v == unstaging:
			w.t.mu.Lock()
			w.t.releaseMemory(it)
			w.t.mu.Unlock()
			return w.unstage(it)
		default:
			return v
		}
	}
	return later
}

// run takes an item through its keys, the gate and the plan. Its verdict does not count if it was disturbed.
func (w *worker) run(it *item) verdict {
	s := it.setup
	if s.Join != nil && it.kind == kindMessage && store.IsReference(it.body) {
		w.reference = it.body
		if fault := w.loadPart(it); w.disturbed() {
			return later
		} else if fault != nil {
			return it.giveUp(fault)
		}
	}
	in := w.prepare(it, it.body)
	var keys plan.Keys
	if it.kind == kindMessage && it.failure == nil && (s.Key != nil || s.Duplicates != nil || s.Join != nil) {
		var fault *message.Fault
		keys, fault = s.plan.Keys(in)
		it.account.Keys = keys.Tracked
		if w.disturbed() {
			return later
		}
		if fault != nil {
			return it.giveUp(fault)
		}
	}
	if s.Serial && !it.holdsKey && (it.kind == kindMessage && it.failure == nil || s.Key == nil) {
		it.key = keys.Serial
	}
	if it.keying && !w.t.claimKey(it) {
		return behindKey
	}
	if it.holdsKey && w.t.followLine(it) {
		return finished
	}
	if it.failure != nil {
		return w.report(it)
	}
	if it.staging != nil {
		return unstaging
	}
	run, err := w.gate(it, keys)
	switch {
	case err != nil && w.t.ctx.Err() != nil:
		it.discard()
		return later
	case err != nil:
		it.discard()
		return it.fail(&message.Fault{Name: dead.Damaged, Detail: err.Error()})
	case !run:
		return finished
	}
	out := w.runPlan(s, in)
	defer out.Release()
	return w.weigh(it, out, in.WillRetry)
}

// load reads an item's envelope, once.
func (it *item) load() error {
	if it.decoded {
		return nil
	}
	if err := it.decode(it.head, len(it.body)); err != nil {
		it.envelope = envelope{meta: message.Meta{ID: newID(time.Now()), Time: time.Now()}}
		return err
	}
	it.decoded = true
	it.meta.Redelivered = it.meta.Redelivered || it.suspect
	if it.since == 0 {
		it.since = it.storedAt
	}
	if it.boxed != nil && it.boxed.Attempts.Count > 0 {
		it.attempts = it.boxed.Attempts
		it.meta.Redelivered = true
	}
	return nil
}

// open reads an item's envelope, and says why no step must run for it, if so.
func (w *worker) open(it *item) *message.Fault {
	if err := it.load(); err != nil {
		return &message.Fault{Name: dead.Damaged, Detail: err.Error()}
	}
	w.t.findStaging(it)
	if it.suspect {
		return w.isolate(it)
	}
	return nil
}

// age is how long an input has waited. What only follows from one does not age:
// a report, then steps, or a compensation that is owed.
func (it *item) age() time.Duration {
	follows := it.failure != nil || it.staging != nil || it.kind == kindResumed && len(it.body) == 0
	if follows || it.kind >= kindTimer {
		return 0
	}
	return time.Duration(it.t.env.Store.Now()-it.since) * time.Millisecond
}

func (w *worker) prepare(it *item, body []byte) *plan.Input {
	s := it.setup
	in := &w.input
	*in = plan.Input{Body: body, Meta: it.meta, Receive: s.receive(it.origin), Resume: it.resume, Round: it.round}
	in.Resources = w
	in.Accounted = s.book != nil
	in.WantsFailures = it.meta.File != "" && w.t.informs(s, &it.envelope, body)
	if store.IsReference(body) {
		w.reference = body
		w.large = w.t.env.Store.Body(body)
		in.Large = w.large
		in.Body = nil
	}
	in.WaitWhole = w.t.env.Store.OnTrial()
	in.Journal = w.t.currentJournal(it)
	in.WillRetry = it.failures < s.Retries && it.answer == nil || it.awaitsTrial()
	switch it.kind {
	case kindTimer:
		in.Timer = it.name
		in.LastDown = w.t.lastDown
	case kindJoined:
		for _, p := range it.parts {
			in.Joined = append(in.Joined, plan.Joined{Receive: s.receive(p.origin), Body: body[:p.size:p.size], ContentType: p.contentType})
			body = body[p.size:]
		}
		in.Body = nil
	}
	return in
}

// gate applies duplicate detection and joins, and reports whether the plan runs.
func (w *worker) gate(it *item, keys plan.Keys) (run bool, err error) {
	s := it.setup
	if it.kind == kindJoinTimeout {
		return false, w.timeOutJoin(it)
	}
	if it.kind != kindMessage {
		return true, nil
	}
	if s.Duplicates != nil && keys.Duplicate != "" {
		if first, err := w.firstSeen(it, keyDuplicate+keys.Duplicate, s.Duplicates.Window); !first {
			return false, err
		}
	}
	switch {
	case s.Join == nil:
		return true, nil
	case s.Join.Mode == process.JoinAll:
		return false, w.join(it, keys.Join)
	}
	w.input.Joined = []plan.Joined{{Receive: w.input.Receive, Body: it.body, ContentType: it.contentType()}}
	w.input.Body = nil
	if s.Join.Mode == process.JoinOnlyOne {
		return w.firstSeen(it, keyOnlyOne+keys.Join, s.Join.Timeout)
	}
	return true, nil
}

// firstSeen reports whether a key is new, and has it remembered if the instance succeeds.
func (w *worker) firstSeen(it *item, key string, window time.Duration) (bool, error) {
	if err := w.hold(key); err != nil {
		return false, err
	}
	seen, err := w.t.seen(key)
	if err != nil {
		return false, err
	}
	if seen && it.round == 0 { // whoever retries a dead letter means it
		it.affect().duplicate = true
		return false, nil
	}
	it.remember(key, window)
	return true, nil
}

// Seen implements plan.Host.
func (w *worker) Seen(key string) (bool, error) {
	if w.it.replayOf != "" {
		return false, nil
	}
	return w.t.seen(keyPartDuplicate + key)
}

func (t *Trigger) seen(key string) (bool, error) {
	value, err := t.values.Get(key)
	if errors.Is(err, wire.ErrDamaged) {
		return false, nil // doubt means a repeat
	}
	r := wire.Read(value)
	return value != nil && t.env.Store.Now() < r.Int64(), err
}

// remember has an item's completion write a duplicate key.
func (it *item) remember(key string, window time.Duration) {
	until := it.t.env.Store.Now() + window.Milliseconds()
	it.write(it.t.values, key, wire.Int(nil, until))
	it.setTimer(timer{due: until - until%1000 + 1000, key: key}) // swept a second's worth at a time
}
