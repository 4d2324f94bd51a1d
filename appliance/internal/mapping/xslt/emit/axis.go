package emit

import (
	"math/bits"
	"slices"

	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/ir"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/asm"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/guest"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/sheet"
)

var (
	// contentKinds are those of children, and carriedKinds those that lie between
	// an element and its children.
	contentKinds = ir.KindsOf(doc.Element, doc.Text, doc.Comment, doc.Instruction)
	carriedKinds = ir.KindsOf(doc.Attribute, doc.Namespace)
)

func (g gen) step(e *ir.Step) stream {
	return g.withPredicates(e, func(body func(value) *asm.Code) *asm.Code {
		return asm.Let(g.contextNode(), func(from *asm.Code) *asm.Code { return g.axis(e.Axis, e.Test, from, body) })
	})
}

// withPredicates keeps the nodes of a stream that pass the predicates of a step.
func (g gen) withPredicates(e *ir.Step, s stream) stream {
	t := e.Type
	t.Card = ir.Star
	for _, p := range e.Predicates {
		s = g.filter(s, t, p)
	}
	return s
}

// walk runs body for c = start, next(c) and so on, while c is below end.
func (g gen) walk(start, end *asm.Code, next func(c *asm.Code) *asm.Code, body func(c *asm.Code) *asm.Code) *asm.Code {
	c := newLocal(asm.I32)
	return asm.Let(end, func(end *asm.Code) *asm.Code {
		return asm.Seq(c.Set(start), asm.While(asm.Lt.Of(c.Get(), end), body(c.Get()), c.Set(next(c.Get()))))
	})
}

// siblings is walk from one sibling to the next. It reads the link first, since the test of that
// address against the end of memory then serves for the node's key too.
func (g gen) siblings(start, end *asm.Code, body func(c *asm.Code) *asm.Code) *asm.Code {
	next := newLocal(asm.I32)
	return g.walk(start, end, func(*asm.Code) *asm.Code { return next.Get() }, func(c *asm.Code) *asm.Code {
		return asm.Seq(next.Set(g.call("Node.End", c)), body(c))
	})
}

// chain runs body for start, and for each node that a link leads to from there.
func (g gen) chain(start *asm.Code, link string, body func(c *asm.Code) *asm.Code) *asm.Code {
	c := newLocal(asm.I32)
	return asm.Seq(c.Set(start), asm.While(c.Get(), body(c.Get()), c.Set(g.call(link, c.Get()))))
}

// backwards runs body for each node of a tree that lies before n.
func (g gen) backwards(n *asm.Code, body func(c *asm.Code) *asm.Code) *asm.Code {
	c := newLocal(asm.I32)
	return asm.Let(g.call("Node.Top", n), func(top *asm.Code) *asm.Code {
		return asm.Seq(c.Set(n), asm.While(asm.Gt.Of(c.Get(), top), c.Add(-guest.NodeSize), body(c.Get())))
	})
}

// below runs body for the nodes below n, attributes too. It may leave out those that fail the test.
func (g gen) below(n *asm.Code, test ir.NodeTest, body func(c *asm.Code) *asm.Code) *asm.Code {
	key, named := g.exactKey(test)
	if !named {
		return g.walk(nextNode(n), g.call("Node.End", n), nextNode, body)
	}
	place := newLocal(asm.I32)
	listed := g.call("Named.Node", place.Get())
	next := func(c *asm.Code) *asm.Code {
		return asm.If(place.Get(), asm.Seq(place.Set(g.call("Named.Next", place.Get())), listed), nextNode(c))
	}
	return asm.Seq(
		place.Set(g.call("Node.Named", n, g.source.Get(), asm.Int(key))),
		g.walk(asm.If(place.Get(), listed, nextNode(n)), g.call("Node.End", n), next, body),
	)
}

// attributesBelow makes one loop of a path such as //@id. It gives nil for any other.
func (g gen) attributesBelow(e *ir.Path) stream {
	left, isPath := e.Left.(*ir.Path)
	last, isStep := e.Right.(*ir.Step)
	if !isPath || !isStep || !atMostOne(typeOf(left.Left)) || last.Axis != ir.Attribute || slices.ContainsFunc(last.Predicates, ir.Counts) {
		return nil
	}
	all, isStep := left.Right.(*ir.Step)
	if !isStep || all.Axis != ir.DescendantOrSelf || all.Test != (ir.NodeTest{Kinds: ir.AnyKind}) || all.Predicates != nil {
		return nil
	}
	test := sheet.StepTest(last)
	return g.withPredicates(last, func(body func(value) *asm.Code) *asm.Code {
		return g.forEach(left.Left, ir.UsesItem, func(inner gen) *asm.Code {
			return asm.Let(inner.contextNode(), func(n *asm.Code) *asm.Code {
				return g.below(n, test, func(c *asm.Code) *asm.Code {
					return asm.When(g.test(test, c, ir.AnyKind), body(nodeOf(c, test.Kinds)))
				})
			})
		})
	})
}

func nextNode(c *asm.Code) *asm.Code { return plus(c, guest.NodeSize) }

