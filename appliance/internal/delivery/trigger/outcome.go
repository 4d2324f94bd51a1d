package trigger

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/dispatch"

	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// weigh turns an outcome into a verdict. It copies what it keeps, so that the
// plan's much larger working memory is not held while receivers and the disk answer.
func (w *worker) weigh(it *item, out *plan.Outcome, willRetry bool) verdict {
	t := w.t
	if it.staging != nil && out.Fault == nil && !w.disturbed() {
		w.usage.final = true
		if fault := w.stageRest(it, out); fault != nil {
			*out = out.Failing(fault)
		}
	}
	if w.disturbed() {
		return later
	}
	if w.awaitsFirmware(out.Fault) {
		t.log.Warn().Str("id", it.meta.ID).Msg("a message has too many sends for memory; it waits until the firmware is confirmed")
		it.discard()
		it.mustStage = true
		it.pause = firmwarePoll
		return later
	}
	if it.mayFitLater() {
		t.log.Warn().Str("id", it.meta.ID).Msg("the store has no room for the sends of a large message; it waits, and runs again")
		it.discard()
		it.pause = noRoomPause << min(it.refusals, 7)
		it.refusals++
		return later
	}
	if out.Fault != nil && t.onTrial.Load() {
		t.lastFault.Store(new(strings.Clone(out.Fault.Error())))
	}
	switch fault := out.Fault; {
	case fault == nil:
	case it.answer == nil && (fault.Waits() || t.ctx.Err() != nil):
		return w.park(it, out)
	case fault.Waits():
		it.takeAccount(out)
		return w.compensateRequest(it, fault)
	case willRetry && it.failures >= it.setup.Retries:
		return it.sitOutTrial(fault)
	case willRetry:
		return it.retry(fault)
	default:
		it.effects = nil // a failed message is no reason to drop its duplicate
		it.dropUnsealed()
		it.fail(fault)
	}
	it.ran = true
	w.accept(it, out)
	if it.staging != nil {
		w.seal(it)
		return unstaging
	}
	return finished
}

// accept takes over what an outcome wants done.
func (w *worker) accept(it *item, out *plan.Outcome) {
	it.tally = out.Tally
	it.takeAccount(out)
	it.sends = slices.Clone(out.Sends)
	for i := range it.sends {
		send := &it.sends[i]
		if send.Large != nil {
			send.Body = w.reference
		} else if w.t.outlet.IsLarge(send.Body) && !w.t.outlet.Combines(send.To) {
			w.Pause()
			w.t.outlet.Spool(send)
			w.Resume()
		}
		it.own(send)
		if send.Then != nil {
			send.Then = dispatch.AppendThen(nil, it.thenHead(int64(i), send.Then))
		}
	}
	if r := out.Reply; r != nil && it.answer != nil {
		it.reply = &message.Reply{Body: bytes.Clone(r.Body), ContentType: r.ContentType, Status: r.Status, Headers: cloneFields(r.Headers)}
	}
	for _, c := range out.Changes {
		it.change(c)
	}
	for _, seen := range out.Seen {
		it.remember(keyPartDuplicate+seen.Key, seen.Window)
	}
	for _, p := range out.Failed {
		w.failPart(it, p)
	}
}

func (it *item) retry(fault *message.Fault) verdict {
	s := it.setup
	it.failures++
	it.pause = s.Backoff << min(it.failures-1, 20)
	if it.pause > s.MaxBackoff || it.pause < s.Backoff {
		it.pause = s.MaxBackoff
	}
	it.t.log.Warn().Str("id", it.meta.ID).Str("fault", fault.Error()).Int("attempt", it.failures).Str("next_in", it.pause.String()).
		Msg("an instance failed and will be retried")
	it.discard()
	return later
}

