package emit

import (
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/ir"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/asm"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/sheet"
)

// stream makes a loop that runs the code from body for each item. It asks body
// once, with a value that may be repeated.
type stream func(body func(value) *asm.Code) *asm.Code

// stream compiles an expression to a loop. Unless ordered is set, the items may
// come in any order and more than once.
func (g gen) stream(e ir.Expr, ordered bool) stream {
	if s := g.loop(e, ordered); s != nil {
		return s
	}
	return func(body func(value) *asm.Code) *asm.Code { return g.over(g.value(e))(body) }
}

// loop is stream for the expressions that need not build their value; it gives
// nil for the rest.
func (g gen) loop(e ir.Expr, ordered bool) stream {
	if ordered && !flowsInOrder(e) {
		return nil
	}
	switch e := e.(type) {
	case *ir.Step:
		return g.step(e)
	case *ir.Path:
		return g.path(e, ordered)
	case *ir.Filter:
		if !indexes(e) {
			return g.filter(g.stream(e.Base, ordered || ir.Counts(e.Predicate)), typeOf(e.Base), e.Predicate)
		}
	case *ir.Set:
		return g.siblingUnion(e)
	case *ir.For:
		return func(body func(value) *asm.Code) *asm.Code {
			return g.stream(e.In, true)(func(v value) *asm.Code { return asm.Seq(g.bind(e.Var, v), g.stream(e.Body, ordered)(body)) })
		}
	case *ir.Range:
		return g.integers(e)
	case *ir.Convert:
		switch e.To {
		case ir.ToAtoms:
			return g.stream(e.Arg, ordered).mapped(g.atomOf)
		case ir.ToNodes:
			return g.stream(e.Arg, ordered).mapped(g.asNode)
		default:
		}
	case *sheet.At:
		if inner := g.loop(e.Body, ordered); inner != nil {
			return func(body func(value) *asm.Code) *asm.Code { return asm.Seq(g.noteLine(e.Pos), inner(body)) }
		}
	}
	return nil
}

// flowsInOrder is false for what must be gathered to be put in order.
func flowsInOrder(e ir.Expr) bool {
	switch e := e.(type) {
	case *ir.Step:
		return e.Axis < ir.Parent || atMostOne(e.Type)
	case *ir.Path:
		return !e.Sort || e.Type.Kinds == 0
	}
	return true
}

func (s stream) mapped(f func(value) value) stream {
	return func(body func(value) *asm.Code) *asm.Code {
		return s(func(v value) *asm.Code { return keep(f(v), body) })
	}
}

// over loops over the items of a value.
func (g gen) over(v value) stream {
	return func(body func(value) *asm.Code) *asm.Code {
		return g.overNumbered(v, func(each value, _, _ *asm.Code) *asm.Code { return body(each) })
	}
}

// overNumbered is over with each item's position and the number of items.
func (g gen) overNumbered(v value, body func(item value, position, last *asm.Code) *asm.Code) *asm.Code {
	one := oneOf(v.typ)
	unboxed := func(c, position, last *asm.Code) *asm.Code {
		return keep(g.settle(item(c), one), func(each value) *asm.Code { return body(each, position, last) })
	}
	return keep(v, func(v value) *asm.Code {
		switch {
		case v.form == seqForm:
			i := newLocal(asm.I32)
			n := newLocal(asm.I32)
			return asm.Seq(i.Set(asm.Int(0)), n.Set(g.call("Seq.Len", v.code)), asm.While(asm.Lt.Of(i.Get(), n.Get()),
				asm.Let(g.call("Seq.At", v.code, i.Get()), func(c *asm.Code) *asm.Code {
					return asm.Seq(i.Add(1), unboxed(c, i.Get(), n.Get()))
				})))
		case v.typ.Card == ir.One:
			return body(v, asm.Int(1), asm.Int(1))
		}
		return asm.When(v.code, unboxed(v.code, asm.Int(1), asm.Int(1)))
	})
}

// focused loops over the items of a stream, of type t, with each as the focus.
// It counts them only as far as uses asks.
func (g gen) focused(s stream, t ir.Type, uses ir.Uses, body func(gen) *asm.Code) *asm.Code {
	switch {
	case atMostOne(t):
		return s(func(v value) *asm.Code { return body(g.focusOn(v, asm.Int(1), asm.Int(1))) })
	case uses&ir.UsesLast != 0:
		return g.focusedOn(value{g.list(s), seqForm, t}, body)
	case uses&ir.UsesPosition != 0:
		i := newLocal(asm.I32)
		return asm.Seq(i.Set(asm.Int(0)), s(func(v value) *asm.Code { return asm.Seq(i.Add(1), body(g.focusOn(v, i.Get(), asm.Int(0)))) }))
	}
	return s(func(v value) *asm.Code { return body(g.focusOn(v, asm.Int(0), asm.Int(0))) })
}

