package site

import (
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// Type says how a YAML value becomes a T, and describes that for the reference
// pages and the JSON Schema. Build types inside functions, not in package
// variables, so that a command pays only for those that it reads.
type Type[T any] struct {
	shape  *shape
	decode func(*Decoder, *Node) T
}

// Spec is a Type of any T.
type Spec interface {
	// Read is Decode for a caller that only passes the value on.
	Read(d *Decoder, n *Node) any
	describe() *shape
}

// Decode reads n and reports its faults to d. After a fault the result is
// incomplete but safe to look at. A nil n, as from a failed Parse, gives zero.
func (t Type[T]) Decode(d *Decoder, n *Node) T {
	if n == nil {
		var zero T
		return zero
	}
	return t.decode(d, n)
}

// Read implements Spec.
func (t Type[T]) Read(d *Decoder, n *Node) any { return t.Decode(d, n) }

func (t Type[T]) describe() *shape { return t.shape }

// Defaults is the value of an object whose keys are all left out.
func (t Type[T]) Defaults() T { return t.decode(new(Decoder), new(Node)) }

// Called sets what the reference pages and messages call a value of this type,
// such as "an XPath expression".
func (t Type[T]) Called(label string) Type[T] {
	s := *t.shape
	s.label = label
	t.shape = &s
	return t
}

// Check adds a rule, which runs once the value has been read without a fault.
func (t Type[T]) Check(check func(d *Decoder, n *Node, v *T)) Type[T] {
	return Type[T]{t.shape, func(d *Decoder, n *Node) T {
		before := d.Faults()
		v := t.decode(d, n)
		if d.Faults() == before {
			check(d, n, &v)
		}
		return v
	}}
}

// Convert reads a T and makes a U of it. After a fault in the T, convert still
// runs for a list, map or object, with what could be read.
func Convert[T, U any](t Type[T], convert func(d *Decoder, n *Node, v T) U) Type[U] {
	return Type[U]{t.shape, func(d *Decoder, n *Node) U {
		before := d.Faults()
		v := t.decode(d, n)
		if d.Faults() > before && t.shape.resolve().class == scalarShape {
			var zero U
			return zero
		}
		return convert(d, n, v)
	}}
}

// Raw takes any value as it is.
func Raw() Type[*Node] {
	return Type[*Node]{&shape{class: anyShape, label: "any value"}, func(_ *Decoder, n *Node) *Node { return n }}
}

// Custom decodes by hand a value that is documented as like.
func Custom[T any](like Spec, decode func(d *Decoder, n *Node) T) Type[T] {
	return Type[T]{like.describe(), decode}
}

// Located is a value and where it was written.
type Located[T any] struct {
	Value T
	Pos   diag.Pos
}

// At keeps the position of a value, for a fault that is found later.
func At[T any](t Type[T]) Type[Located[T]] {
	return Type[Located[T]]{t.shape, func(d *Decoder, n *Node) Located[T] { return Located[T]{t.decode(d, n), n.Pos} }}
}

// Ptr makes a key that is left out tell from one with the zero value.
func Ptr[T any](t Type[T]) Type[*T] {
	return Type[*T]{t.shape, func(d *Decoder, n *Node) *T { return new(t.decode(d, n)) }}
}

// Lazy builds a type when it is first needed, which lets it contain itself.
// The type that build returns must be an Object, or contain one on each cycle.
func Lazy[T any](build func() Type[T]) Type[T] {
	once := sync.OnceValue(build)
	return Type[T]{
		&shape{class: lazyShape, build: func() *shape { return once().shape }},
		func(d *Decoder, n *Node) T { return once().decode(d, n) },
	}
}

// List takes a list of t. A key with nothing after it is an empty list.
func List[T any](t Type[T]) Type[[]T] {
	return Type[[]T]{&shape{class: listShape, elem: t.shape}, func(d *Decoder, n *Node) []T {
		if n.Form != Sequence && !n.IsNull() {
			d.mismatch(n, "a list", `; start each item with "- "`)
			return nil
		}
		items := make([]T, len(n.Items))
		for i, item := range n.Items {
			items[i] = t.decode(d, item)
		}
		return items
	}}
}

// OneOrList takes one t, or a list of them.
func OneOrList[T any](t Type[T]) Type[[]T] {
	list := List(t)
	return Type[[]T]{&shape{class: oneOrListShape, elem: t.shape}, func(d *Decoder, n *Node) []T {
		if n.Form == Sequence {
			return list.decode(d, n)
		}
		return []T{t.decode(d, n)}
	}}
}

// Entry is one key of a Map and its value.
type Entry[T any] struct {
	Key   string
	Pos   diag.Pos // of the key
	Value T
}

// Map takes keys of the user's choosing, and keeps their order.
func Map[T any](t Type[T]) Type[[]Entry[T]] {
	return Type[[]Entry[T]]{&shape{class: mapShape, elem: t.shape}, func(d *Decoder, n *Node) []Entry[T] {
		if !d.isMapping(n) {
			return nil
		}
		entries := make([]Entry[T], len(n.Pairs))
		for i, p := range n.Pairs {
			restore := d.under(p.Key.Text, false)
			entries[i] = Entry[T]{p.Key.Text, p.Key.Pos, t.decode(d, p.Value)}
			restore()
		}
		return entries
	}}
}

func (d *Decoder) isMapping(n *Node) bool {
	if n.Form == Mapping || n.IsNull() {
		return true
	}
	advice := ""
	if n.Form == Scalar && !n.Quoted && strings.Contains(n.Text, ":") && !strings.Contains(n.Text, ":/") {
		advice = "; a space must follow a key's colon"
	}
	d.mismatch(n, Mapping.String(), advice)
	return false
}

// Either takes values of different forms, such as a short and a long way to
// write a step. The first type that takes the value's form reads it.
func Either[T any](types ...Type[T]) Type[T] {
	s := &shape{class: eitherShape}
	for _, t := range types {
		s.options = append(s.options, t.shape)
	}
	return Type[T]{s, func(d *Decoder, n *Node) T {
		i := slices.IndexFunc(s.options, func(o *shape) bool { return o.takes(n.Form) })
		return types[max(i, 0)].decode(d, n)
	}}
}
