package plan

import (
	"cmp"
	"strings"

	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/message"
)

// point is where stored work goes on: a part, a batch, a compensation, or the steps
// that follow the confirmation of a send.
type point struct {
	name     string
	siblings process.Siblings
	routine  *routine
	run      op
	// needs are the variables that must be stored for it.
	needs process.Names
	facts process.Facts
	// climbs says that its paths may leave the nodes that the variables hold.
	climbs bool
	// journals says that it may reach a journalled invoke.
	journals bool

	// as is the slot of a part or a batch, and alone lets that fail by itself.
	as    int
	alone bool
	// silence is set if these are the steps of one.
	silence *silence
}

func (c *compiler) point(head *process.Header, steps []process.Step, facts process.Facts) *point {
	p := &point{
		name: head.Point, siblings: head.Siblings, routine: c.routine,
		facts: facts, climbs: process.Climbs(steps), journals: process.Journals(steps),
	}
	p.needs = facts.Reads.Without(process.VarMeta, process.VarSettings, process.VarState, process.VarFault)
	c.slotsOf(p.needs)
	p.run = c.block(steps)
	c.plan.points[p.name] = p
	return p
}

// deferred compiles the steps inside one that run later, or gives nil if it has none.
func (c *compiler) deferred(step process.Step) *point {
	steps := process.Deferred(step)
	if len(steps) == 0 {
		return nil
	}
	return c.point(step.Head(), steps, process.FactsOf(steps...))
}

// purpose says what a continuation is for. Its values are stored.
type purpose uint8

const (
	forPart purpose = iota
	forThen
	forCompensation
)

// suspend returns a continuation: all that the steps of a point need to run later.
// The part is nil unless they run for one.
func (f *frame) suspend(p *point, variables []value, part *payload) ([]byte, *message.Fault) {
	meta := *f.scene.meta
	if f.plan.metaParts&metaHeaders == 0 {
		meta.Headers = nil
	}
	stateKey := ""
	if p.facts.Durable && part == nil {
		stateKey, _ = f.stateKey() // a fault in it is left to the step that reads $state
	}
	r := record(nil).text(p.name).text(p.siblingsText()).meta(&meta).text(f.scene.batchKey).text(stateKey)
	r = r.flag(f.scene.alert).flag(f.scene.handling).flag(f.scene.origin.syntax() == doc.XML)
	var fault *message.Fault
	if part != nil {
		r, fault = f.storeExact(r, value{payload: part}, false)
	}
	for _, name := range p.needs {
		if slot := p.routine.slots[name]; fault == nil && slot < len(variables) {
			r, fault = f.storeExact(r.text(name), variables[slot], p.climbs)
		}
	}
	return r, fault
}

func (f *frame) pointOf(continuation []byte) *point {
	r := &reading{rest: continuation}
	return f.plan.pointAfterEdits(r.text(), r.text())
}

// restore gives the frame the scene and the variables of a continuation. It pushes
// the slots, unless the point is gone.
func (f *frame) restore(continuation []byte, why purpose, caught *message.Fault) (*point, flow) {
	r := &reading{rest: continuation}
	name := r.text()
	siblings := r.text()
	s := scene{meta: r.meta(), batchKey: r.text(), stateKey: r.text(), alert: r.flag(), handling: r.flag()}
	s.meta.Redelivered = f.in.Meta.Redelivered
	s.caught = caught
	s.depth = f.scene.depth
	s.compensating = why == forCompensation
	s.alert = s.alert || s.compensating
	// A message that is built from nothing takes the format of the origin.
	s.origin = f.draftMessage(nil, doc.JSON)
	if r.flag() {
		s.origin.format = doc.XML
	}
	f.scene = s
	msg := f.bytesMessage(nil)
	msg.lenient = true
	if why == forPart {
		msg = cmp.Or(f.loadExact(r).payload, msg)
		f.scene.origin = msg
	}
	msg.shared = true
	p, fault := f.findPoint(name, siblings, r)
	if fault != nil {
		return nil, f.fail(fault)
	}
	f.slots = f.push(len(p.routine.slots))
	variables := readVariables(r, f.loadExact)
	f.setVariables(p, variables)
	if why == forThen {
		f.scene.input = cmp.Or(sentAmong(variables), msg)
	}
	if f.slots[slotMsg].payload == nil {
		f.slots[slotMsg].payload = msg
	}
	if why == forPart {
		f.slots[p.as] = value{payload: msg}
	}
	if s.handling {
		f.tolerateUnreadable()
	}
	return p, f.unless(r.fault("part"))
}

func (f *frame) findPoint(name, siblings string, r *reading) (*point, *message.Fault) {
	p := f.plan.pointAfterEdits(name, siblings)
	if p == nil && r.err == nil {
		const gone = "it was to go on at the step %s, which the process no longer has or can no longer tell from others; " +
			"go back to the earlier process to finish it, and give such steps an id"
		return nil, message.Faultf(message.Invalid, gone, name)
	}
	return p, r.fault("part")
}

