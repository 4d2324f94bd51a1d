// Package rehearsal owns the running of plans away from an appliance, for
// `sluice try` and a site's tests. It plays the trigger and the store in memory,
// and reaches no network.
package rehearsal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/archive"
	"github.com/sluice/sluice/appliance/internal/message"
)

// Invoke answers a request. Lanes may call it side by side.
type Invoke func(context.Context, *message.Send) (message.Response, error)

// Stage runs one process's inputs one after the other. Durable values, joins
// and duplicate keys carry from each to the next.
type Stage struct {
	// Plan returns the plan for the next instance.
	Plan   func() *plan.Plan
	Invoke Invoke
	// Deliver says why a receiver does not confirm a send. With nil all are confirmed.
	Deliver func(*message.Send) *message.Fault
	// Report is given each outcome, which lasts only for the call. A duplicate has one
	// with only a tally, and a send that is not confirmed one with its fault.
	Report func(*plan.Outcome)
	// Recorded says that the inputs come from history. None of them is a duplicate.
	Recorded bool
	// Stored, unless nil, returns the durable values that the stage starts with.
	Stored func(key string) ([]byte, error)

	values map[string]plan.Change
	due    map[string]time.Time
	// seen and seenParts say until when each duplicate key is remembered.
	seen, seenParts map[string]time.Time
	joins           []*join
	timers          int
	// depth counts the instances that have led to the current one.
	depth int
}

type join struct {
	key   string
	due   time.Time
	meta  message.Meta
	parts []plan.Joined
}

// Feed runs an input, after whatever has fallen due before its time.
func (s *Stage) Feed(ctx context.Context, in *plan.Input) {
	in.Recorded = s.Recorded
	s.Advance(ctx, in.Meta.Time)
	p := s.Plan()
	if in.Resume != nil {
		s.run(ctx, p, in)
		return
	}
	if entries := p.Process.Receives; s.Recorded || in.Receive >= len(entries) || !entries[in.Receive].Unpack {
		s.admit(ctx, p, in)
		return
	}
	files, fault := unpack(in)
	if fault != nil {
		s.Report(&plan.Outcome{Fault: fault})
		return
	}
	for i := range files {
		s.admit(ctx, p, &files[i])
	}
}

// unpack returns an archive's files as inputs.
func unpack(in *plan.Input) (files []plan.Input, _ *message.Fault) {
	err := archive.Unpack(in.Meta, bytes.NewReader(in.Body), message.DefaultSize, func(meta message.Meta, content io.Reader) error {
		body, err := io.ReadAll(content)
		meta.ID = fmt.Sprint(meta.ID, "-", len(files)+1)
		files = append(files, plan.Input{Body: body, Meta: meta, Receive: in.Receive})
		return err
	})
	fault, _ := errors.AsType[*message.Fault](err) // there is no other error
	return files, fault
}

// admit does to a new message what a trigger does.
func (s *Stage) admit(ctx context.Context, p *plan.Plan, in *plan.Input) {
	keys, fault := p.Keys(in)
	trigger := &p.Process.Trigger
	switch {
	case fault != nil:
		s.fail(ctx, *in, fault)
	case s.seen[keys.Duplicate].After(in.Meta.Time):
		s.Report(&plan.Outcome{Tally: plan.Tally{Duplicates: 1}})
	case trigger.Join != nil && trigger.Join.Mode != process.JoinAny:
		s.remember(keys.Duplicate, in, trigger)
		s.join(ctx, p, in, keys.Join)
	case s.run(ctx, p, in):
		s.remember(keys.Duplicate, in, trigger)
	}
}

func (s *Stage) remember(key string, in *plan.Input, t *process.Trigger) {
	if key == "" || s.Recorded {
		return
	}
	if s.seen == nil {
		s.seen = map[string]time.Time{}
	}
	s.seen[key] = in.Meta.Time.Add(t.Duplicates.Window)
}

// run reports whether the instance succeeded.
func (s *Stage) run(ctx context.Context, p *plan.Plan, in *plan.Input) bool {
	in.Recorded = s.Recorded
	out := p.Run(ctx, host{s, in}, in)
	defer out.Release()
	s.Apply(out.Changes...)
	for _, seen := range out.Seen {
		if s.seenParts == nil {
			s.seenParts = map[string]time.Time{}
		}
		s.seenParts[seen.Key] = in.Meta.Time.Add(seen.Window)
	}
	s.Report(out)
	for i := range out.Sends {
		s.deliver(ctx, in, &out.Sends[i], i)
	}
	return out.Fault == nil
}

// fail runs on_error for an input that has failed outside an instance.
func (s *Stage) fail(ctx context.Context, in plan.Input, fault *message.Fault) {
	in.Failed = fault
	s.run(ctx, s.Plan(), &in)
}

// maxDepth ends a process whose "then" steps call it again for ever.
const maxDepth = 200

