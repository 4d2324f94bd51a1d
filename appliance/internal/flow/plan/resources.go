package plan

import (
	"bytes"
	"math"
	"slices"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/eval"
	"github.com/sluice/sluice/appliance/internal/memory"
	"github.com/sluice/sluice/appliance/internal/message"
)

// Resources is how an instance keeps within the appliance's memory.
type Resources interface {
	// Reserve says how many bytes the instance needs in all, beside its guests. After
	// a fault that waits, the instance's context has ended. Lanes may call it side by side.
	Reserve(need int64) *message.Fault
	// Stages reports whether Stage may be called.
	Stages() bool
	// Stage takes sends and failed parts off the instance's hands, and keeps nothing of
	// its arguments. They come before those of the Outcome, and like those count only if it
	// has no fault. With independent, the parts that made them need not succeed together.
	Stage(sends []message.Send, failed []FailedPart, independent bool) *message.Fault
	// Yield lets more urgent instances compute.
	Yield()
}

// What the appliance holds for each of these until the instance is complete, beside its bytes.
const (
	sendCost    = 1 << 10
	changeCost  = 600
	journalCost = 1 << 10
	pieceCost   = 72
	itemCost    = 64
)

const (
	// stageSize is how much an instance's sends may cost before they are staged.
	stageSize = 2 << 20
	// leastCredit is what an instance may allocate between two counts of its memory.
	leastCredit = 64 << 10
)

// usage is a frame's account of its memory. It adds up what it allocates, and when its credit
// is spent it counts what it can still reach. So a loop is not charged for its garbage, and a
// small message is never counted.
type usage struct {
	spent, credit int64
	// selected counts the items that splits are going through.
	selected int64
	// counted is the size of the changes and keys after the last round, and compacted
	// that of the changes when they were last compacted.
	counted, compacted int64
	// overgrown says that it was refused memory because of what earlier parts have left.
	overgrown bool
}

// reserve makes sure that so many more bytes may be allocated.
func (f *frame) reserve(size int64) *message.Fault {
	f.spent += size
	if f.spent < f.credit {
		return nil
	}
	return f.recount(size)
}

// reserveScratch is reserve for an expression.
func (f *frame) reserveScratch(size int64) error {
	if fault := f.reserve(size); fault != nil {
		return fault
	}
	return nil
}

// grew is reserve for bytes that the frame already holds.
func (f *frame) grew(size int64) *message.Fault {
	f.spent += size
	if f.spent < f.credit {
		return nil
	}
	return f.recount(0)
}

func (f *frame) recount(more int64) *message.Fault {
	if f.in.Resources == nil {
		f.credit = math.MaxInt64
		return nil
	}
	lasting := f.lastingSize()
	need := lasting + f.workingSize() + more
	if fault := f.in.Resources.Reserve(need); fault != nil {
		f.overgrown = lasting > need/2
		return fault
	}
	f.spent = 0
	f.credit = max(leastCredit, need/32)
	return nil
}

// firstCredit is what an instance may allocate before it is first counted.
func (in *Input) firstCredit() int64 { return memory.Unclaimed - int64(len(in.Body)) }

// lastingSize is what the instance holds until its end.
func (f *frame) lastingSize() (size int64) {
	for g := f; g != nil; g = g.parent {
		size += g.outgoing + g.changed + int64(len(g.seen))*changeCost
	}
	if f.journal != nil {
		size += f.journal.size.Load()
	}
	return size + f.heldBack
}

// workingSize is what the variables hold. The frames around a lane do not change while it runs.
func (f *frame) workingSize() int64 {
	c := census{size: int64(len(f.in.Body)) + f.large.loadedSize(), input: f.in.Body}
	for g := f; g != nil; g = g.parent {
		for _, values := range [][]value{g.stack, g.slots} {
			for i := range values {
				c.addPayload(values[i].payload)
				c.addItems(values[i].items)
			}
		}
		for _, m := range g.messages {
			c.addPayload(m)
		}
		c.addPayload(g.scene.origin)
		c.size += g.selected*itemCost + g.machine.Size()
	}
	return c.size
}

// census sums the sizes of messages, each once.
type census struct {
	size     int64
	input    []byte
	payloads map[*payload]bool
	trees    map[*doc.Doc]bool
}

func (c *census) addPayload(m *payload) {
	if m == nil || c.payloads[m] {
		return
	}
	if c.payloads == nil {
		c.payloads = map[*payload]bool{}
	}
	c.payloads[m] = true
	if len(m.raw) > 0 && (len(c.input) == 0 || &m.raw[0] != &c.input[0]) {
		c.size += int64(len(m.raw))
	}
	c.addTree(m.built.Load())
	c.addPayload(m.deferredInput)
	if m.form == asDraft {
		c.size += m.draft.size()
		c.addTree(m.draft.pieces[0].src)
	}
}

func (c *census) addItems(items []eval.Item) {
	if len(items) > 0 {
		c.size += int64(len(items))*itemCost + int64(len(items[0].Atom.Text))
		c.addTree(items[0].Doc)
	}
}

