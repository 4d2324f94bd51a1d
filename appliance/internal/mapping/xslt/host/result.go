package host

import (
	"slices"
	"strconv"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/sheet"
)

// result makes a well-formed tree of what a stylesheet constructs: it declares
// the namespaces that names need, and keeps the last of equal attributes.
type result struct {
	*run
	sink     doc.Sink
	open     []frame
	bindings []sheet.Binding
	// pinned is the guest's Pin. An address above it may come to mean another element.
	pinned uint32

	// pending is the element whose start has not gone to the sink, since more
	// attributes may come.
	pending    *name
	attributes []attribute
	values     []byte
	afterAtom  bool
}

// frame is an open element, or a root, which leaves no trace in the sink.
type frame struct {
	isElement bool
	// bindings counts those made outside it.
	bindings int
	// scope and source spare declaring again what is in scope for sure: one of the
	// manifest's scopes, and that of an element in guest memory.
	scope  int
	source uint32
}

type attribute struct {
	name     *name
	from, to int
}

func (t *result) reset(r *run, sink doc.Sink) {
	*t = result{
		run:        r,
		sink:       sink,
		open:       append(t.open[:0], frame{}),
		bindings:   t.bindings[:0],
		attributes: t.attributes[:0],
		values:     t.values[:0],
	}
}

func (t *result) top() *frame { return &t.open[len(t.open)-1] }

// bound returns the namespace of a prefix, and where it was bound, or -1.
func (t *result) bound(prefix string) (string, int) {
	for i := len(t.bindings) - 1; i >= 0; i-- {
		if t.bindings[i].Prefix == prefix {
			return t.bindings[i].URI, i
		}
	}
	if prefix == "xml" {
		return doc.XMLNamespace, -1
	}
	return "", -1
}

// declare binds a prefix on the pending element, unless that has bound it otherwise.
func (t *result) declare(prefix, uri string) bool {
	t.in.Charge(len(t.bindings))
	current, at := t.bound(prefix)
	if current == uri {
		return true
	}
	if at >= t.top().bindings {
		return false
	}
	t.bindings = append(t.bindings, sheet.Binding{Prefix: prefix, URI: uri})
	t.top().scope, t.top().source = 0, 0
	return true
}

// content prepares for a child of what is open.
func (t *result) content() {
	t.afterAtom = false
	if t.pending != nil {
		t.writeStart()
	}
}

func (t *result) start(n *name) {
	t.content()
	outer := t.top().scope
	t.open = append(t.open, frame{isElement: true, bindings: len(t.bindings), scope: outer})
	t.pending = n
	if n.scope != outer && n.scope != 0 {
		for _, b := range t.Scopes[n.scope] {
			t.declare(b.Prefix, b.URI)
		}
		t.top().scope = n.scope
	}
}

// leaf writes an element that has only text.
func (t *result) leaf(n *name, text []byte) {
	t.content()
	if uri, _ := t.bound(n.Prefix); uri != n.URI || n.scope != 0 && n.scope != t.top().scope {
		t.start(n)
		t.text(text, false)
		t.end()
		return
	}
	if t.sink == &t.serializer {
		t.serializer.Field(&n.Name, text)
		return
	}
	t.sink.Start(&n.Name)
	if len(text) > 0 {
		t.sink.Text(text)
	}
	t.sink.End()
}

func (t *result) document() {
	t.afterAtom = false
	f := *t.top()
	f.isElement = false
	f.bindings = len(t.bindings)
	t.open = append(t.open, f)
}

func (t *result) end() {
	t.afterAtom = false
	f := t.top()
	if f.isElement {
		t.content()
		t.sink.End()
		t.bindings = t.bindings[:f.bindings]
	}
	t.open = t.open[:len(t.open)-1]
}

func (t *result) text(text []byte, raw bool) {
	t.afterAtom = false
	switch {
	case len(text) == 0:
	case !raw:
		t.content()
		t.sink.Text(text)
	case t.sink == &t.scratch:
		t.content()
		t.sink.Instruction(rawTarget, text)
	default:
		t.content()
		t.sink.Raw(text)
	}
}

