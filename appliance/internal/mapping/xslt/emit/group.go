package emit

import (
	"slices"

	"github.com/sluice/sluice/appliance/internal/mapping/xpath/atom"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/ir"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/asm"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/sheet"
)

// This file compiles what orders and files items: sorting, grouping and keys.

// entry runs body with the focus on each member of a guest.Seq in turn.
type entry func(all *asm.Code, body func(gen) *asm.Code) *asm.Code

// entering is the entry for items of type t.
func (g gen) entering(t ir.Type) entry {
	return func(all *asm.Code, body func(gen) *asm.Code) *asm.Code {
		return g.focusedOn(value{all, seqForm, t}, body)
	}
}

// sort computes the keys of each member, and has the host order the members.
func (g gen) sort(members *asm.Code, keys []sheet.SortKey, enter entry) *asm.Code {
	if len(keys) == 0 {
		return members
	}
	return asm.Let(members, func(all *asm.Code) *asm.Code {
		values := newLocal(asm.I64)
		evaluate := asm.Seq(values.Set(asm.Const(asm.I64, 0)), enter(all, func(inner gen) *asm.Code {
			var pushes []*asm.Code
			for _, k := range keys {
				pushes = append(pushes, values.Set(g.call("Seq.Push", values.Get(), inner.in(itemForm, k.Select))))
			}
			return asm.Seq(pushes...)
		}))
		args := []*asm.Code{all, values.Get()}
		for _, k := range keys {
			args = append(args, g.sequences(k.Options[:])...)
		}
		sorted := g.hostCall(sheet.Request{Op: "sort", Version1: g.Version1}, args...)
		if !slices.ContainsFunc(keys, mayBeRefused) {
			sorted = asm.If(asm.Lt.Of(g.call("Seq.Len", all), asm.Int(2)), all, sorted)
		}
		return asm.Seq(evaluate, sorted)
	})
}

// mayBeRefused reports whether the host must check a key's options, even if there is nothing to sort.
func mayBeRefused(k sheet.SortKey) bool {
	plain := [sheet.SortOptions][]string{{"ascending", "descending"}, {"text", "number"}}
	for i, option := range k.Options {
		text, fixed := sheet.Fixed(option)
		if !fixed || text != "" && !slices.Contains(plain[i], text) {
			return true
		}
	}
	return false
}

// keyText returns text that is the same for atomic values that are equal.
func (g gen) keyText(v value) *asm.Code {
	if v.form == textForm {
		return v.code
	}
	return g.call("Item.Key", g.as(v, itemForm))
}

// groups files the items in a guest.Index.
func (g gen) groups(e *sheet.Group, index, collation *asm.Code) *asm.Code {
	groupKey := func(v value) *asm.Code {
		if e.Collation == nil {
			return g.keyText(v)
		}
		return g.as(items(g.hostCall(sheet.Request{Op: "collation-key"}, g.as(v, seqForm), collation)), textForm)
	}
	if e.By != nil {
		return g.forEach(e.Select, e.By.Facts().Uses, func(inner gen) *asm.Code {
			return keep(item(g.as(inner.item, itemForm)), func(member value) *asm.Code {
				return inner.stream(e.By, true)(func(key value) *asm.Code {
					return g.call("Index.Add", index, groupKey(key), g.as(key, itemForm), member.code, asm.Bool(!atMostOne(typeOf(e.By))))
				})
			})
		})
	}
	// Runs of neighbours are filed under their numbers.
	run := newLocal(asm.I64)
	previous := newLocal(asm.I64)
	return asm.Seq(
		run.Set(asm.Const(asm.I64, 0)),
		previous.Set(asm.Const(asm.I64, 0)),
		g.forEach(e.Select, ir.UsesFocus, func(inner gen) *asm.Code {
			add := func(key *asm.Code) *asm.Code {
				return g.call("Index.Add", index, g.call("IntText", run.Get()), key, g.as(inner.item, itemForm), asm.Bool(false))
			}
			switch {
			case e.Starts != nil:
				return asm.Seq(asm.When(g.matches(e.Starts, inner.item.code, false), run.Add(1)), add(asm.Int(0)))
			case e.Ends != nil:
				return asm.Seq(add(asm.Int(0)), asm.When(g.matches(e.Ends, inner.item.code, false), run.Add(1)))
			}
			return keep(inner.value(e.Adjacent), func(key value) *asm.Code {
				return asm.Let(groupKey(key), func(text *asm.Code) *asm.Code {
					return asm.Seq(
						asm.When(asm.Not(g.call("Str.Equal", text, previous.Get())), run.Add(1)),
						previous.Set(text),
						add(g.as(key, itemForm)),
					)
				})
			})
		}),
	)
}

