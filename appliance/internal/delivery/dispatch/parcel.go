package dispatch

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/retry"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/message"
)

// straightTime is how long a send that went straight out may stay unconfirmed
// before it enters the outbox, in milliseconds.
const straightTime = 1000

// Shipper is told when each send of its parcel is confirmed or is ready for
// Stage. The call must not block.
type Shipper interface{ Settled() }

// Parcel is the sends of one instance, on their way to being confirmed or into
// the outbox. The zero value is empty.
type Parcel struct {
	shipper   Shipper
	outlet    *Outlet
	attempts  []attempt
	one       [1]attempt
	unsettled atomic.Int32
	report    *Report
	reporting int // how many of its sends have the report
}

// attempt is one send of a parcel.
type attempt struct {
	parcel  *Parcel
	queue   *queue
	send    *message.Send
	id, key string
	number  uint64

	// Under the receiver's lock until the parcel is settled.
	flight
	prev, next *attempt
	spilled    bool
	token      uint64 // set if the outbox entry is to take over this attempt's result
	head       []byte

	// Under the receiver's lock.
	ended    bool
	result   result
	attempts retry.Attempts
	adopter  *entry
}

// Ship takes over an instance's sends, and sets them going. They get ids derived
// from the input's, and the serial key. Unless straight is set, all of them go by
// the outbox, and so take effect only once the completion is durable.
//
// After Settled the caller must Seal the parcel, and Stage it in the input's completion.
func (o *Outlet) Ship(p *Parcel, shipper Shipper, id, key string, sends []message.Send, straight bool) {
	o.ship(p, shipper, id, key, 0, o.d.combine(sends), straight)
}

// ship is Ship for sends that are combined already, and follow so many others of their instance.
func (o *Outlet) ship(p *Parcel, shipper Shipper, id, key string, before int64, sends []message.Send, straight bool) {
	p.shipper = shipper
	p.outlet = o
	p.attempts = p.one[:min(1, len(sends))]
	if len(sends) > 1 {
		p.attempts = make([]attempt, len(sends))
	}
	p.unsettled.Store(1)
	terms := o.terms.Load()
	for i := range sends {
		send := &sends[i]
		q := o.queue(keyOf(send, terms.Serial))
		a := &p.attempts[i]
		*a = attempt{parcel: p, queue: q, send: send, id: id + "." + strconv.FormatInt(before+int64(i)+1, 10), key: key}
		onDisk := o.Spool(send)
		if !q.r.Sender().Ordered() {
			o.fansOut.Store(true)
		}
		if expiry := q.r.expiry(); expiry > 0 && send.Waited >= expiry {
			a.refuse(adapter.Stale(send.To, expiry))
			continue
		}
		// What follows a confirmation is written with the send's completion in the outbox.
		if a.begin(straight && send.Then == nil && !onDisk, terms.window(q.r)) {
			q.r.send(a.flight, a.id, a.send, a.end)
		}
	}
	p.settle()
}

// combine folds the sends to each receiver that takes them all or none. Those of a part that fails
// alone are folded apart from the others. The result stands where the first of them stood.
func (d *Dispatcher) combine(sends []message.Send) []message.Send {
	type unit struct {
		to   string
		part uint64
	}
	var groups map[unit][]message.Send
	for _, s := range sends {
		if _, combines := d.receivers()[s.To].Sender().(adapter.Combiner); !combines {
			continue
		}
		if groups == nil {
			groups = map[unit][]message.Send{}
		}
		groups[unit{s.To, s.Part}] = append(groups[unit{s.To, s.Part}], s)
	}
	if groups == nil {
		return sends
	}
	var folded []message.Send
	for _, s := range sends {
		switch group, combines := groups[unit{s.To, s.Part}]; {
		case !combines:
			folded = append(folded, s)
		case group != nil:
			folded = append(folded, d.fold(group))
			groups[unit{s.To, s.Part}] = nil
		}
	}
	return folded
}

func (d *Dispatcher) fold(group []message.Send) message.Send {
	combiner, _ := d.receivers()[group[0].To].Sender().(adapter.Combiner)
	combined := combiner.Combine(group)
	combined.Step = group[0].Step
	combined.Alert = !slices.ContainsFunc(group, func(s message.Send) bool { return !s.Alert })
	combined.PartKeys = nil
	combined.Sender = nil
	if !slices.ContainsFunc(group, func(s message.Send) bool { return !slices.Equal(s.Sender, group[0].Sender) }) {
		combined.Sender = group[0].Sender
	}
	for _, s := range group {
		combined.Then = append(combined.Then, s.Then...)
		combined.PartKeys = append(combined.PartKeys, s.PartKeys...)
	}
	combined.PartKeys = slices.Compact(combined.PartKeys)
	return combined
}

