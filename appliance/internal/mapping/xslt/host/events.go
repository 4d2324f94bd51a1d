package host

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/atom"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/guest"
)

// event is one of the guest's events.
type event struct {
	op     uint8
	inline bool
	arg    uint32
	value  span
}

// event reads the event at a, and returns the address of the next.
func (m memory) event(a uint32) (event, uint32) {
	bytes := m[a : int(a)+guest.EventSize]
	head := binary.LittleEndian.Uint64(bytes)
	e := event{op: uint8(head), inline: head&guest.Inline != 0, arg: uint32(head >> 32)}
	e.value = span(binary.LittleEndian.Uint64(bytes[guest.EventValue:]))
	a += guest.EventSize
	if e.inline {
		size := len(m.bytes(spanOf(a, int(e.value.len()))))
		e.value = spanOf(a, size)
		a = (a + uint32(size) + 7) &^ 7
	}
	return e, a
}

// flush writes events to the run's output.
func (r *run) flush(from, to uint32) {
	r.in.Charge(int(to - from))
	r.output.pinned = uint32(r.in.Get(r.pin))
	for a := from; a < to; {
		var e event
		e, a = r.mem.event(a)
		if e.op == guest.OpShallow && r.output.copyField(e, a, to) {
			a += 2 * guest.EventSize
			continue
		}
		r.output.take(e)
	}
	r.output.checkSize()
}

// copyField writes a copied element as a leaf, if the events at next are a short text and its
// end, and it brings no namespace. Most elements that pass through an identity rule are such.
func (t *result) copyField(start event, next, to uint32) bool {
	m := t.mem
	if to < next+2*guest.EventSize || m.u32(next) != guest.OpText || m.u32(next+guest.EventSize) != guest.OpEnd {
		return false
	}
	text := m.span(next + guest.EventValue)
	n := start.arg
	declares := start.value != 0 && (m.first(n) != n+guest.NodeSize || m.parent(n) != t.top().source)
	if declares || text.len() > longText {
		return false
	}
	t.leaf(t.nameOf(n), m.bytes(text))
	return true
}

// checkSize fails the run if the result has passed its limit.
func (t *result) checkSize() {
	switch t.sink {
	case &t.serializer:
		t.check(t.serializer.Err())
	case &t.scratch:
		t.checkHeld(t.scratch.Size())
	default:
		if limits := t.in.Limits(); int64(t.builder.Size()) > limits.Output {
			t.check(limits.OutputError())
		}
	}
}

// longText is the length from which a text is charged for, and checked against the limit, by itself.
const longText = 1 << 10

func (t *result) take(e event) {
	if e.op < guest.OpDocument && e.value.len() > longText {
		t.in.Charge(int(e.value.len()))
		t.checkSize()
	}
	switch m := t.mem; e.op {
	case guest.OpText, guest.OpRaw:
		t.text(m.bytes(e.value), e.op == guest.OpRaw)
	case guest.OpStart:
		t.start(t.list[e.arg])
	case guest.OpLeaf:
		t.leaf(t.list[e.arg], m.bytes(e.value))
	case guest.OpEnd:
		t.end()
	case guest.OpDocument:
		t.document()
	case guest.OpShallow:
		t.startCopy(e.arg, e.value != 0)
	case guest.OpCopy, guest.OpNode:
		t.copy(e.arg, e.value != 0)
	case guest.OpAtom:
		t.atom(t.unboxed(atom.Type(e.arg), e.value))
	default:
		t.node(leafKinds[e.op], t.list[e.arg], m.bytes(e.value))
	}
}

var leafKinds = [...]doc.Kind{
	guest.OpAttribute: doc.Attribute, guest.OpNamespace: doc.Namespace, guest.OpComment: doc.Comment, guest.OpInstruction: doc.Instruction,
}

func (t *result) atom(v atom.Value) {
	t.staged = t.staged[:0]
	if t.afterAtom {
		t.staged = append(t.staged, ' ')
	}
	if t.Version1 {
		t.staged = append(t.staged, v.String1()...)
	} else {
		t.staged = append(t.staged, v.String()...)
	}
	t.text(t.staged, false)
	t.afterAtom = true
	t.texts = t.texts[:0]
	t.checkSize()
}

