package plan

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/sandbox/cputime"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/eval"
	"github.com/sluice/sluice/appliance/internal/message"
)

// flow says how a step ended.
type flow uint8

const (
	next    flow = iota
	dropped      // by a filter
	stopped
	failed // the frame has the fault
)

// op is a compiled step.
type op func(*frame) flow

// instance is what the lanes of one run share.
type instance struct {
	ctx  context.Context
	plan *Plan
	host Host
	in   *Input
	// locked changes only while no lanes run.
	locked bool
	// journal is nil if there is nothing to journal.
	journal *journal
	// again says that the input will have another attempt.
	again bool
	// large is nil unless the input is on disk.
	large *largeInput
	// invoked and tracked are for history.
	invoked calls
	tracked message.Fields
}

// scene is what changes for each part of a split, each batch and each handler.
type scene struct {
	meta     *message.Meta
	batchKey string
	// partKeys are the duplicate keys of the parts that are under way.
	partKeys []string
	// origin is the input, or the current part or batch, as it came.
	origin *payload
	// lone, unless nil, is the innermost part or batch that fails by itself.
	lone *payload
	// input, unless nil, stands for the input in steps that run without one.
	input  *payload
	caught *message.Fault
	// handling is set inside on_error.
	handling bool
	// compensating is set inside a compensation, and alert in that or in on_error.
	compensating, alert bool
	// catchesOutage says that a scope around here has a catch for unreachable.
	catchesOutage bool
	// unreadable are the messages that on_error takes as empty.
	unreadable []*payload
	depth      int // of the current step, in a trace
	// The trees of the ambient variables, made when they are first read.
	metaTree, caughtTree *payload
	state                *payload
	stateKey             string
}

// frame is one goroutine's share of an instance: its variables, what it wants
// done, and the memory that it has borrowed.
type frame struct {
	*instance
	limits *limits
	parent *frame
	scene  scene
	slots  []value
	// stack holds slots, and copies of them for scopes and parts.
	stack []value
	calls int
	trail []level
	fault *message.Fault
	effects
	// path is nil unless the instance is accounted for.
	path *path

	// keyMachine evaluates the key of $state, in the midst of another expression.
	machine, keyMachine eval.Machine
	current             *expr
	// views stand for variables while viewsOf is evaluated.
	views   []viewed
	viewsOf *expr
	checks  int
	// work is what the current expression has taken.
	work cputime.Stopwatch
	// measured is the time of the steps that a meter has been told of.
	measured time.Duration

	usage
	// aroundPart is the message on which a stream's predicates are tested.
	aroundPart *payload

	arena
	scratch    []byte
	serializer *doc.Serializer

	// Only the first frame of an instance uses these.
	own     instance
	outcome Outcome
}

// arena is what a frame gives back when its outcome is released. Whatever is
// large, or comes after very many others, is left to the collector instead, so
// that a long loop holds no more than it can still reach.
type arena struct {
	messages, spare []*payload
	trees           []*doc.Doc
	lanes           []*frame
	// floor is where the lists stood when the current part began.
	floor holdings

	// home is the first block of bytes, free the unused end of the current one.
	home, free []byte
	used       int
	items      []eval.Item
	fields     []message.Field
}

type holdings struct{ messages, trees, lanes int }

const (
	maxHeld = 64
	minRoom = 256
	// A frame keeps a buffer of little more than twice largeSize for its next instance.
	largeSize = message.MaxReused / 4
)

var frames sync.Pool

func newFrame(in *instance, l *limits) *frame {
	f, _ := frames.Get().(*frame)
	if f == nil {
		f = new(frame)
		f.machine.Host, f.machine.Check = f, f.check
		f.keyMachine.Host, f.keyMachine.Check = f, f.check
		f.machine.Reserve = f.reserveScratch
		f.keyMachine.Reserve = f.reserveScratch
	}
	if in == nil {
		in = &f.own
	}
	f.instance, f.limits, f.free = in, l, f.home[:0]
	return f
}

func (f *frame) release() {
	f.giveBack(holdings{})
	if f.used+f.used/4+minRoom > cap(f.home) && f.used <= largeSize {
		f.home = make([]byte, 0, 2*f.used+2*minRoom)
	}
	if cap(f.scratch) > largeSize {
		f.scratch = nil
	}
	f.reset()
	f.machine.Reset()
	if f.plan.stateKey != nil {
		f.keyMachine.Reset()
	}
	f.stack = emptied(f.stack)
	f.items = emptied(f.items)
	f.fields = emptied(f.fields)
	f.trail = emptied(f.trail)
	f.own = instance{}
	f.instance = nil
	f.parent = nil
	f.scene = scene{}
	f.slots = nil
	f.calls = 0
	f.fault = nil
	f.path = nil
	f.current = nil
	f.views, f.viewsOf = nil, nil
	f.floor = holdings{}
	f.free = nil
	f.used = 0
	f.measured = 0
	f.usage = usage{}
	f.aroundPart = nil
	f.outcome = Outcome{}
	frames.Put(f)
}