func (c *census) addTree(tree *doc.Doc) {
	if tree == nil || c.trees[tree] {
		return
	}
	if c.trees == nil {
		c.trees = map[*doc.Doc]bool{}
	}
	c.trees[tree] = true
	c.size += int64(cap(tree.Bytes)+tree.Size()) - int64(len(tree.Bytes))
}

func (d *draft) size() int64 { return int64(cap(d.pieces)+cap(d.undo))*pieceCost + int64(cap(d.text)) }

// reserveTree reserves the memory in which a message is parsed. If a whole tree cannot fit and
// only some of it is built, it lowers the options' limit on nodes to what can. The refusal then
// holds if the tree passes that.
func (f *frame) reserveTree(data []byte, o *doc.Options) (refusal *message.Fault, mayParse bool) {
	refusal = f.reserve(treeSize(data, o))
	if refusal == nil || refusal.Waits() || o.Shape == nil || o.Shape.IsWhole() {
		return refusal, refusal == nil
	}
	for o.Limits.Nodes = len(data) / 8; o.Limits.Nodes >= leastCredit/8; o.Limits.Nodes /= 2 {
		if fault := f.reserve(treeSize(data, o)); fault == nil {
			return refusal, true
		} else if fault.Waits() {
			return fault, false
		}
	}
	return refusal, false
}

// treeSize estimates the tree of a message. Counting its nodes pays only for a large one.
func treeSize(data []byte, o *doc.Options) int64 {
	if len(data) <= leastCredit {
		return int64(len(data)) * usualFactor
	}
	return doc.TreeSize(data, o)
}

var usualFactor = int64(doc.Detect.MemoryFactor())

// addSend adds a send to the outcome.
func (f *frame) addSend(send *message.Send) *message.Fault {
	f.sends = append(f.sends, *send)
	size := sendCost + int64(len(send.Then)+len(send.Sender))
	if len(send.Body) > 0 && (len(f.in.Body) == 0 || &send.Body[0] != &f.in.Body[0]) {
		size += int64(len(send.Body))
	}
	f.outgoing += size
	return f.grew(size)
}

func (f *frame) addFailed(part FailedPart) {
	f.failed = append(f.failed, part)
	size := sendCost + int64(len(part.Body)+len(part.Resume))
	f.outgoing += size
	f.spent += size
}

// betweenRounds follows each part of a split and each round of a loop. It stages what has
// piled up, unless a step around it could still take that back.
func (f *frame) betweenRounds(independent bool) *message.Fault {
	stages := f.outgoing >= stageSize && f.in.Resources != nil && f.in.Resources.Stages()
	compacts := f.changed >= 2*f.compacted+stageSize
	if (stages || compacts) && f.isOutermost() {
		if compacts {
			f.compactChanges()
		}
		if stages {
			if fault := f.stage(independent); fault != nil {
				return fault
			}
		}
	}
	grown := f.changed + int64(len(f.seen))*changeCost
	news := max(0, grown-f.counted)
	f.counted = grown
	return f.grew(news)
}

// isOutermost reports whether only the failure of the whole instance can undo what has been done so far.
func (f *frame) isOutermost() bool {
	around := f.trail[:len(f.trail)-1]
	return f.parent == nil && !f.scene.alert &&
		!slices.ContainsFunc(around, func(l level) bool { return l.kind != inRound && l.kind != inCall })
}

func (f *frame) stage(independent bool) *message.Fault {
	if fault := f.in.Resources.Stage(f.sends, f.failed, independent); fault != nil {
		return fault
	}
	for _, at := range f.undoSends {
		f.stagedUndo = append(f.stagedUndo, f.sends[at])
		f.heldBack += sendCost + int64(len(f.sends[at].Body))
	}
	for _, part := range f.failed {
		if f.journal != nil && part.carries != (digest{}) {
			f.stagedParts = append(f.stagedParts, part.carries)
		}
	}
	clear(f.sends)
	clear(f.failed)
	f.sends = f.sends[:0]
	f.failed = f.failed[:0]
	f.undoSends = f.undoSends[:0]
	f.outgoing = 0
	f.parkedSize = 0
	f.used = min(f.used, 2*largeSize)
	return nil
}

// unstageUndo brings back the sends of compensations, which outlast the failure of their instance.
func (f *frame) unstageUndo() {
	count := len(f.stagedUndo)
	if count > 0 {
		indexes := make([]int, count, count+len(f.undoSends))
		for i := range indexes {
			indexes[i] = i
		}
		for _, at := range f.undoSends {
			indexes = append(indexes, count+at)
		}
		f.sends = slices.Concat(f.stagedUndo, f.sends)
		f.undoSends = indexes
	}
	f.stagedUndo = nil
	f.stagedParts = nil
}

// compactChanges forgets the changes that later ones have undone, such as the pieces of a finished batch.
func (f *frame) compactChanges() {
	final := f.finalChanges()
	f.changes = nil
	f.latest = nil
	f.earlier = nil
	f.changed = 0
	for _, c := range final {
		if c.Value == nil {
			if stored, err := f.host.Load(c.Key); stored == nil && err == nil {
				continue
			}
		}
		c.Value = bytes.Clone(c.Value) // or it would keep a whole block of the frame's memory
		f.change(c)
	}
	f.compacted = f.changed
}