// node adds a node that has a name and a value and no more.
func (t *result) node(kind doc.Kind, n *name, value []byte) {
	switch kind {
	case doc.Attribute:
		t.attribute(n, value)
	case doc.Namespace:
		t.namespace(n, string(value))
	case doc.Comment:
		t.content()
		t.sink.Comment(value)
	default:
		t.content()
		t.sink.Instruction(n.Local, []byte(strings.TrimLeft(borrow(value), " \t\r\n")))
	}
}

// startCopy opens an element like one in guest memory.
func (t *result) startCopy(n uint32, namespaces bool) {
	m := t.mem
	inScope := t.top().source
	t.start(t.nameOf(n))
	if !namespaces {
		return
	}
	var hidden []string // by a nearer declaration
	for e := n; e != 0 && e != inScope; e = m.parent(e) {
		t.in.Charge(8)
		for c := e + guest.NodeSize; c < m.first(e) && m.kind(c) == doc.Namespace; c += guest.NodeSize {
			prefix := t.nameOf(c).Local
			uri := m.text(c)
			if current, _ := t.bound(prefix); current != string(uri) && len(uri) > 0 && !slices.Contains(hidden, prefix) {
				t.declare(prefix, string(uri))
			}
			hidden = append(hidden, prefix)
		}
	}
	if n < t.pinned {
		t.top().source = n
	}
}

// copy adds a node of guest memory with all below it.
func (t *result) copy(top uint32, namespaces bool) {
	m := t.mem
	depth := len(t.open)
	var few [16]uint32
	ends := few[:0]
	for n, end := top, m.end(top); n < end; n += guest.NodeSize {
		for ; len(ends) > 0 && ends[len(ends)-1] <= n; ends = ends[:len(ends)-1] {
			t.end()
		}
		switch kind := m.kind(n); kind {
		case doc.Root:
			t.document()
			ends = append(ends, m.end(n))
		case doc.Element:
			t.startCopy(n, namespaces)
			t.top().source, ends = n, append(ends, m.end(n))
		case doc.Text:
			t.in.Charge(len(m.text(n)))
			t.text(m.text(n), m.u32(n)&guest.KeyRaw != 0)
		default:
			t.in.Charge(len(m.text(n)))
			if kind != doc.Namespace || n == top {
				t.node(kind, t.nameOf(n), m.text(n))
			} else if namespaces && len(m.text(n)) == 0 && m.parent(n) != top && t.nameOf(n).Local == "" {
				t.declare("", "") // within a copy, xmlns="" stays where it is
			}
		}
		t.checkSize()
	}
	for len(t.open) > depth {
		t.end()
	}
}

// build makes a sequence of events.
func (r *run) build(from, to uint32) span {
	r.in.Charge(int(to - from))
	r.scratch.Discard()
	t := &r.temporary
	t.reset(r, &r.scratch)
	t.pinned = uint32(r.in.Get(r.pin))
	var items []uint32
	top := doc.ID(0)
	for a := from; a < to; {
		var e event
		e, a = r.mem.event(a)
		if len(t.open) == 1 {
			if item := r.loneItem(e); item != 0 {
				items = append(items, item)
				continue
			}
			top = 1
			if e.op == guest.OpDocument || e.op == guest.OpCopy && r.mem.kind(e.arg) == doc.Root {
				top = 0
			}
		}
		t.take(e)
		if len(t.open) == 1 {
			items = append(items, r.putTemporary(r.scratch.Finish(), top))
		}
	}
	return r.putItems(items...)
}

// loneItem makes the item of an event that opens no tree, and gives 0 for one that does.
func (r *run) loneItem(e event) uint32 {
	if e.inline {
		a := r.alloc(int64(e.value.len()))
		e.value = spanOf(a, copy(r.mem[a:], r.mem.bytes(e.value)))
	}
	switch m := r.mem; e.op {
	case guest.OpNode:
		return e.arg
	case guest.OpAtom:
		return r.putBox(atom.Type(e.arg), e.value)
	case guest.OpText, guest.OpRaw:
		return r.putLeaf(doc.Text, r.intern(doc.Name{}), e.value)
	case guest.OpAttribute, guest.OpNamespace, guest.OpComment, guest.OpInstruction:
		return r.putLeaf(leafKinds[e.op], r.list[e.arg], e.value)
	case guest.OpCopy:
		if kind := m.kind(e.arg); kind == doc.Text {
			return r.putLeaf(kind, r.intern(doc.Name{}), m.span(e.arg+guest.NodeText))
		} else if kind > doc.Element {
			return r.putLeaf(kind, r.nameOf(e.arg), m.span(e.arg+guest.NodeText))
		}
	}
	return 0
}