func (g gen) group(e *sheet.Group) *asm.Code {
	group := g.registers[sheet.CurrentGroup]
	key := g.registers[sheet.GroupingKey]
	enter := func(entries *asm.Code, body func(gen) *asm.Code) *asm.Code {
		return restoring(g.overNumbered(value{entries, seqForm, ir.Unknown}, func(entry value, position, last *asm.Code) *asm.Code {
			return asm.Seq(group.Set(g.call("Entry.Items", entry.code)), key.Set(g.call("Item.Seq", g.call("Entry.Value", entry.code))),
				keep(g.settle(item(g.call("Seq.First", group.Get())), oneOf(typeOf(e.Select))), func(first value) *asm.Code {
					return body(g.focusOn(first, position, last))
				}))
		}), group, key)
	}
	collation := asm.Const(asm.I64, 0)
	if e.Collation != nil {
		collation = g.in(seqForm, e.Collation)
	}
	return asm.Let(collation, func(collation *asm.Code) *asm.Code {
		return asm.Let(g.call("NewIndex"), func(index *asm.Code) *asm.Code {
			return asm.Seq(g.groups(e, index, collation), enter(g.sort(g.call("Index.Entries", index), e.Keys, enter),
				func(inner gen) *asm.Code { return g.freeing(inner.push(e.Body)) }))
		})
	})
}

func (g gen) analyze(e *sheet.Analyze) *asm.Code {
	groups := g.registers[sheet.RegexGroups]
	return restoring(
		g.overNumbered(value{g.in(seqForm, e.Parts), seqForm, ir.Unknown}, func(part value, position, last *asm.Code) *asm.Code {
			return asm.Seq(
				groups.Set(g.call("Item.Bits", part.code)),
				keep(str(g.as(items(groups.Get()), textForm)), func(text value) *asm.Code {
					inner := g.focusOn(text, position, last)
					return g.freeing(asm.If(asm.Eq.Of(g.call("Item.Type", part.code), asm.Int(atom.Boolean)),
						inner.push(e.Match), asm.Seq(groups.Set(asm.Const(asm.I64, 0)), inner.push(e.NoMatch))))
				}),
			)
		}),
		groups,
	)
}

// keyIndex returns the function that gives a key's index on the tree with some
// top, building it at the first call.
func (m *module) keyIndex(k *sheet.Key) *asm.Func {
	if f := m.keys[k]; f != nil {
		return f
	}
	top := newLocal(asm.I32)
	index := newLocal(asm.I32)
	f := &asm.Func{Params: []*asm.Local{top}, Result: asm.I32}
	m.keys[k] = f
	number := asm.Int(len(m.keys))
	m.todo = append(m.todo, func() {
		g := gen{module: m}
		file := func(n *asm.Code) *asm.Code {
			var parts []*asm.Code
			for _, p := range k.Parts {
				parts = append(parts, asm.When(g.matches(&p.Match, n, false),
					g.focusOn(node(n), asm.Int(1), asm.Int(1)).stream(p.Use, false)(func(v value) *asm.Code {
						add := g.call("Index.Add", index.Get(), g.keyValue(k, v), asm.Int(0), n, asm.Bool(true))
						if k.Text || v.form == textForm {
							return add
						}
						return asm.When(asm.Not(g.call("Item.IsNaN", g.as(v, itemForm))), add) // which equals nothing
					})))
			}
			return statements(parts)
		}
		f.Body = asm.Seq(index.Set(g.call("Node.Index", top.Get(), number)), asm.When(asm.Not(index.Get()),
			index.Set(g.call("Node.AddIndex", top.Get(), number)),
			restoring(g.walk(top.Get(), g.call("Node.End", top.Get()), nextNode, file), m.helpers.Global("Line")),
			g.call("Keep"),
		), index.Get())
	})
	return f
}

func (g gen) keyValue(k *sheet.Key, v value) *asm.Code {
	if k.Text {
		return g.textOf(v, true)
	}
	return g.keyText(v)
}

func (g gen) lookup(e *sheet.Lookup) value {
	return items(asm.Let(g.in(itemForm, e.Top), func(from *asm.Code) *asm.Code {
		return asm.Let(g.keyIndex(e.Key).Call(g.call("Node.Top", from)), func(index *asm.Code) *asm.Code {
			found := newLocal(asm.I64)
			all := asm.Seq(found.Set(asm.Const(asm.I64, 0)), g.stream(e.Values, false)(func(v value) *asm.Code {
				filed := g.call("Entry.Items", g.call("Index.Find", index, g.keyValue(e.Key, v)))
				if atMostOne(typeOf(e.Values)) {
					return found.Set(filed)
				}
				return found.Set(g.call("Seq.Gather", found.Get(), filed))
			}), found.Get())
			if !atMostOne(typeOf(e.Values)) {
				all = g.call("Seq.Gathered", all)
			}
			if e.Below {
				return g.call("Seq.Within", all, from)
			}
			return all
		})
	}))
}
