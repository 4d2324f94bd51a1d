package plan

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/message"
)

// partPoint compiles the steps that run for each part of a split, or for a batch.
func (c *compiler) partPoint(head *process.Header, as string, steps []process.Step, facts process.Facts) *point {
	slot := c.slot(as)
	p := c.point(head, steps, facts)
	p.as = slot
	p.needs = p.needs.Without(as)
	c.plan.oneLock = true
	return p
}

// detachedPoint is partPoint for steps that have no variable but their message, and fail by themselves.
func (c *compiler) detachedPoint(head *process.Header, as string, steps []process.Step) *point {
	p := c.partPoint(head, as, steps, process.FactsOf(steps...))
	p.alone = true
	p.needs = nil
	return p
}

// detach gives such steps the $meta of a stored message, with their key.
func (f *frame) detach(meta *message.Meta, key string) {
	f.scene.meta = new(*meta)
	f.scene.meta.Redelivered = false
	f.scene.batchKey = key
	f.scene.metaTree = nil
}

// part runs p for the message that begin makes, and afterwards leaves the
// variables and the memory as they were. With inherit it sees the variables.
func (f *frame) part(p *point, inherit bool, begin func() (*payload, *message.Fault)) *message.Fault {
	f.shareAll()
	outer, scene, floor := f.slots, f.scene, f.floor
	start := f.mark()
	reads := len(f.reads)
	f.floor = f.holdings()
	f.slots = f.push(len(p.routine.slots))
	m, fault := begin()
	if fault == nil {
		if inherit {
			copy(f.slots, outer)
		}
		m.shared = true
		f.slots[p.as] = value{payload: m}
		f.scene.origin = m
		if p.alone {
			f.scene.lone = m
		}
		f.scene.state, f.scene.stateKey = nil, ""
		switch p.run(f) {
		case dropped:
			f.tally.Filtered++
		case failed:
			fault = f.setAside(p, m, outer, start)
		}
	}
	f.reads = slices.Delete(f.reads, min(reads, len(f.reads)), len(f.reads)) // no other part rests on them
	f.pop(f.slots)
	if f.result != start.result {
		f.abandon(f.floor) // the reply of a subprocess is a message of the part
	} else {
		f.endPart(f.floor)
	}
	f.slots, f.scene, f.floor = outer, scene, floor
	f.fault = nil
	f.scene.state = nil
	return fault
}

// setAside lets a part that has failed wait, or become a dead letter, by itself. It
// returns the fault of the instance if that cannot be.
func (f *frame) setAside(p *point, m *payload, variables []value, start mark) *message.Fault {
	cause := f.fault
	if !p.alone || f.overgrown || f.ctx.Err() != nil || cause.Waits() && f.waitsWhole(cause) {
		return cause
	}
	unit := f.unit()
	if cause.Waits() {
		return f.park(p, m, variables, start, unit)
	}
	id := f.partID(unit)
	cause = new(*cause)
	cause.Letter = id
	f.compensate(start, f.journal.under(unit), cause)
	f.rollBack(start)
	resume, fault := f.storeDeadPart(p, m, variables)
	if fault != nil {
		return fault
	}
	f.addFailed(FailedPart{ID: id, Body: f.droppable(m), Resume: resume, Fault: cause})
	f.onError(cause, m)
	return nil
}

// waitsWhole reports whether a fault that waits must pass beyond its part: to keep the
// order, or to reach a catch around the split.
func (f *frame) waitsWhole(cause *message.Fault) bool {
	return f.plan.Process.Trigger.Serial || f.in.WaitWhole || f.scene.compensating ||
		f.scene.catchesOutage && cause.Name == message.Unreachable
}

// park stores a part that waits. What it owes stays owed here too, in case the
// instance fails and so never parks it.
func (f *frame) park(p *point, m *payload, variables []value, start mark, unit digest) *message.Fault {
	cause := f.fault
	continuation, fault := f.suspend(p, variables, m)
	if fault != nil {
		return cause
	}
	r := resumption{forPart, f.in.Round, unit, f.carry(unit), f.caughtFor(p), continuation}
	part := FailedPart{ID: f.partID(unit), Body: f.readable(m), Resume: r.encode(), Fault: cause, carries: unit}
	// Each part holds the variables that it reads, which in an outage can add up to far
	// more than the input.
	f.parkedSize += len(part.Resume)
	if f.parkedSize > f.limits.size {
		return cause
	}
	f.abandonAttempt(start)
	for _, e := range f.journal.under(unit) {
		e.undone = false
		e.stalled = nil
	}
	f.addFailed(part)
	return nil
}

// droppable is readable for a part that may be dropped into its folder again. If that expects
// another encoding, a byte order mark says that this is UTF-8.
func (f *frame) droppable(m *payload) []byte {
	data := f.restated(m)
	if data == nil {
		data = f.readable(m)
	}
	isWide := func(b byte) bool { return b >= utf8.RuneSelf }
	if m.form == asBytes || !slices.ContainsFunc(data, isWide) {
		return data
	}
	namesEncoding := func(e process.Receive) bool {
		return cmp.Or(e.Decoding.Charset, e.Decoding.ConnectionCharset, e.Decoding.SiteCharset) != ""
	}
	if !slices.ContainsFunc(f.plan.Process.Receives, namesEncoding) {
		return data
	}
	return append([]byte("\uFEFF"), data...)
}

// restated gives the rows of a part in the layout that the input's receive entry names, or nil if it names none.
func (f *frame) restated(m *payload) []byte {
	entries := f.plan.Process.Receives
	if m.form == asBytes || f.in.Receive < 0 || f.in.Receive >= len(entries) {
		return nil
	}
	layout := entries[f.in.Receive].Decoding.Own
	tree, fault := m.open(f)
	if layout == nil || fault != nil || tree.Format.Structure() != doc.Rows {
		return nil
	}
	data, err := layout.Restate(tree)
	if err != nil {
		return nil // the part is then shown in another form
	}
	return data
}

// readable gives a message as bytes for a person, even if it has several roots.
func (f *frame) readable(m *payload) []byte {
	tree, fault := m.open(f)
	if m.form == asBytes || fault != nil {
		return m.known()
	}
	for _, o := range []doc.WriteOptions{{}, {Root: "batch"}, {Format: doc.JSON}} {
		if data, err := tree.Write(nil, 0, &o); err == nil {
			return data
		}
	}
	return nil
}