// begin decides whether a send goes straight out. If not it is spilled.
func (a *attempt) begin(straight bool, window int) bool {
	q := a.queue
	r := q.r
	now := r.d.store.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shipped++
	a.number = r.shipped
	straight = straight && a.overtakesNone() && q.straight < max(window, r.widest)
	if straight {
		a.flight, straight = r.depart(r.class(a.send), int64(len(a.send.Body)), now)
	}
	if !straight {
		a.spill(false)
		return false
	}
	q.straight++
	q.departed = now
	if q.serial && !a.ordered {
		q.straightKeys[a.key] = true
	}
	a.parcel.unsettled.Add(1)
	r.direct.push(a, r)
	return true
}

// refuse makes a dead letter of a send that never leaves.
func (a *attempt) refuse(fault *message.Fault) {
	r := a.queue.r
	r.mu.Lock()
	defer r.mu.Unlock()
	a.ended = true
	a.result = result{fault: fault}
	a.spill(true)
}

// overtakesNone reports whether nothing is in trouble, or waits, that a send has to wait for.
func (a *attempt) overtakesNone() bool {
	q := a.queue
	r := q.r
	switch {
	case r.outage != nil, r.draining, r.alone, r.untilPromised() > 0, q.straightKeys[a.key]:
		return false
	case r.backlog == 0:
		return true
	}
	return q.held == 0 && r.flowing() == 0 && (!q.serial || !q.box.Has(a.key))
}

// spill routes a send into the outbox. If it is adopted, its entry there goes on
// from this attempt's result instead of being sent a second time.
func (a *attempt) spill(adopted bool) {
	a.spilled = true
	a.queue.count(1)
	if adopted {
		r := a.queue.r
		a.token = r.d.tokens.Add(1)
		r.adopted[a.token] = a
	}
}

// end takes the result of a send that went straight out.
func (a *attempt) end(err error) {
	q := a.queue
	r := q.r
	r.mu.Lock()
	q.straight--
	delete(q.straightKeys, a.key)
	a.ended = true
	a.result = q.judge(a.flight, a.id, a.send, &a.attempts, err)
	settles := !a.spilled
	switch {
	case settles:
		r.direct.remove(a)
		if err != nil {
			a.spill(true)
		}
	case a.adopter != nil:
		a.adopter.attempts = a.attempts
		a.adopter.land(a.result)
	}
	r.mu.Unlock()
	if settles {
		a.parcel.settle()
	}
}

func (p *Parcel) settle() {
	if p.unsettled.Add(-1) == 0 {
		p.shipper.Settled()
	}
}

// Spilled reports whether a settled parcel has sends for the outbox.
func (p *Parcel) Spilled() bool {
	for i := range p.attempts {
		if p.attempts[i].spilled {
			return true
		}
	}
	return false
}

// Seal prepares the records of a settled parcel. With a report, the process is
// told of each send that becomes a dead letter, and the input is kept for that.
func (p *Parcel) Seal(report *Report) {
	p.report = report
	for i := range p.attempts {
		a := &p.attempts[i]
		if !a.spilled {
			continue
		}
		h := head{token: a.token, id: a.id, key: a.key, send: *a.send, number: a.number}
		if report != nil && !a.send.Alert {
			h.report = report.Head
			h.input = report.Input
			p.reporting++
		}
		a.head = h.encode()
	}
}

// Stage writes the sends that are not confirmed into the outbox.
func (p *Parcel) Stage(tx *store.Tx) {
	for i := range p.attempts {
		if a := &p.attempts[i]; a.spilled {
			tx.Append(a.queue.stored, a.head, a.send.Body)
		}
	}
	if p.reporting > 0 {
		p.outlet.inputs.keep(tx, p.report, p.reporting)
	}
}

// attemptList is a receiver's unconfirmed attempts, oldest first, with one
// timer for all of them.
type attemptList struct {
	first, last *attempt
	timer       *time.Timer
	timed       bool
}

func (list *attemptList) push(a *attempt, r *receiver) {
	a.prev = list.last
	if a.prev == nil {
		list.first = a
	} else {
		a.prev.next = a
	}
	list.last = a
	if !list.timed {
		list.watch(r, straightTime)
	}
}

func (list *attemptList) watch(r *receiver, millis int64) {
	list.timed = true
	if wait := time.Duration(millis) * time.Millisecond; list.timer == nil {
		list.timer = time.AfterFunc(wait, r.spillOverdue)
	} else {
		list.timer.Reset(wait)
	}
}

func (list *attemptList) remove(a *attempt) {
	if a.prev == nil {
		list.first = a.next
	} else {
		a.prev.next = a.next
	}
	if a.next == nil {
		list.last = a.prev
	} else {
		a.next.prev = a.prev
	}
	a.prev, a.next = nil, nil
}

// spillOverdue moves the attempts that are unconfirmed for too long into the outbox.
func (r *receiver) spillOverdue() {
	now := r.d.store.Now()
	var overdue []*Parcel
	r.mu.Lock()
	r.direct.timed = false
	for a := r.direct.first; a != nil; a = r.direct.first {
		if left := a.started + straightTime - now; left > 0 {
			r.direct.watch(r, left)
			break
		}
		r.direct.remove(a)
		a.spill(true)
		overdue = append(overdue, a.parcel)
	}
	r.mu.Unlock()
	for _, p := range overdue {
		p.settle()
	}
}
