package plan

import (
	"errors"

	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/message"
)

type invoke struct {
	*process.Invoke
	request *request
	path    string
	as      int
	meta    int
	undo    *point
}

func (c *compiler) invoke(s *process.Invoke) op {
	v := &invoke{Invoke: s, request: c.request(&s.Request, s.Place()), path: s.Path(), as: c.slot(s.As)}
	if s.Meta != "" {
		v.meta = c.slot(s.Meta)
	}
	v.undo = c.deferred(s)
	c.nameDecoding(s.Point, &s.Answer)
	if s.Journalled() {
		c.plan.journals = true
		return func(f *frame) flow { return f.unless(v.once(f)) }
	}
	if s.Lookup {
		return func(f *frame) flow { return f.unless(v.always(f)) }
	}
	c.plan.journals = c.plan.journals || c.plan.Process.Trigger.Serial
	return func(f *frame) flow { return f.unless(v.read(f)) }
}

// read makes an invoke that has no effect. Its answer is journalled only once an invoke with
// an effect has followed, since that may rest on it and will not be made again.
//
// A serial process also journals that the patience is over. Its parts wait together, so two
// bad ones would otherwise take turns for ever.
func (v *invoke) read(f *frame) *message.Fault {
	if f.journal == nil {
		return v.always(f)
	}
	e, _ := f.journal.current(f.locate(v.path))
	if e.answered {
		f.invokes++
		v.noteCall(f, nil, e.response, e.rejection)
	} else if fault := v.answer(f, e); fault != nil {
		return fault
	}
	givenUp := e.rejection != nil && (e.rejection.Name == message.Unreachable || e.rejection.Name == message.Timeout)
	switch {
	case e.order != 0: // it is in the journal already
	case givenUp && f.plan.Process.Trigger.Serial:
		f.note(e)
	case !v.Fresh:
		f.reads = append(f.reads, e)
	}
	if e.rejection == nil {
		v.take(f, e.response)
	}
	return e.rejection
}

// noteReads journals the reads that have led to an invoke with an effect.
func (f *frame) noteReads() {
	for g := f; g != nil; g = g.parent {
		for _, e := range g.reads {
			if f.journal.add(e) { // or else another lane has
				f.note(e)
			}
		}
	}
	f.reads = emptied(f.reads)
}

// always makes an invoke that has no effect.
func (v *invoke) always(f *frame) *message.Fault {
	request := new(message.Send)
	if fault := v.request.fill(f, request); fault != nil {
		return fault
	}
	if !v.Lookup {
		// It is the key that a journal would give, since a rewrite may drop the step that needs one.
		at := f.locate(v.path)
		request.Key = numbered(at.id[:], 0).String()
	}
	response, fault := f.ask(request)
	v.noteCall(f, request, response, fault)
	if fault == nil {
		v.take(f, response)
	}
	return fault
}

// once makes an invoke unless the journal has its answer.
func (v *invoke) once(f *frame) *message.Fault {
	e, _ := f.journal.current(f.locate(v.path))
	if e.stalled != nil {
		return new(*e.stalled)
	}
	replayed := e.answered
	if replayed {
		f.invokes++
		v.noteCall(f, nil, e.response, e.rejection)
	} else if fault := v.answer(f, e); fault != nil {
		return fault
	}
	fault := e.rejection
	if fault == nil {
		v.take(f, e.response)
		fault = v.owe(f, e)
	}
	if !replayed && e.rejection == nil {
		f.noteReads()
	}
	if !replayed {
		f.noteDebts()
		f.note(e)
	}
	return fault
}

// answer gives an entry the receiver's answer, which may be a rejection. It returns the
// fault that leaves the invoke unfinished.
func (v *invoke) answer(f *frame, e *entry) *message.Fault {
	request := new(message.Send)
	if fault := v.request.fill(f, request); fault != nil {
		return fault
	}
	request.Key = e.id.String()
	response, fault := f.ask(request)
	v.noteCall(f, request, response, fault)
	if fault != nil && fault.Waits() {
		return fault
	}
	if v.Meta == "" {
		response.Headers = nil // they would only fill the journal
	}
	e.answered = true
	e.response, e.rejection = response, fault
	e.nested = f.scene.compensating
	return nil
}

func (v *invoke) take(f *frame, response message.Response) {
	m := f.bytesMessage(response.Body)
	m.decoding = &v.Answer
	m.lenient = true
	m.label(response.ContentType)
	f.slots[v.as] = value{payload: m}
	if v.Meta != "" {
		f.slots[v.meta] = value{payload: f.treeMessage(describeAnswer(&response))}
	}
}

// owe notes the compensation, with the variables as they were after the invoke was made.
func (v *invoke) owe(f *frame, e *entry) *message.Fault {
	if v.undo == nil {
		return nil
	}
	if e.undo == nil {
		undo, fault := f.suspend(v.undo, f.slots, nil)
		if fault != nil {
			return fault
		}
		e.undo = undo
	}
	f.owed = append(f.owed, e)
	return nil
}

func (f *frame) ask(request *message.Send) (message.Response, *message.Fault) {
	f.invokes++ // even one that fails may have done its work
	f.host.Pause()
	defer f.host.Resume() // even after a panic, which the instance survives
	response, err := f.host.Invoke(f.ctx, request)
	if err == nil {
		f.spent += int64(len(response.Body))
		return response, nil
	}
	fault, ok := errors.AsType[*message.Fault](err)
	if ok && f.ctx.Err() == nil {
		fault = new(*fault)
	} else {
		fault = message.Faultf(message.Unreachable, "%s: %v", request.To, err)
	}
	fault.Step = request.Step
	return message.Response{}, fault
}