func (g gen) focusedOn(all value, body func(gen) *asm.Code) *asm.Code {
	return g.overNumbered(all, func(v value, position, last *asm.Code) *asm.Code { return body(g.focusOn(v, position, last)) })
}

// forEach is focused for an expression, in order.
func (g gen) forEach(e ir.Expr, uses ir.Uses, body func(gen) *asm.Code) *asm.Code {
	if s := g.loop(e, true); s != nil {
		return g.focused(s, typeOf(e), uses, body)
	}
	return g.focusedOn(g.value(e), body)
}

func (g gen) path(e *ir.Path, ordered bool) stream {
	if s := g.attributesBelow(e); s != nil {
		return s
	}
	uses := e.Right.Facts().Uses
	return func(body func(value) *asm.Code) *asm.Code {
		right := func(inner gen) *asm.Code { return inner.stream(e.Right, ordered)(body) }
		// Duplicates on the left would multiply with each step, so only a step's go by.
		if _, isStep := e.Left.(*ir.Step); isStep && !ordered && uses&(ir.UsesPosition|ir.UsesLast) == 0 {
			return g.focused(g.stream(e.Left, false), typeOf(e.Left), uses, right)
		}
		return g.forEach(e.Left, uses, right)
	}
}

func (g gen) integers(e *ir.Range) stream {
	return func(body func(value) *asm.Code) *asm.Code {
		bits := func(v value) *asm.Code { return g.as(v, intForm) }
		return g.stream(e.From, true)(func(from value) *asm.Code {
			return g.stream(e.To, true)(func(to value) *asm.Code {
				i := newLocal(asm.I64)
				return asm.Seq(i.Set(bits(from)), asm.When(asm.Le64.Of(i.Get(), bits(to)), asm.Loop(func(again *asm.Label) *asm.Code {
					return asm.Seq(body(integer(i.Get())), asm.When(asm.Lt64.Of(i.Get(), bits(to)), i.Add(1), again.Br()))
				})))
			})
		})
	}
}

// list gathers a stream into a guest.Seq.
func (g gen) list(s stream) *asm.Code {
	all := newLocal(asm.I64)
	return asm.Seq(all.Set(asm.Const(asm.I64, 0)), s(func(v value) *asm.Code {
		return all.Set(g.call("Seq.Push", all.Get(), g.as(v, itemForm)))
	}), all.Get())
}

// some reports whether any item passes a test.
func some(s stream, test func(value) *asm.Code) *asm.Code {
	return asm.Block(func(end *asm.Label) *asm.Code {
		return asm.Seq(s(func(v value) *asm.Code { return asm.When(test(v), end.Br(asm.Bool(true))) }), asm.Bool(false))
	})
}

// gather computes the value of an expression that loop knows.
func (g gen) gather(e ir.Expr) value {
	switch t := typeOf(e); e := e.(type) {
	case *ir.Filter:
		if indexes(e) {
			return g.index(e)
		}
	case *ir.Step:
		if !flowsInOrder(e) {
			return items(g.call("Seq.Reverse", g.list(g.step(e))))
		}
	case *ir.Path:
		if constructs(e) {
			return items(g.capture("Capture.Items", g.push(e)))
		}
		if !flowsInOrder(e) {
			return items(g.call("Seq.Sorted", g.list(g.path(e, !t.OnlyNodes()))))
		}
	}
	if t := typeOf(e); atMostOne(t) {
		f := formOf(t)
		return value{g.firstOf(g.loop(e, true), f), f, t}
	}
	return items(g.list(g.loop(e, true)))
}

func (g gen) firstOf(s stream, f form) *asm.Code {
	return asm.Block(func(end *asm.Label) *asm.Code {
		return asm.Seq(s(func(v value) *asm.Code { return end.Br(g.as(v, f)) }), asm.Const(f.wasm(), 0))
	})
}

// head compiles an expression to its first item, or none.
func (g gen) head(e ir.Expr) value {
	t := typeOf(e)
	if atMostOne(t) {
		return g.value(e)
	}
	t.Card = ir.Optional
	if s := g.loop(e, true); s != nil {
		return value{g.firstOf(s, itemForm), itemForm, t}
	}
	if flowsInOrder(e) || !t.OnlyNodes() {
		return g.first(g.value(e))
	}
	// The first node has the least address. One less than none is the greatest.
	least := newLocal(asm.I32)
	return value{asm.Seq(least.Set(asm.Int(0)), g.stream(e, false)(func(v value) *asm.Code {
		return asm.When(asm.Le.Of(v.code, plus(least.Get(), -1)), least.Set(v.code))
	}), least.Get()), itemForm, t}
}
