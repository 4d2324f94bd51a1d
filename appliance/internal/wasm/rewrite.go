package wasm

import "slices"

// A frame counts once more against the depth for each so many locals or bytes
// of code, which bounds the native stack and not just the number of frames.
const (
	localsPerFrame = 256
	bytesPerFrame  = 16 << 10
)

// rewriter puts the metering into function bodies that analyze has accepted.
type rewriter struct {
	m              *Module
	refuel, charge uint32            // functions
	fuel, depth    uint32            // globals
	references     map[uint32]uint32 // the global that holds a function's reference
	out            []byte
}

func (w *rewriter) renumber(f uint32) uint32 {
	if f < w.refuel {
		return f
	}
	return f + meterImports
}

func (w *rewriter) op(ops ...byte) { w.out = append(w.out, ops...) }

func (w *rewriter) indexed(op byte, index uint32) { w.out = AppendU32(append(w.out, op), index) }

func (w *rewriter) constant(v int32) { w.out = AppendI32(append(w.out, OpI32Const), v) }

func (w *rewriter) add(global uint32, v int32) {
	w.indexed(OpGlobalGet, global)
	w.constant(v)
	w.op(OpI32Add)
	w.indexed(OpGlobalSet, global)
}

// spend charges for a region, and leaves the remaining fuel on the stack. Most
// of a large region is branches not taken, so its bulk is discounted.
func (w *rewriter) spend(cost int64) {
	w.add(w.fuel, -int32(min(min(cost, maxUnchecked)+cost/16, maxCost)))
	w.indexed(OpGlobalGet, w.fuel)
}

func (w *rewriter) refuelIfNegative() {
	w.constant(0)
	w.op(OpI32LtS, OpIf, BlockVoid)
	w.indexed(OpCall, w.refuel)
	w.op(OpEnd)
}

func (w *rewriter) function(f *Func, n *node) {
	w.out = w.out[:0]
	frames := int32(1 + len(f.Locals)/localsPerFrame + len(f.Body)/bytesPerFrame)
	if n.checked {
		w.spend(n.regions[0])
		if n.recursive {
			w.add(w.depth, -frames)
			w.indexed(OpGlobalGet, w.depth)
			w.op(OpI32Or)
		}
		w.refuelIfNegative()
	}
	if n.recursive {
		// The block takes over the function's label, so every way out passes its end.
		w.op(OpBlock)
		w.blockType(w.m.Types[f.Type].Results)
	}
	w.body(f, n)
	if n.recursive {
		w.add(w.depth, frames)
		w.op(OpEnd)
	}
	f.Body = slices.Clone(w.out)
}

func (w *rewriter) blockType(results []ValType) {
	switch len(results) {
	case 0:
		w.op(BlockVoid)
	case 1:
		w.op(byte(results[0]))
	default:
		w.out = AppendI64(w.out, int64(w.m.TypeIndex(FuncType{Results: results})))
	}
}

func (w *rewriter) body(f *Func, n *node) {
	var (
		loops    = n.regions[1:]
		scratch  = uint32(len(w.m.Types[f.Type].Params) + len(f.Locals))
		locals   = slices.Clip(f.Locals)
		nesting  uint32
		previous instruction
	)
	for r := (reader{b: f.Body}); r.more(); {
		start := r.pos
		in := r.instruction()
		if in.isBulk() && (previous.op != OpI32Const || previous.arg > smallBulk) {
			if len(f.Locals) == len(locals) {
				f.Locals = append(locals, I32)
			}
			w.chargeSize(scratch)
		}
		switch {
		case in.op == OpCall:
			w.indexed(OpCall, w.renumber(in.arg))
		case in.op == OpRefFunc:
			w.indexed(OpGlobalGet, w.reference(in.arg))
		case in.op == OpReturn && n.recursive:
			w.indexed(OpBr, nesting)
		default:
			w.op(r.b[start:r.pos]...)
		}
		switch in.op {
		case OpLoop:
			w.spend(loops[0])
			w.refuelIfNegative()
			loops = loops[1:]
			nesting++
		case OpBlock, OpIf:
			nesting++
		case OpEnd:
			nesting--
		}
		previous = in
	}
}

// chargeSize reports the operand on top of the stack to the host if it is large.
func (w *rewriter) chargeSize(scratch uint32) {
	w.indexed(OpLocalTee, scratch)
	w.constant(smallBulk)
	w.op(OpI32GtU, OpIf, BlockVoid)
	w.indexed(OpLocalGet, scratch)
	w.indexed(OpCall, w.charge)
	w.op(OpEnd)
	w.indexed(OpLocalGet, scratch)
}

// reference returns a global that holds a reference to f. Each ref.func that
// wazero runs allocates outside the guest's memory, and is never freed.
func (w *rewriter) reference(f uint32) uint32 {
	global, ok := w.references[f]
	if !ok {
		global = uint32(len(w.m.Globals))
		w.references[f] = global
		w.m.Globals = append(w.m.Globals, Global{Type: FuncRef, Init: AppendU32(Expr{OpRefFunc}, f)})
	}
	return global
}