// own copies the parts of a send that were made from the message. A body that
// is the input's, unchanged, needs no copy.
func (it *item) own(s *message.Send) {
	if len(s.Body) == 0 || len(it.body) == 0 || &s.Body[0] != &it.body[0] {
		s.Body = bytes.Clone(s.Body)
	}
	s.Target, s.Headers, s.Params = strings.Clone(s.Target), cloneFields(s.Headers), slices.Clone(s.Params)
	for i := range s.Params {
		s.Params[i].Value = strings.Clone(s.Params[i].Value)
	}
}

func cloneFields(fields message.Fields) message.Fields {
	fields = slices.Clone(fields)
	for i := range fields {
		fields[i].Value = strings.Clone(fields[i].Value)
	}
	return fields
}

func cloneFault(f *message.Fault) *message.Fault {
	clone := *f
	clone.Name = strings.Clone(f.Name)
	clone.Detail = strings.Clone(f.Detail)
	clone.Letter = strings.Clone(f.Letter)
	clone.Body = bytes.Clone(f.Body)
	return &clone
}

// change stages one durable value of the plan's, behind the time of its timer.
func (it *item) change(c plan.Change) {
	t, key := it.t, keyState+c.Key
	if c.Value == nil {
		it.write(t.values, key, nil)
		return
	}
	var wall int64
	if !c.Due.IsZero() {
		wall = c.Due.UnixMicro()
		due := t.env.Store.Now() + time.Until(c.Due).Milliseconds()
		it.setTimer(timer{due: due - due%16 + 18, key: key, serialKey: it.key, wall: wall})
	}
	it.write(t.values, key, append(wire.Int(make([]byte, 0, len(c.Value)+8), wall), c.Value...))
}

// discard forgets an attempt.
func (it *item) discard() {
	it.ran = false
	it.tally = plan.Tally{}
	it.sends = nil
	it.reply = nil
	it.effects = nil
	it.fault = nil
	it.account = account{Account: plan.Account{Keys: it.account.Keys}}
}

// fail makes an item a dead letter, or has its caller told.
func (it *item) fail(fault *message.Fault) verdict {
	it.fault = cloneFault(fault)
	if it.answer == nil {
		it.bury(&it.envelope, it.body, it.fault)
	} else {
		it.t.log.Warn().Str("id", it.meta.ID).Str("fault", fault.Name).Str("step", fault.Step).Str("detail", fault.Detail).
			Msg("a request failed")
	}
	return finished
}

func (it *item) bury(e *envelope, body []byte, fault *message.Fault) {
	letter := it.t.letter(e, body, fault)
	if !it.decoded {
		letter.Head = it.head // a newer Sluice may be able to read it
	}
	it.t.logDead(&letter)
	if e.failure == nil {
		fault = cloneFault(fault)
		fault.Letter = letter.ID
		it.t.inform(it.setup, e, body, fault)
	}
	it.affect().letters = append(it.affect().letters, letter)
}

func (t *Trigger) letter(e *envelope, body []byte, fault *message.Fault) dead.Letter {
	return e.letter(t.main.queue.Name(), body, fault)
}

// again returns the envelope with which a completed input runs once more.
func (e *envelope) again() *envelope {
	retried := *e
	retried.round++
	retried.since = 0
	retried.meta.Redelivered = true
	retried.forgetAttempts()
	if e.failure != nil { // the input that was kept for it has been released
		retried.failure = &dispatch.Failure{Fault: e.failure.Fault, Sender: e.failure.Sender}
	}
	return &retried
}

// letter makes a dead letter that returns to a queue when it is retried.
func (e *envelope) letter(queue string, body []byte, fault *message.Fault) dead.Letter {
	return dead.Letter{
		ID: e.listedID(), Target: e.source(), Fault: fault.Name, Step: fault.Step, Detail: fault.Detail, Status: fault.Status,
		Answer: string(fault.Body), Queue: queue, Head: e.again().encode(nil), Body: body,
	}
}

func (t *Trigger) logDead(l *dead.Letter) {
	event := t.log.Error().Str("id", l.ID).Str("from", l.Target).Str("fault", l.Fault)
	if l.Step != "" {
		event = event.Str("step", l.Step)
	}
	event.Str("detail", l.Detail).Msg("a message became a dead letter")
}
