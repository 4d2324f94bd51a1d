package dispatch

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/delivery/retry"
	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/message"
)

const (
	// windowBytes bounds what a queue holds in memory, though it always holds one entry.
	windowBytes = 1 << 20
	// maxFailed is how many entries that have failed may stay in memory beside the window.
	maxFailed = 256
)

// queue is one queue of the outbox: its records in the store, its box of sends
// that wait apart, and the entries of both that are in memory. All but its first
// fields are under the receiver's lock.
type queue struct {
	queueKey
	outlet *Outlet
	r      *receiver
	stored *store.Queue

	box   *retry.Box
	tail  *retry.Tail
	steps map[string]*step
	held  int // of the steps

	backlog int64 // in the store or on the way there, the box included
	more    bool  // the store may have records that are not taken

	entries map[*entry]struct{}
	// Of the entries, so many are from the box, have failed, and are in flight.
	boxed, failed, flying int
	unsynced              int // completions that are not yet durable
	bytes                 int64
	ready                 []*entry // by rank
	// behind holds, for each serial key that has a leader, the entries that wait for it.
	behind map[string][]*entry

	served     uint64
	departed   int64 // when an entry last left in its turn
	nextExpiry int64

	straight     int
	straightKeys map[string]bool
}

func newQueue(o *Outlet, key queueKey) *queue {
	r := o.d.receivers()[key.receiver]
	name := queueName(o.process, key)
	q := &queue{
		queueKey: key, outlet: o, r: r, stored: o.d.store.Queue(name, o.account),
		steps: map[string]*step{}, entries: map[*entry]struct{}{}, behind: map[string][]*entry{}, straightKeys: map[string]bool{},
	}
	q.tail = retry.NewTail(q.stored)
	if !key.serial {
		q.step(key.step)
	}
	box, err := retry.OpenBox(o.d.store, name, o.account)
	if err != nil {
		o.d.log.Error().Err(err).Str("process", o.process).Str("connection", r.Name).Msg("cannot read the sends that wait for a retry")
	}
	q.box = box
	stored, _ := q.stored.Len()
	r.mu.Lock()
	q.count(stored + box.Len())
	r.queues = append(r.queues, q)
	r.mu.Unlock()
	q.stored.Attach(0, q.grown)
	return q
}

func (q *queue) count(n int64) {
	q.backlog += n
	q.r.backlog += n
	q.outlet.backlog.Add(n)
}

// queued counts the sends that are not in the box.
func (q *queue) queued() int64 { return q.backlog - q.box.Len() }

// chained reports whether order needs one send of a key in flight at a time.
func (q *queue) chained() bool { return q.serial && !q.r.Sender().Ordered() }

// window is wide enough to keep the slots of a rule busy while a sync is under way.
func (q *queue) window() int { return max(q.outlet.terms.Load().window(q.r), 2*q.r.widest) }

// room returns how many more records may be taken into memory.
func (q *queue) room() int {
	if q.bytes >= windowBytes {
		return 0
	}
	return q.window() + min(q.failed, maxFailed) - (len(q.entries) - q.boxed) - q.unsynced
}

func (q *queue) grown() {
	q.r.mu.Lock()
	defer q.r.mu.Unlock()
	if q.backlog > 0 {
		q.more = true
		q.r.wakeUp()
	}
}

// admit takes a record into memory in its turn.
func (q *queue) admit(record store.Record) {
	if !q.tail.Reach(record.Seq) {
		return
	}
	e := &entry{queue: q, record: record}
	if !e.open() {
		return
	}
	a := q.r.adopted[e.token]
	delete(q.r.adopted, e.token)
	if a != nil {
		e.adopt(a)
		return
	}
	e.follow()
}

