package trigger

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/message"
)

// A message or a send may become a dead letter while no instance runs: it is
// rejected, expires, or is given up. A report is then queued like an input. It
// runs on_error and the compensations that are owed, and tells the source.

// queueReport has an item's completion queue the report of a dead letter, if any step would run.
func (it *item) queueReport(e *envelope, body []byte, fault *message.Fault) {
	if len(it.setup.process.OnError) == 0 && len(e.journal) == 0 || e.failure != nil {
		return
	}
	report := *e
	report.failure = &dispatch.Failure{Fault: *fault}
	report.failure.Letter = e.meta.ID
	it.enqueue(it.t.main.queue, &report, body)
}

// giveUp makes an item a dead letter that is not to run, and reports it.
func (it *item) giveUp(fault *message.Fault) verdict {
	it.fail(fault)
	if it.answer == nil {
		e := it.envelope
		e.journal = it.t.currentJournal(it)
		it.queueReport(&e, it.body, it.fault)
	}
	return finished
}

// sendReport returns how the dispatcher is to report an item's sends that become
// dead letters, or nil if nobody would hear of it. The caller has the trigger's lock.
func (it *item) sendReport() *dispatch.Report {
	informs := it.t.informedOf(it.setup, &it.envelope, it.body) != nil
	if it.failure != nil || !informs && len(it.setup.process.OnError) == 0 && !it.setup.keepsDuplicateKeys {
		return nil
	}
	e := it.envelope
	e.forgetAttempts()
	return &dispatch.Report{Head: e.encodeReport(nil), Input: it.sendID(), Body: it.body}
}

// report runs a report.
func (w *worker) report(it *item) verdict {
	t := w.t
	body := it.body
	found := false
	if id := it.failure.Input; id != "" {
		body, found = t.outlet.Inputs().Body(id)
	}
	if !it.fits(len(body)) {
		it.kind = kindMessage
	}
	in := w.prepare(it, body)
	if w.freeDuplicateKey(it, in) != nil {
		return later
	}
	in.Failed = cloneFault(&it.failure.Fault)
	in.SendFailed = it.failure.Letter != it.meta.ID
	in.Sender = it.failure.Sender
	in.WillRetry = false
	out := it.setup.plan.Run(w.ctx, w, in)
	defer out.Release()
	if t.ctx.Err() != nil || w.usage.short {
		return later
	}
	if found && out.Sender != nil {
		t.informOfSend(it, out.Sender)
	} else if found && t.outlet.Inputs().FirstReport(it.failure.Input) {
		t.informOfSend(it, body)
	}
	w.large = nil // a report about an input that cannot be read must still go out
	w.accept(it, out)
	for _, key := range it.failure.PartKeys { // so that the part may come again, as a corrected one does
		it.write(t.values, keyPartDuplicate+key, nil)
	}
	return finished
}

// informOfSend tells the source of the input or the part whose send has become a dead letter.
// Whoever finds that in a folder must not take it for something of which nothing was sent.
func (t *Trigger) informOfSend(it *item, body []byte) {
	fault := it.failure.Fault
	fault.Detail += "\nThis is the fault of one send, which \"sluice dead retry\" makes again. " +
		"Handing this file in again repeats all of its sends, also those that were delivered."
	t.inform(it.setup, &it.envelope, body, &fault)
}

// freeDuplicateKey lets a message come again whose send has failed, as a corrected one does.
func (w *worker) freeDuplicateKey(it *item, in *plan.Input) error {
	if it.setup.Duplicates == nil || it.kind != kindMessage || it.failure.Letter == it.meta.ID {
		return nil
	}
	keys, fault := it.setup.plan.Keys(in)
	if fault != nil || keys.Duplicate == "" {
		return nil // the process has changed, and would take no message for a repeat of this one
	}
	err := w.hold(keyDuplicate + keys.Duplicate)
	if err == nil {
		it.write(w.t.values, keyDuplicate+keys.Duplicate, nil)
	}
	return err
}

// compensateRequest ends a caller's request whose fault would wait, as no other attempt follows.
func (w *worker) compensateRequest(it *item, fault *message.Fault) verdict {
	it.effects = nil
	it.fail(fault)
	in := w.prepare(it, it.body)
	if len(in.Journal) == 0 {
		return finished
	}
	w.usage.final = true
	in.Failed = cloneFault(fault)
	in.Failed.Blame = message.OnMessage
	out := it.setup.plan.Run(w.ctx, w, in)
	defer out.Release()
	w.accept(it, out)
	return finished
}

// thenHead returns the head of the input that runs a send's then steps.
func (it *item) thenHead(index int64, resume []byte) []byte {
	e := it.derive(it.sendID()+".t"+strconv.FormatInt(index+1, 10), resume)
	return e.encode(nil)
}

// derive returns the envelope of an input that goes on from a point of this one's plan.
func (it *item) derive(id string, resume []byte) *envelope {
	e := &envelope{kind: kindResumed, meta: it.meta, origin: it.origin, round: it.round, key: it.key, resume: resume}
	e.meta.ID = id
	e.replayOf = it.replayOf
	return e
}

// failPart parks a part of an instance that has succeeded, or makes it a dead letter.
func (w *worker) failPart(it *item, p plan.FailedPart) {
	e := it.derive(strings.Clone(p.ID), p.Resume)
	body := bytes.Clone(p.Body)
	it.separate(e.meta.ID, p.Fault)
	if p.Fault.Waits() {
		e.since = it.since
		w.parkPart(it, e, body, p.Fault)
	} else {
		it.bury(e, body, cloneFault(p.Fault))
	}
}
