// Package emit compiles a checked stylesheet to a wasm module.
//
// An expression is compiled in one of three ways, as its reader needs: to its
// value, in the smallest form that its static type allows; to a loop over its
// items, which builds no sequence; or to events on the output. Any of the three
// can be had from the others, so each kind of expression provides only those
// that suit it.
package emit

import (
	"context"
	"encoding/binary"
	"math"
	"sync"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/mapping/doc"
	"github.com/sluice/sluice/appliance/internal/mapping/wasm"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/atom"
	"github.com/sluice/sluice/appliance/internal/mapping/xpath/ir"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/asm"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/guest"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/sheet"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt/subgo"
)

// What a module and its host call each other.
const (
	HostModule = "sluice:xslt"
	// RunExport, () -> (), transforms the input.
	RunExport = "run"
	// AttemptExport, (frame, function) -> (), runs the body of an xsl:try.
	AttemptExport = "attempt"
)

// Manifest is what the host must know to run a module. The code refers to its
// lists by number.
type Manifest struct {
	sheet.Static
	// Tested are the names that the code tests, numbered from 1.
	Tested []ir.QName
	// Names are the fixed names of the nodes that it makes.
	Names []Name
	// Scopes are the sets of namespaces that those carry; the first is empty.
	Scopes   []sheet.Scope
	Requests []sheet.Request
	// Lines are the lines that an error can name; the first is unknown.
	Lines []diag.Pos
	// NamespaceNodes is set if the code walks the namespace axis, so that each
	// element needs a node for every namespace in scope.
	NamespaceNodes bool
}

// Name is a fixed name with the number of its scope.
type Name struct {
	doc.Name
	Scope int `json:",omitempty"`
}

// Helpers returns the guest's helpers, parsed.
var Helpers = sync.OnceValues(func() (*subgo.Source, error) { return subgo.Parse(guest.Source, guest.Foreign()) })

// largeSheet is the size of source from which small code matters more than the
// last bit of speed, since wazero's time and memory grow with it.
const largeSheet = 64 << 10

// module holds what all the functions of one module share.
type module struct {
	*sheet.Sheet
	helpers  *subgo.Program
	manifest Manifest
	pool
	recursion
	budget

	vars      map[*ir.Variable]value
	globals   map[*sheet.Global]*global
	templates map[*sheet.Template]*asm.Func
	modes     map[*sheet.Mode]*asm.Func
	functions map[*sheet.Function]*asm.Func
	keys      map[*sheet.Key]*asm.Func
	loops     map[*sheet.Iterate]*asm.Code // the guest.Loop of each
	todo      []func()

	// forget marks each top-level variable as not yet computed.
	forget []*asm.Code
	// state holds the globals that must be zero when a run begins.
	state                []*asm.Global
	source, tunnel       *asm.Global
	rule, mode, from, to *asm.Global
	registers            [sheet.Registers]*asm.Global
	verdict              *asm.Global // of a guarded predicate
	sites                int
	importTable          uint32
}

// Compile makes the module of a stylesheet, and its manifest.
func Compile(ctx context.Context, s *sheet.Sheet) (_ *wasm.Module, _ *Manifest, err error) {
	defer catchRefusal(&err)
	source, err := Helpers()
	if err != nil {
		return nil, nil, err
	}
	m := newModule(s, subgo.NewProgram(source))
	m.ctx = ctx
	g := gen{module: m}
	root := m.source.Get()
	var eager []*asm.Code
	for _, v := range s.Eager {
		eager = append(eager, asm.Drop(g.variable(v).code))
	}
	start := asm.Seq(
		m.source.Set(g.call("HostSource")),
		statements(eager),
		g.applyTo(g.focusOn(node(root), asm.Int(1), asm.Int(1)), s.Start, asm.Int(0)),
		g.call("Flush"),
	)
	for len(m.todo) > 0 {
		work := m.todo[0]
		m.todo = m.todo[1:]
		work()
	}
	if len(m.manifest.Tested) >= guest.KeyMask>>guest.KeyNameShift {
		return nil, nil, diag.Errorf(diag.Pos{}, "the stylesheet tests more than %d names", guest.KeyMask>>guest.KeyNameShift-1)
	}
	heap := m.reserve(0)
	reset := []*asm.Code{
		g.call("Begin", asm.Int(heap)),
		m.helpers.Global("TestedNames").Set(asm.Int(len(m.manifest.Tested))),
		statements(m.forget),
	}
	for _, v := range m.state {
		reset = append(reset, v.Set(asm.Const(v.Type, 0)))
	}
	frame := &asm.Local{Type: asm.I32}
	function := &asm.Local{Type: asm.I32}
	var shared []*asm.Global
	for _, name := range []string{"Heap", "Floor", "Pin", "Serial", "Line"} {
		shared = append(shared, m.helpers.Global(name))
	}
	out := asm.Link(HostModule, heap/wasm.PageSize+2, []*asm.Func{
		{Name: RunExport, Result: asm.Void, Body: asm.Seq(asm.Seq(reset...), start)},
		{Name: AttemptExport, Result: asm.Void, Params: []*asm.Local{frame, function}, Body: asm.CallIndex(frame.Get(), function.Get())},
	}, shared)
	out.Data = []wasm.Data{{Offset: wasm.ConstI32(0), Bytes: m.data}}
	return out, &m.manifest, nil
}

