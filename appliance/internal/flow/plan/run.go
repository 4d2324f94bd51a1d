package plan

import (
	"cmp"
	"context"
	"runtime/debug"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/message"
)

// Plan is a compiled process. It is safe for concurrent use.
type Plan struct {
	// Process is the tree that it was compiled from.
	Process *process.Process
	// Written is the process as it was written, if Process is a rewritten copy.
	Written *process.Process

	meter   Meter
	traced  bool
	options *Options
	limits  *limits
	device  string

	main      *routine
	onError   op
	receives  []receive
	points    map[string]*point
	metaParts metaParts

	stateKey, serialKey, duplicateKey *key

	tracks []track
	paths  paths

	// decodings are the ways in which it reads messages, by a name that can be stored.
	decodings     map[string]*process.Decoding
	decodingNames map[*process.Decoding]string
	// stream, unless nil, is how its first split reads a large input.
	stream *process.Stream
	// journals says that it has a journalled invoke, or a compensation.
	journals bool
	// oneLock says that an instance may touch the durable values of several keys.
	oneLock bool
	// inputShape is what is built of an input.
	inputShape *doc.Shape
}

// receive is a receive entry: the slot of its "as", and its key in a join.
type receive struct {
	slot int
	key  *key
}

// Run runs one instance. The caller must release the outcome, which is never nil.
func (p *Plan) Run(ctx context.Context, host Host, in *Input) *Outcome {
	if p.meter != nil {
		return p.runMetered(ctx, host, in)
	}
	return p.run(ctx, host, in)
}

func (p *Plan) run(ctx context.Context, host Host, in *Input) *Outcome {
	f := p.start(ctx, host, in)
	o := &f.outcome
	if in.Accounted {
		f.path = &p.paths.root
	}
	switch f.guarded((*frame).begin) {
	case dropped:
		f.tally.Filtered++
	case failed:
		o.Fault = f.fault
		f.guarded((*frame).giveUp)
	}
	if f.journal != nil && !f.again {
		f.guarded((*frame).settleRevoked)
	}
	o.Sends = f.sends
	o.Changes = f.finalChanges()
	o.Failed = f.failed
	o.Seen = f.seen
	o.Tally = f.tally
	o.frame = f
	if in.Accounted {
		f.account(&o.Account)
	}
	if f.replied {
		o.Reply = &f.reply
	}
	return o
}

func (p *Plan) start(ctx context.Context, host Host, in *Input) *frame {
	f := newFrame(nil, p.limits)
	f.ctx = ctx
	f.plan = p
	f.host = host
	f.in = in
	f.slots = f.push(len(p.main.slots))
	f.large = openLarge(in.Large)
	f.credit = in.firstCredit()
	f.scene.meta = &in.Meta
	f.setClock()
	f.bindInput()
	f.scene.origin = f.slots[slotMsg].payload
	return f
}

func (f *frame) setClock() {
	var now time.Time
	if f.rehearses() {
		now = f.in.Meta.Time
	}
	f.machine.Now, f.keyMachine.Now = now, now
}

// bindInput sets $msg, and the variables of a join's parts.
func (f *frame) bindInput() {
	if len(f.in.Joined) == 0 {
		m := f.received(f.in.Receive, f.in.Body)
		m.large = f.large
		m.label(f.in.Meta.Headers.Header("Content-Type"))
		m.stream = f.streamOf(m)
		f.slots[slotMsg].payload = m
	}
	first := -1
	for _, part := range f.in.Joined {
		m := f.received(part.Receive, part.Body)
		m.label(part.ContentType)
		if first < 0 || part.Receive < first {
			f.slots[slotMsg].payload = m
			first = part.Receive
		}
	}
}

func (f *frame) received(receive int, body []byte) *payload {
	m := f.bytesMessage(body)
	m.shared, m.shape = true, f.plan.inputShape
	if len(f.in.Joined) == 0 {
		m.file = f.in.Meta.File
	}
	// A message may have been stored before its entry was taken out of the process.
	if entries := f.plan.Process.Receives; receive >= 0 && receive < len(entries) {
		m.decoding = &entries[receive].Decoding
		m.lenient = entries[receive].From == ""
		if slot := f.plan.receives[receive].slot; slot != slotMsg {
			f.slots[slot] = value{payload: m}
		}
	}
	return m
}

func (f *frame) begin() flow {
	run := f.plan.main.run
	var carried [][]byte
	switch {
	case f.in.Timer != "":
		run = (*frame).timer
	case len(f.in.Resume) > 0:
		run, carried = f.resume(f.in.Resume)
	case f.in.Failed == nil && len(f.in.Joined) == 0:
		f.trackInput()
	}
	if f.in.SendFailed {
		carried = nil
	}
	f.openJournal(carried)
	if f.journal != nil {
		f.finishRevoked()
	}
	if len(f.in.Sender) > 0 {
		f.restoreSender()
	}
	if f.in.Failed != nil {
		return f.fail(f.in.Failed)
	}
	return run(f)
}

// giveUp ends an instance whose fault nothing has caught.
func (f *frame) giveUp() flow {
	f.unstageUndo()
	fault := f.fault
	final := f.in.Failed != nil
	waits := fault.Waits() && !final
	if !waits && f.journal != nil && f.ctx.Err() == nil {
		f.compensate(mark{}, f.journal.all, fault)
	}
	if interrupted := f.interrupted(); interrupted != nil {
		interrupted.Step = fault.Step
		f.outcome.Fault = interrupted
		waits = true
	}
	f.rollBack(mark{})
	f.again = waits || f.in.WillRetry && !final
	switch {
	case waits:
		f.abandonAttempt(mark{})
	case f.again:
		f.abandonAttempt(mark{})
		f.forget(fault)
	case len(f.in.Resume) > 0, f.scene.input != nil:
		f.onError(fault, cmp.Or(f.scene.input, f.scene.origin))
	default:
		f.onError(fault, nil)
	}
	return next
}

// guarded keeps a bug in one instance from ending the appliance. Its message
// becomes a dead letter, and the memory that it held is not used again.
func (f *frame) guarded(run op) (ended flow) {
	defer func() {
		if cause := recover(); cause != nil {
			f.logger(zerolog.ErrorLevel, "").Bytes("stack", debug.Stack()).Msgf("internal error: %v", cause)
			f.abandon(holdings{})
			f.effects = effects{}
			f.floor = holdings{}
			f.scene.alert = true // so that on_error does not run
			ended = f.fail(message.Faultf(message.Panic, "a fault in Sluice itself: %v", cause))
		}
	}()
	return run(f)
}

func (f *frame) logFault(what string) {
	f.logger(zerolog.ErrorLevel, f.fault.Step).Str("fault", f.fault.Name).Str("detail", f.fault.Detail).Msg(what)
}

func (f *frame) logger(level zerolog.Level, place string) *zerolog.Event {
	if f.in.Recorded {
		return nil
	}
	return f.plan.options.Log.WithLevel(level).Str("process", f.plan.Process.Name).Str("step", place).Str("id", f.in.Meta.ID)
}