// emptied returns a slice for reuse, unless it has grown large.
func emptied[T any](s []T) []T {
	if cap(s) > 1024 {
		return nil
	}
	clear(s)
	return s[:0]
}

func (m *arena) holdings() holdings { return holdings{len(m.messages), len(m.trees), len(m.lanes)} }

// giveBack releases what was taken since h.
func (m *arena) giveBack(h holdings) {
	for _, payload := range m.messages[h.messages:] {
		payload.release()
		if len(m.spare) < maxHeld {
			m.spare = append(m.spare, payload)
		}
	}
	for _, tree := range m.trees[h.trees:] {
		tree.Release()
	}
	for _, lane := range m.lanes[h.lanes:] {
		lane.release()
	}
	m.abandon(h)
}

// endPart is giveBack for a part of a split, whose sends live on and point into
// the bytes of its lanes.
func (m *arena) endPart(h holdings) {
	for _, lane := range m.lanes[h.lanes:] {
		lane.endPart(holdings{})
		lane.home, lane.fields, lane.used = nil, nil, 0
	}
	m.giveBack(h)
}

// abandon leaves what was taken since h to the collector.
func (m *arena) abandon(h holdings) {
	m.messages = slices.Delete(m.messages, h.messages, len(m.messages))
	m.trees = slices.Delete(m.trees, h.trees, len(m.trees))
	m.lanes = slices.Delete(m.lanes, h.lanes, len(m.lanes))
}

func (m *arena) newMessage() *payload {
	var made *payload
	if n := len(m.spare); n > 0 {
		made, m.spare = m.spare[n-1], m.spare[:n-1]
	} else {
		made = new(payload)
	}
	n := len(m.messages)
	if n > m.floor.messages && len(m.messages[n-1].raw) > largeSize {
		m.messages[n-1] = made
	} else if n-m.floor.messages < maxHeld {
		m.messages = append(m.messages, made)
	}
	return made
}

// keep takes over a tree that no message owns any more.
func (m *arena) keep(tree *doc.Doc) {
	if tree != nil && len(m.trees)-m.floor.trees < maxHeld && tree.Size() < largeSize {
		m.trees = append(m.trees, tree)
	}
}

// room returns an empty buffer to append to and then adopt. Nothing else may
// ask for room in between.
func (m *arena) room() []byte {
	if cap(m.free) < minRoom {
		m.free = make([]byte, 0, min(max(4<<10, m.used), 256<<10))
	}
	return m.free
}

// adopt keeps what was appended to room, until the frame is released.
func (m *arena) adopt(b []byte) []byte {
	m.used += len(b)
	m.free = b[len(b):]
	return slices.Clip(b)
}

// take returns n elements of a list that is only ever appended to.
func take[T any](list *[]T, n int) []T {
	if len(*list)+n > cap(*list) {
		*list = make([]T, 0, max(n, 16, min(2*cap(*list), 256)))
	}
	from := len(*list)
	*list = (*list)[:from+n]
	return (*list)[from : from+n : from+n]
}

// push returns n empty slots. Calling pop with them gives them back.
func (f *frame) push(n int) []value {
	if len(f.stack)+n > cap(f.stack) {
		// Slots that are in use stay in the old array.
		f.stack = make([]value, len(f.stack), 2*(len(f.stack)+n))
	}
	from := len(f.stack)
	f.stack = f.stack[:from+n]
	return f.stack[from : from+n : from+n]
}

func (f *frame) pop(slots []value) {
	clear(slots)
	f.stack = f.stack[:len(f.stack)-len(slots)]
}

// snapshot copies the variables, though not their messages.
func (f *frame) snapshot() []value {
	saved := f.push(len(f.slots))
	copy(saved, f.slots)
	return saved
}

func (f *frame) shareAll() {
	for i := range f.slots {
		f.slots[i].share()
	}
}

// fail raises a fault.
func (f *frame) fail(fault *message.Fault) flow {
	f.fault = fault
	return failed
}

// unless goes on to the next step, unless there is a fault.
func (f *frame) unless(fault *message.Fault) flow {
	if fault != nil {
		return f.fail(fault)
	}
	return next
}

func (f *frame) rehearses() bool { return f.plan.options.Rehearse || f.in.Recorded }

// now is the time, which in a rehearsal is the input's.
func (f *frame) now() time.Time {
	if f.rehearses() {
		return f.in.Meta.Time
	}
	return time.Now()
}

// interrupted is the fault of an instance whose appliance is stopping. Its
// message is not to blame, and must be tried again.
func (f *frame) interrupted() *message.Fault {
	if err := f.ctx.Err(); err != nil {
		return message.Faultf(message.Unreachable, "interrupted: %v", err)
	}
	return nil
}

// yield lets more urgent instances compute, now and then in a long loop.
func (f *frame) yield() *message.Fault {
	f.checks++
	if f.checks%64 != 0 {
		return nil
	}
	if f.in.Resources != nil {
		f.in.Resources.Yield()
	} else {
		f.host.Pause()
		f.host.Resume()
	}
	return f.interrupted()
}