// carries reports whether an attribute or namespace can be added now. XSLT 1.0
// recovers by leaving it out.
func (t *result) carries(what string, n *name) bool {
	t.afterAtom = false
	if t.pending != nil && t.top().isElement {
		return true
	}
	if !t.Version1 {
		t.fail("XTDE0410", "the %s %q has no element to go on, or comes after the element's content", what, n.Qualified)
	}
	return false
}

func (t *result) attribute(n *name, value []byte) {
	if !t.carries("attribute", n) {
		return
	}
	a := attribute{n, len(t.values), len(t.values) + len(value)}
	t.values = append(t.values, value...)
	t.in.Charge(8 * len(t.attributes))
	t.checkHeld(len(t.values))
	for i, other := range t.attributes {
		if other.name.Local == n.Local && other.name.URI == n.URI {
			t.attributes[i] = a
			return
		}
	}
	t.attributes = append(t.attributes, a)
}

func (t *result) namespace(prefix *name, uri string) {
	switch {
	case !t.carries("namespace", prefix):
	case uri == "" || (prefix.Local == "xml") != (uri == doc.XMLNamespace):
		t.fail("XTDE0930", "the prefix %q cannot be bound to %q", prefix.Local, uri)
	case !t.declare(prefix.Local, uri) && !t.Version1:
		t.fail("XTDE0430", "the prefix %q is bound to two namespaces on one element", prefix.Local)
	}
}

// renamed gives a name a prefix that is bound to its namespace, or is free.
func (t *result) renamed(n *name) *name {
	for _, b := range slices.Backward(t.bindings) {
		if uri, _ := t.bound(b.Prefix); b.Prefix != "" && uri == n.URI {
			return t.intern(doc.NewName(n.URI, b.Prefix, n.Local))
		}
	}
	for i := 0; ; i++ {
		prefix := "ns" + strconv.Itoa(i)
		if n.Prefix != "" {
			prefix = n.Prefix + "_" + strconv.Itoa(i)
		}
		if _, at := t.bound(prefix); at < 0 {
			t.declare(prefix, n.URI)
			return t.intern(doc.NewName(n.URI, prefix, n.Local))
		}
	}
}

func (t *result) writeStart() {
	n := t.pending
	t.pending = nil
	if uri, at := t.bound(n.Prefix); uri != n.URI && !t.declare(n.Prefix, n.URI) {
		if n.URI == "" {
			t.bindings[at].URI = ""
			t.top().scope, t.top().source = 0, 0
		} else {
			n = t.renamed(n)
		}
	}
	for i := range t.attributes {
		if a := t.attributes[i].name; a.URI != "" && !t.prefixServes(a, n, t.attributes[:i]) {
			t.attributes[i].name = t.renamed(a)
		}
	}
	t.sink.Start(&n.Name)
	own := len(t.open) - 1
	for !t.open[own].isElement {
		own--
	}
	for _, b := range t.bindings[t.open[own].bindings:] {
		t.sink.Namespace(b.Prefix, b.URI)
	}
	for _, a := range t.attributes {
		t.sink.Attribute(&a.name.Name, t.values[a.from:a.to])
	}
	t.attributes = t.attributes[:0]
	t.values = t.values[:0]
}

// prefixServes binds the prefix of an attribute, unless the element or an earlier
// attribute needs it otherwise.
func (t *result) prefixServes(a, element *name, earlier []attribute) bool {
	if uri, _ := t.bound(a.Prefix); a.Prefix == "" || uri == a.URI {
		return a.Prefix != ""
	}
	taken := a.Prefix == element.Prefix || slices.ContainsFunc(earlier, func(e attribute) bool { return e.name.Prefix == a.Prefix })
	return !taken && t.declare(a.Prefix, a.URI)
}
