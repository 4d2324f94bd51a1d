package emit

import (
	"slices"

	"github.com/sluice/sluice/appliance/internal/xpath/ir"
	"github.com/sluice/sluice/appliance/internal/xslt/asm"
	"github.com/sluice/sluice/appliance/internal/xslt/guest"
	"github.com/sluice/sluice/appliance/internal/xslt/sheet"
)

// callable makes a function that takes a focus and parameters, as templates and
// modes do, and queues its body to be compiled.
func (m *module) callable(focus ir.Type, body func(gen) *asm.Code) *asm.Func {
	p := []*asm.Local{newLocal(asm.I32), newLocal(asm.I32), newLocal(asm.I32), newLocal(asm.I32)}
	f := &asm.Func{Params: p, Result: asm.Void}
	m.todo = append(m.todo, func() {
		f.Body = body(gen{module: m, params: p[3].Get()}.focusOn(value{p[0].Get(), itemForm, focus}, p[1].Get(), p[2].Get()))
	})
	return f
}

func (m *module) templateFunc(t *sheet.Template) *asm.Func {
	if m.templates[t] == nil {
		m.templates[t] = m.callable(t.Item, func(g gen) *asm.Code { return g.push(t.Body) })
	}
	return m.templates[t]
}

// focusArgs returns the arguments of a callable.
func (g gen) focusArgs(params *asm.Code) []*asm.Code {
	if g.item.code == nil {
		return []*asm.Code{asm.Int(0), asm.Int(0), asm.Int(0), params}
	}
	return []*asm.Code{g.as(g.item, itemForm), g.position, g.last, params}
}

// finishing makes a call, and with drain the tail calls that it leaves.
func (g gen) finishing(call *asm.Code, drain bool) *asm.Code {
	if !drain {
		return call
	}
	return asm.Let(g.helpers.Global("Heap").Get(), func(mark *asm.Code) *asm.Code { return asm.Seq(call, g.call("Drain", mark)) })
}

// block lays out the parameters that are tunnelled, or those that are not.
func (g gen) block(params []sheet.Param, tunnel bool) *asm.Code {
	params = slices.DeleteFunc(slices.Clone(params), func(p sheet.Param) bool { return p.Tunnel != tunnel })
	if len(params) == 0 {
		return asm.Int(0)
	}
	size := guest.ParamSize * len(params)
	return asm.Let(g.call("Alloc", asm.Int(size+8)), func(a *asm.Code) *asm.Code {
		stores := []*asm.Code{asm.Store.Of(plus(a, size), asm.Int(0))}
		for i, p := range params {
			stores = append(stores, asm.Store.Of(plus(a, guest.ParamSize*i), g.paramName(p.Name)),
				asm.Store64.Of(plus(a, guest.ParamSize*i+guest.ParamValue), g.in(seqForm, p.Value)))
		}
		return asm.Seq(statements(stores), a)
	})
}

func tunnels(params []sheet.Param) bool {
	return slices.ContainsFunc(params, func(p sheet.Param) bool { return p.Tunnel })
}

// passing evaluates parameters for the calls that body makes.
func (g gen) passing(params []sheet.Param, body func(block *asm.Code) *asm.Code) *asm.Code {
	return asm.Let(g.block(params, false), func(block *asm.Code) *asm.Code {
		if !tunnels(params) {
			return body(block)
		}
		return restoring(asm.Seq(g.tunnel.Set(g.call("Params.Over", g.block(params, true), g.tunnel.Get())), body(block)), g.tunnel)
	})
}

func (g gen) callTemplate(e *sheet.Call) *asm.Code {
	f := g.templateFunc(e.Template)
	if g.deferred[e] {
		return g.call("Defer", append(g.focusArgs(g.block(e.Params, false)), f.Index())...)
	}
	return g.freeing(g.passing(e.Params, func(block *asm.Code) *asm.Code {
		return g.finishing(f.Call(g.focusArgs(block)...), g.defers[e.Template])
	}))
}