func newModule(s *sheet.Sheet, helpers *subgo.Program) *module {
	m := &module{
		Sheet: s, helpers: helpers,
		manifest: Manifest{Static: s.Static, Scopes: []sheet.Scope{nil}, Lines: []diag.Pos{{}}},
		pool:     newPool(), recursion: newRecursion(s),
		vars: map[*ir.Variable]value{}, globals: map[*sheet.Global]*global{}, templates: map[*sheet.Template]*asm.Func{},
		modes: map[*sheet.Mode]*asm.Func{}, functions: map[*sheet.Function]*asm.Func{}, keys: map[*sheet.Key]*asm.Func{},
		loops: map[*sheet.Iterate]*asm.Code{},
	}
	size := 0
	for _, text := range s.Sources {
		size += len(text)
	}
	helpers.Inline = size < largeSheet
	for _, g := range []**asm.Global{&m.source, &m.tunnel, &m.rule, &m.mode, &m.from, &m.to} {
		*g = m.newState(asm.I32)
	}
	for i := range m.registers {
		m.registers[i] = m.newState(asm.I64)
	}
	m.putBox(guest.FixedTrue, atom.Boolean, 1)
	m.putBox(guest.FixedFalse, atom.Boolean, 0)
	copy(m.data[guest.FixedWords:], "truefalse")
	for i := range guest.Powers {
		binary.LittleEndian.PutUint64(m.data[guest.FixedPowers+8*i:], math.Float64bits(math.Pow10(i)))
	}
	return m
}

func (m *module) newState(t asm.Type) *asm.Global {
	g := &asm.Global{Type: t}
	m.state = append(m.state, g)
	return g
}

// call calls one of the guest's helpers.
func (m *module) call(name string, args ...*asm.Code) *asm.Code { return m.helpers.Call(name, args...) }

// gen compiles expressions under one focus.
type gen struct {
	*module
	// item has no code where there is no focus. position and last are i32.
	item           value
	position, last *asm.Code
	// params are what the template was passed.
	params *asm.Code
}

func (g gen) focusOn(item value, position, last *asm.Code) gen {
	g.item = item
	g.position = position
	g.last = last
	return g
}

// largestPiece bounds a piece of a function. wazero's time and memory grow much
// faster than the size of a function.
const largestPiece = 3000

// split moves large code, which sets no local that outlives it, to a function of
// its own.
func split(c *asm.Code) *asm.Code {
	if c.Size > largestPiece {
		return outline(c)
	}
	return c
}

func outline(c *asm.Code) *asm.Code {
	if f, args, ok := asm.Outline(c); ok {
		checkLive(len(args))
		return f.Call(args...)
	}
	return c
}

// statements is asm.Seq for any number of statements that split could move.
func statements(parts []*asm.Code) *asm.Code {
	var pieces []*asm.Code
	from, size := 0, 0
	for i, p := range parts {
		size += p.Size
		if size > largestPiece {
			pieces = append(pieces, outline(asm.Seq(parts[from:i+1]...)))
			from = i + 1
			size = 0
		}
	}
	return asm.Seq(append(pieces, parts[from:]...)...)
}

// freeing frees what c allocates. Its value, if any, must not point there.
func (g gen) freeing(c *asm.Code) *asm.Code {
	if !c.Impure {
		return c
	}
	return asm.Let(g.helpers.Global("Heap").Get(), func(mark *asm.Code) *asm.Code {
		return then(c, g.call("Release", mark))
	})
}

// then runs c and after, and has c's value.
func then(c, after *asm.Code) *asm.Code {
	if c.Type == asm.Void {
		return asm.Seq(c, after)
	}
	return asm.Let(c, func(v *asm.Code) *asm.Code { return asm.Seq(after, v) })
}

// restoring runs c and then gives globals back the values that they had.
func restoring(c *asm.Code, globals ...*asm.Global) *asm.Code {
	for _, g := range globals {
		inner := c
		c = asm.Let(g.Get(), func(saved *asm.Code) *asm.Code { return then(inner, g.Set(saved)) })
	}
	return c
}

func newLocal(t asm.Type) *asm.Local { return &asm.Local{Type: t} }

func plus(a *asm.Code, n int) *asm.Code { return asm.Add.Of(a, asm.Int(n)) }