// axis runs body for each node on an axis from n that passes a test, nearest first.
func (g gen) axis(axis ir.Axis, test ir.NodeTest, n *asm.Code, body func(value) *asm.Code) *asm.Code {
	// visit takes nodes of the kinds met, of which the axis has only some.
	visit := func(met, has ir.Kinds) func(*asm.Code) *asm.Code {
		return func(c *asm.Code) *asm.Code {
			t := test
			t.Kinds &= has
			return asm.When(g.test(t, c, met), body(nodeOf(c, t.Kinds)))
		}
	}
	children := visit(contentKinds, contentKinds)
	content := visit(ir.AnyKind, contentKinds)
	all := visit(ir.AnyKind, ir.AnyKind)
	first := g.call("Node.First", n)
	end := g.call("Node.End", n)
	parent := g.call("Node.Parent", n)
	switch axis {
	case ir.Child:
		return g.siblings(first, end, children)
	case ir.Attribute:
		return g.walk(nextNode(n), first, nextNode, visit(carriedKinds, ir.KindsOf(doc.Attribute)))
	case ir.Namespace:
		g.manifest.NamespaceNodes = true
		return g.walk(nextNode(n), first, nextNode, visit(carriedKinds, ir.KindsOf(doc.Namespace)))
	case ir.Self:
		return all(n)
	case ir.Descendant:
		return g.below(n, test, content)
	case ir.DescendantOrSelf:
		return g.walk(n, end, func(c *asm.Code) *asm.Code { return g.call("Node.First", c) }, all)
	case ir.FollowingSibling:
		return asm.Let(parent, func(p *asm.Code) *asm.Code {
			return asm.When(asm.Ge.Of(n, g.call("Node.First", p)), g.siblings(end, g.call("Node.End", p), children))
		})
	case ir.Following:
		return g.walk(end, g.call("Node.End", g.call("Node.Top", n)), nextNode, content)
	case ir.Parent:
		return asm.Let(parent, func(p *asm.Code) *asm.Code { return asm.When(p, all(p)) })
	case ir.Ancestor:
		return g.chain(parent, "Node.Parent", all)
	case ir.AncestorOrSelf:
		return g.chain(n, "Node.Parent", all)
	case ir.PrecedingSibling:
		return g.chain(g.call("Node.Prev", n), "Node.Prev", children)
	default:
		return g.backwards(n, func(c *asm.Code) *asm.Code { return asm.When(asm.Le.Of(g.call("Node.End", c), n), content(c)) })
	}
}

// exactKey returns the key of the nodes that pass a test, if they all have one.
func (g gen) exactKey(t ir.NodeTest) (uint32, bool) {
	unqualified := t.Kinds&^ir.KindsOf(doc.Instruction, doc.Namespace) == 0
	if bits.OnesCount8(uint8(t.Kinds)) != 1 || !t.HasLocal || !t.HasURI && !unqualified {
		return 0, false
	}
	return g.testedName(t.Name) | uint32(bits.TrailingZeros8(uint8(t.Kinds))), true
}

func (g gen) maskedKey(n *asm.Code) *asm.Code {
	return asm.And.Of(g.call("Node.Key", n), asm.Int(guest.KeyMask))
}

// test tests a node that is known to be of one of the kinds met.
func (g gen) test(t ir.NodeTest, n *asm.Code, met ir.Kinds) *asm.Code {
	if key, ok := g.exactKey(t); ok {
		if t.Kinds == ir.KindsOf(doc.Attribute) {
			return asm.Eq.Of(g.maskedKey(n), asm.Int(key))
		}
		return asm.Eq.Of(g.call("Node.Key", n), asm.Int(key))
	}
	passes := asm.Bool(true)
	kind := g.call("Node.Kind", n)
	switch kinds := t.Kinds & met; {
	case kinds == 0:
		return asm.Bool(false)
	case bits.OnesCount8(uint8(kinds)) == 1 && kinds != met:
		passes = asm.Eq.Of(kind, asm.Int(bits.TrailingZeros8(uint8(kinds))))
	case kinds != met:
		passes = asm.And.Of(asm.Shr.Of(asm.Int(kinds), kind), asm.Int(1))
	}
	if t.HasLocal {
		passes = asm.Both(passes, g.equalText(g.call("Node.Local", n), g.constantText(t.Name.Local)))
	}
	if t.HasURI {
		passes = asm.Both(passes, g.equalText(g.call("Node.URI", n), g.constantText(t.Name.URI)))
	}
	if t.Element != nil {
		passes = asm.Both(
			passes,
			asm.Let(g.call("Node.OnlyElement", n), func(e *asm.Code) *asm.Code { return g.test(*t.Element, e, ir.AnyKind) }),
		)
	}
	return passes
}

// siblingUnion makes one loop of a union of steps to children and attributes,
// such as @*|node(). It gives nil for any other.
func (g gen) siblingUnion(e *ir.Set) stream {
	var steps []*ir.Step
	var flatten func(ir.Expr) bool
	flatten = func(e ir.Expr) bool {
		switch e := e.(type) {
		case *ir.Set:
			return e.Op == ir.Union && flatten(e.Left) && flatten(e.Right)
		case *ir.Step:
			steps = append(steps, e)
			return e.Axis <= ir.Attribute && !slices.ContainsFunc(e.Predicates, ir.Counts)
		}
		return false
	}
	if !flatten(e) {
		return nil
	}
	return func(body func(value) *asm.Code) *asm.Code {
		return asm.Let(g.contextNode(), func(n *asm.Code) *asm.Code {
			return g.siblings(nextNode(n), g.call("Node.End", n), func(c *asm.Code) *asm.Code {
				passes := asm.Bool(false)
				for _, s := range steps {
					passes = split(asm.Either(passes, asm.Both(g.test(sheet.StepTest(s), c, ir.AnyKind), g.holds(s, len(s.Predicates), c))))
				}
				return asm.When(passes, body(nodeOf(c, e.Type.Kinds)))
			})
		})
	}
}