// admitBoxed takes the entries of the box into memory that are due.
func (q *queue) admitBoxed(now int64) (wait time.Duration) {
	for q.boxed < q.window() && (q.bytes < windowBytes || q.boxed == 0) {
		boxed, found, err := q.box.Take(now)
		if err != nil {
			q.r.d.log.Error().Err(err).Str("connection", q.r.Name).Msg("cannot read a send that waits for a retry")
		}
		if !found {
			wait, _ = q.box.UntilDue(now)
			return wait
		}
		e := q.fromBox(boxed)
		if !e.open() {
			continue
		}
		// Once the first of a line has passed, the rest go as fast as any others.
		e.pipelined = q.serial && !q.chained() && e.attempts.Count == 0 && !q.step(e.send.Step).Held()
		if e.pipelined {
			q.box.Proceed(boxed.Line, now)
		}
		e.makeReady()
	}
	return 0
}

func (q *queue) fromBox(boxed retry.Entry) *entry {
	record := store.Record{Time: boxed.Stored, Head: boxed.Head, Body: boxed.Body}
	return &entry{queue: q, record: record, boxed: &boxed, attempts: boxed.Attempts}
}

// open counts an entry as being in memory, and reads its send. One that cannot
// be read becomes a dead letter.
func (e *entry) open() (readable bool) {
	q := e.queue
	q.entries[e] = struct{}{}
	q.bytes += int64(len(e.record.Body))
	if e.boxed != nil {
		q.boxed++
	}
	q.nextExpiry = min(q.nextExpiry, e.record.Time)
	err := e.decode()
	if err != nil {
		e.head = head{id: fmt.Sprintf("%s-%s", q.r.Name, rand.Text())}
		e.complete(&message.Fault{Name: dead.Damaged, Detail: err.Error()})
		return false
	}
	q.bytes += int64(len(e.send.Sender))
	return true
}

// close takes an entry out of memory.
func (e *entry) close() {
	q := e.queue
	delete(q.entries, e)
	q.bytes -= int64(len(e.record.Body) + len(e.send.Sender))
	if e.boxed != nil {
		q.boxed--
	}
	e.countFailed(false)
	e.state = gone
}

func (e *entry) countFailed(failed bool) {
	switch {
	case failed && !e.counted:
		e.queue.failed++
	case !failed && e.counted:
		e.queue.failed--
	}
	e.counted = failed
}

// Synced says that one of the queue's completions is durable.
func (q *queue) Synced() {
	q.r.mu.Lock()
	defer q.r.mu.Unlock()
	q.unsynced--
	if q.more || q.r.ready > 0 {
		q.r.wakeUp()
	}
}

// endCompletion ends the transaction that takes an entry out of the queue.
func (q *queue) endCompletion(tx *store.Tx, awaited bool, window int) {
	q.unsynced++
	starved := q.more && q.flying == 0 && len(q.ready) == 0
	if awaited || starved || q.unsynced >= window*2/3 {
		tx.End(q)
	} else {
		tx.EndLazily(q)
	}
}

// expire buries the entries in memory that have waited too long, and returns
// how long the next has left, or 0.
func (q *queue) expire(now int64) time.Duration {
	expiry := sooner(q.outlet.terms.Load().Expiry, q.r.expiry())
	if expiry == 0 || len(q.entries) == 0 {
		return 0
	}
	limit := now - expiry.Milliseconds()
	if q.nextExpiry <= limit {
		q.nextExpiry = now
		for _, e := range slices.Collect(maps.Keys(q.entries)) {
			switch {
			case e.state == gone:
			case e.record.Time > limit:
				q.nextExpiry = min(q.nextExpiry, e.record.Time)
			case e.state == flying: // it is looked at again once it may have failed
				q.nextExpiry = min(q.nextExpiry, limit+time.Second.Milliseconds())
			default:
				e.detach()
				e.complete(e.expired(expiry))
			}
		}
	}
	return time.Duration(q.nextExpiry-limit) * time.Millisecond
}

// expiry is how long the receiver's sends stay fit to deliver, or 0 for ever.
func (r *receiver) expiry() time.Duration {
	if perishable, ok := r.Sender().(adapter.Perishable); ok {
		return perishable.Expiry()
	}
	return 0
}

func (e *entry) expired(expiry time.Duration) *message.Fault {
	if expiry == e.queue.r.expiry() {
		return adapter.Stale(e.queue.r.Name, expiry)
	}
	return message.Faultf(dead.Expired, "not delivered to %s within the trigger's expiry of %s", e.queue.r.Name, expiry)
}