// deliver runs what follows the receiver's answer to an input's send of that index.
func (s *Stage) deliver(ctx context.Context, in *plan.Input, send *message.Send, index int) {
	var fault *message.Fault
	if s.Deliver != nil {
		fault = s.Deliver(send)
	}
	if fault == nil && send.Then == nil {
		return
	}
	id := in.Meta.ID + "." + strconv.Itoa(index+1)
	s.depth++
	defer func() { s.depth-- }()
	switch {
	case s.depth > maxDepth:
		endless := message.Faultf(message.Timeout, "more than %d sends have each led to the next", maxDepth)
		endless.Step = send.Step
		s.Report(&plan.Outcome{Fault: endless})
	case fault == nil:
		meta := message.Meta{ID: id, Time: in.Meta.Time, Device: in.Meta.Device}
		s.run(ctx, s.Plan(), &plan.Input{Resume: send.Then, Meta: meta})
	case fault.Waits() || send.Alert:
		fault.Step = send.Step
		s.Report(&plan.Outcome{Fault: fault})
	default:
		fault.Step = send.Step
		fault.Letter = id
		failed := *in
		failed.Sender = send.Sender
		s.fail(ctx, failed, fault)
	}
}

// Apply writes durable values.
func (s *Stage) Apply(changes ...plan.Change) {
	for _, c := range changes {
		if s.values == nil {
			s.values = map[string]plan.Change{}
			s.due = map[string]time.Time{}
		}
		delete(s.due, c.Key)
		if !c.Due.IsZero() {
			s.due[c.Key] = c.Due
		}
		c.Value = bytes.Clone(c.Value)
		if c.Value == nil && s.Stored == nil {
			delete(s.values, c.Key)
		} else {
			s.values[c.Key] = c
		}
	}
}

// Values returns the durable values, by key.
func (s *Stage) Values() (values []plan.Change) {
	for _, key := range slices.Sorted(maps.Keys(s.values)) {
		values = append(values, s.values[key])
	}
	return values
}

// awaiting returns the oldest join of that key that lacks this entry's part.
func (s *Stage) awaiting(key string, receive int) int {
	return slices.IndexFunc(s.joins, func(j *join) bool {
		return j.key == key && !slices.ContainsFunc(j.parts, func(p plan.Joined) bool { return p.Receive == receive })
	})
}

func (s *Stage) join(ctx context.Context, p *plan.Plan, in *plan.Input, key string) {
	onlyOne := p.Process.Trigger.Join.Mode == process.JoinOnlyOne
	i := s.awaiting(key, in.Receive)
	if i < 0 {
		i = len(s.joins)
		s.joins = append(s.joins, &join{key: key, due: in.Meta.Time.Add(p.Process.Trigger.Join.Timeout)})
		if onlyOne {
			s.run(ctx, p, in)
		}
	}
	if j := s.joins[i]; !onlyOne {
		part := plan.Joined{Receive: in.Receive, Body: bytes.Clone(in.Body), ContentType: in.Meta.Headers.Header("Content-Type")}
		j.meta = in.Meta
		j.parts = append(j.parts, part)
		if len(j.parts) == len(p.Process.Receives) {
			s.joins = slices.Delete(s.joins, i, i+1)
			s.run(ctx, p, &plan.Input{Meta: j.meta, Joined: j.parts})
		}
	}
}

// Advance lets time pass: batches and joins that are due by then end, in order.
func (s *Stage) Advance(ctx context.Context, until time.Time) {
	for {
		var timer plan.Change
		for key, due := range s.due {
			if timer.Key == "" || due.Before(timer.Due) || due.Equal(timer.Due) && key < timer.Key {
				timer = plan.Change{Key: key, Due: due}
			}
		}
		switch {
		case len(s.joins) > 0 && !s.joins[0].due.After(until) && (timer.Key == "" || s.joins[0].due.Before(timer.Due)):
			s.expire(ctx)
		case timer.Key != "" && !timer.Due.After(until):
			// A timer that fails is not tried again here, where nothing could come back up.
			delete(s.due, timer.Key)
			s.timers++
			s.run(ctx, s.Plan(), &plan.Input{Timer: timer.Key, Meta: message.Meta{ID: "timer-" + strconv.Itoa(s.timers), Time: timer.Due}})
		default:
			return
		}
	}
}

func (s *Stage) expire(ctx context.Context) {
	j := s.joins[0]
	p := s.Plan()
	s.joins = s.joins[1:]
	switch onTimeout := p.Process.Trigger.Join.OnTimeout; {
	case len(j.parts) == 0:
	case onTimeout == process.TimeoutRun:
		j.meta.Time = j.due
		s.run(ctx, p, &plan.Input{Meta: j.meta, Joined: j.parts})
	case onTimeout == process.TimeoutDead:
		fault := message.Faultf(message.Timeout, "the join of %q was not completed", j.key)
		fault.Step = "trigger"
		s.fail(ctx, plan.Input{Meta: j.meta, Joined: j.parts}, fault)
	}
}

// host is a Stage as a plan sees it. One instance runs at a time, so there is
// nobody to lock out or to give way to.
type host struct {
	stage *Stage
	input *plan.Input
}

func (h host) Invoke(ctx context.Context, request *message.Send) (message.Response, error) {
	return h.stage.Invoke(ctx, request)
}

func (host) Lock(context.Context, string) error { return nil }
func (host) TryLock(string) bool                { return true }
func (host) Pause()                             {}
func (host) Resume()                            {}

func (h host) Load(key string) ([]byte, error) {
	c, written := h.stage.values[key]
	if !written && h.stage.Stored != nil {
		return h.stage.Stored(key)
	}
	return c.Value, nil
}

func (h host) Seen(key string) (bool, error) {
	return !h.stage.Recorded && h.stage.seenParts[key].After(h.input.Meta.Time), nil
}

// Record keeps nothing, since no input has a second attempt here.
func (host) Record(context.Context, string, []byte) error { return nil }