// storedVariable is a variable that is read back.
type storedVariable struct {
	name string
	value
}

func readVariables(r *reading, load func(*reading) value) (variables []storedVariable) {
	for len(r.rest) > 0 {
		variables = append(variables, storedVariable{r.text(), load(r)})
	}
	return variables
}

func (f *frame) setVariables(p *point, variables []storedVariable) {
	for _, v := range variables {
		if slot, ok := p.routine.slots[v.name]; ok {
			f.slots[slot] = v.value
		}
	}
}

// resumption is an Input.Resume of version 2.
type resumption struct {
	purpose purpose
	// In this round its invokes count from the start, and the entries hold. A later
	// round runs anew.
	round   int
	start   digest
	entries [][]byte
	// caught is what $fault describes, or nil.
	caught       *message.Fault
	continuation []byte
}

func (s *resumption) encode() []byte {
	r := newResumeRecord().number(uint64(s.purpose)).number(uint64(s.round)).digest(s.start).number(uint64(len(s.entries)))
	for _, e := range s.entries {
		r = r.bytes(e)
	}
	return r.optionalFault(s.caught).bytes(s.continuation)
}

func decodeResumption(r *reading) resumption {
	s := resumption{purpose: purpose(r.number()), round: int(r.number()), start: r.digest()}
	for range r.count() {
		s.entries = append(s.entries, r.bytes())
	}
	s.caught = r.optionalFault()
	s.continuation = r.bytes()
	return s
}

// caughtFor returns the fault that the steps of a point may read, or nil.
func (f *frame) caughtFor(p *point) *message.Fault {
	if f.scene.caught == nil || !p.facts.Reads.Has(process.VarFault) {
		return nil
	}
	return withLetter(f.scene.caught, f.in.Meta.ID)
}

// withLetter copies a fault, and gives it the id of a dead letter unless it has one.
func withLetter(fault *message.Fault, id string) *message.Fault {
	c := *fault
	c.Letter = cmp.Or(c.Letter, id)
	return &c
}

// resume makes the frame ready to go on with stored work, as an instance of its own.
// It returns the steps, and the entries of the journal that came along.
func (f *frame) resume(stored []byte) (run op, carried [][]byte) {
	r, version := readVersions(stored, resumeVersion)
	if version < resumeVersion {
		return f.resumeDeadPart(r), nil
	}
	s := decodeResumption(r)
	if r.err != nil {
		return failing(r.fault("part")), nil
	}
	if s.purpose != forThen && f.in.Round <= s.round {
		f.enter(level{kind: inStart, start: position{id: s.start}.inside()})
		carried = s.entries
	}
	p, ended := f.restore(s.continuation, s.purpose, s.caught)
	if ended == failed {
		return failing(f.fault), carried
	}
	if s.purpose == forPart {
		return p.run, carried
	}
	return func(f *frame) flow { return f.round(p.run) }, carried // a filter here ends no message
}

// storeDeadPart returns the Input.Resume of a part that runs anew if it is tried again.
func (f *frame) storeDeadPart(p *point, m *payload, variables []value) ([]byte, *message.Fault) {
	r, fault := f.storeMessage(newRecord(nil).text(p.name).meta(f.scene.meta).text(f.scene.batchKey), m)
	if siblings := p.siblingsText(); fault == nil && siblings != "" { // as a variable, which version 1 allows
		r, fault = f.storeValue(r.text(siblings), value{})
	}
	for _, name := range p.needs {
		if slot := p.routine.slots[name]; fault == nil && slot < len(variables) {
			r, fault = f.storeValue(r.text(name), variables[slot])
		}
	}
	return r, fault
}

func (f *frame) resumeDeadPart(r *reading) op {
	name := r.text()
	f.scene.meta = r.meta()
	f.scene.meta.Redelivered = f.in.Meta.Redelivered
	f.scene.batchKey = r.text()
	m := f.loadMessage(r)
	variables := readVariables(r, f.loadValue)
	siblings := ""
	if len(variables) > 0 && strings.HasPrefix(variables[0].name, siblingsMark) {
		siblings = variables[0].name
	}
	p, fault := f.findPoint(name, siblings, r)
	if fault != nil {
		return failing(fault)
	}
	f.slots = f.push(len(p.routine.slots))
	f.setVariables(p, variables)
	if r.err != nil {
		return failing(r.fault("part"))
	}
	m.shared = true
	if f.slots[slotMsg].payload == nil {
		f.slots[slotMsg].payload = m
	}
	f.slots[p.as] = value{payload: m}
	f.scene.origin = m
	return p.run
}

func failing(fault *message.Fault) op {
	return func(f *frame) flow { return f.fail(fault) }
}