func (g gen) argument(e *sheet.Argument) value {
	var passed *asm.Code
	switch e.Source {
	case sheet.FromCaller:
		passed = g.call("Params.Get", g.params, g.paramName(e.Name))
	case sheet.FromTunnel:
		passed = g.call("Params.Get", g.tunnel.Get(), g.paramName(e.Name))
	case sheet.FromHost:
		passed = g.hostCall(sheet.Request{Op: "param", Text: sheet.Clark(e.Name), Version1: g.Version1})
	}
	f := formOf(e.Type)
	return value{asm.Let(passed, func(passed *asm.Code) *asm.Code {
		g.vars[e.Var] = value{passed, seqForm, ir.Unknown}
		return asm.If(asm.Eq64.Of(passed, asm.Const(asm.I64, int64(guest.Absent))), g.in(f, e.Default), g.in(f, e.Given))
	}), f, e.Type}
}

// apart runs code that sees nothing of the instructions that led to it, and keeps
// the caller's place.
func (g gen) apart(c *asm.Code) *asm.Code {
	var hidden []*asm.Global
	if g.Tunnels {
		hidden = append(hidden, g.tunnel)
	}
	if g.Ranked {
		hidden = append(hidden, g.rule, g.mode)
	}
	if g.ReadsRegisters {
		hidden = append(hidden, g.registers[:]...)
	}
	for _, v := range hidden {
		c = restoring(asm.Seq(v.Set(asm.Const(v.Type, 0)), c), v)
	}
	return restoring(c, g.helpers.Global("Place"))
}

func (g gen) invoke(e *sheet.Invoke) value {
	callee := e.Function
	var args []*asm.Code
	for i, a := range e.Args {
		args = append(args, g.in(formOf(callee.Params[i].Type), a))
	}
	if callee.Focused {
		args = append(args, g.focusArgs(nil)[:3]...)
	}
	return value{g.function(callee).Call(args...), formOf(callee.Result), callee.Result}
}

func (m *module) function(callee *sheet.Function) *asm.Func {
	if f := m.functions[callee]; f != nil {
		return f
	}
	f, g := &asm.Func{Result: formOf(callee.Result).wasm()}, gen{module: m}
	m.functions[callee] = f
	param := func(t ir.Type) value {
		l := newLocal(formOf(t).wasm())
		f.Params = append(f.Params, l)
		return value{l.Get(), formOf(t), t}
	}
	for _, v := range callee.Params {
		m.vars[v] = param(v.Type)
	}
	if one := oneOf(ir.Unknown); callee.Focused {
		g = g.focusOn(param(one), param(one).code, param(one).code)
	}
	m.todo = append(m.todo, func() { f.Body = g.apart(g.in(formOf(callee.Result), callee.Body)) })
	return f
}

// global is a top-level variable, which is computed when it is first read.
type global struct {
	state, value *asm.Global
	compute      *asm.Func
}

// The states of a global.
const (
	unset = iota
	computing
	computed
)

func (g gen) variable(v *ir.Variable) value {
	declared := g.Globals[v]
	if declared == nil {
		return g.vars[v]
	}
	if l, ok := declared.Value.(*ir.Literal); ok {
		return g.literal(l.Value)
	}
	f, top := formOf(v.Type), g.globals[declared]
	if top == nil {
		top = &global{g.newState(asm.I32), &asm.Global{Type: f.wasm()}, &asm.Func{Result: asm.Void}}
		g.globals[declared] = top
		g.todo = append(g.todo, func() {
			root := gen{module: g.module}.focusOn(node(g.source.Get()), asm.Int(1), asm.Int(1))
			top.compute.Body = asm.Seq(
				asm.When(asm.Ne.Of(top.state.Get(), asm.Int(unset)), g.place(declared.Pos), g.failure(guest.FailCircular)),
				top.state.Set(asm.Int(computing)),
				top.value.Set(g.apart(keep(root.item, func(v value) *asm.Code { return root.focusOn(v, root.position, root.last).in(f, declared.Value) }))),
				g.call("Keep"), top.state.Set(asm.Int(computed)))
		})
	}
	return value{asm.Seq(asm.When(asm.Ne.Of(top.state.Get(), asm.Int(computed)), top.compute.Call()), top.value.Get()), f, v.Type}
}
