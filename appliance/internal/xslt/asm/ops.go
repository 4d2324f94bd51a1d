package asm

// Op is a wasm opcode; a prefixed one has the prefix in its high byte.
type Op uint16

const (
	opUnreachable  Op = 0x00
	opBlock        Op = 0x02
	opLoop         Op = 0x03
	opIf           Op = 0x04
	opBr           Op = 0x0c
	opBrIf         Op = 0x0d
	opCall         Op = 0x10
	opCallIndirect Op = 0x11
	opDrop         Op = 0x1a
	opGet          Op = 0x20
	opSet          Op = 0x21
	opGlobalGet    Op = 0x23
	opGlobalSet    Op = 0x24
	opConst        Op = 0x41

	// These two are not wasm.
	opSeq   Op = 0xff00
	opIndex Op = 0xff01
)

// The instructions that Of builds. Those without a suffix work on i32, and
// compare, divide and shift it as unsigned.
const (
	Select                                 Op = 0x1b
	Load, Load64, LoadF, Load8             Op = 0x28, 0x29, 0x2b, 0x2d
	Store, Store64, StoreF, Store8         Op = 0x36, 0x37, 0x39, 0x3a
	MemorySize, MemoryGrow                 Op = 0x3f, 0x40
	Eqz, Eq, Ne, Lt, Gt, Le, Ge            Op = 0x45, 0x46, 0x47, 0x49, 0x4b, 0x4d, 0x4f
	Eq64, Ne64, Lt64, Gt64, Le64, Ge64     Op = 0x51, 0x52, 0x53, 0x55, 0x57, 0x59
	LtU64, GtU64, LeU64, GeU64             Op = 0x54, 0x56, 0x58, 0x5a
	EqF, NeF, LtF, GtF, LeF, GeF           Op = 0x61, 0x62, 0x63, 0x64, 0x65, 0x66
	Add, Sub, Mul, Div, Rem                Op = 0x6a, 0x6b, 0x6c, 0x6e, 0x70
	And, Or, Xor, Shl, Shr                 Op = 0x71, 0x72, 0x73, 0x74, 0x76
	Ctz64, Popcnt64                        Op = 0x7a, 0x7b
	Add64, Sub64, Mul64                    Op = 0x7c, 0x7d, 0x7e
	Div64, DivU64, Rem64, RemU64           Op = 0x7f, 0x80, 0x81, 0x82
	And64, Or64, Xor64                     Op = 0x83, 0x84, 0x85
	Shl64, Shr64, ShrU64                   Op = 0x86, 0x87, 0x88
	AbsF, NegF, CeilF, FloorF              Op = 0x99, 0x9a, 0x9b, 0x9c
	AddF, SubF, MulF, DivF, CopysignF      Op = 0xa0, 0xa1, 0xa2, 0xa3, 0xa6
	Wrap, Extend, ToFloat, ToFloat64       Op = 0xa7, 0xad, 0xb8, 0xb9
	Bits, FromBits                         Op = 0xbd, 0xbf
	Trunc, Trunc64, MemoryCopy, MemoryFill Op = 0xfc03, 0xfc06, 0xfc0a, 0xfc0b
)

// Of applies the instruction to its operands. A constant added to the address
// of a load or store becomes the instruction's offset.
func (op Op) Of(args ...*Code) *Code {
	if folded := op.fold(args); folded != nil {
		return folded
	}
	c := node(op, op.result(), args...)
	if op == Select {
		c.Type = args[0].Type
	}
	if a := args; op.accessesMemory() && a[0].op == Add {
		if offset, ok := a[0].args[1].Constant(); ok && offset >= 0 {
			c.imm, c.args = offset, append([]*Code{a[0].args[0]}, a[1:]...)
		}
	}
	return c
}

// fold computes the few instructions that meet constants when a helper is
// inlined, and gives nil for the rest.
func (op Op) fold(args []*Code) *Code {
	if len(args) == 0 || args[0].op != opConst || args[len(args)-1].op != opConst {
		return nil
	}
	a, b := args[0].imm, args[len(args)-1].imm
	switch op {
	case Eq:
		return Bool(a == b)
	case Le:
		return Bool(uint32(a) <= uint32(b))
	case Wrap:
		return Const(I32, a)
	case Extend:
		return Const(I64, int64(uint32(a)))
	case ToFloat64:
		return Float(float64(a))
	case Shl64:
		return Const(I64, a<<(b&63))
	case ShrU64:
		return Const(I64, int64(uint64(a)>>(b&63)))
	case Or64:
		return Const(I64, a|b)
	default:
		return nil
	}
}

func (op Op) accessesMemory() bool { return Load <= op && op <= Store8 }

func (op Op) result() Type {
	switch {
	case Store <= op && op <= Store8, op == MemoryCopy, op == MemoryFill:
		return Void
	case op == Load64, Ctz64 <= op && op <= ShrU64, op == Extend, op == Bits, op == Trunc64:
		return I64
	case op == LoadF, AbsF <= op && op <= CopysignF, op == ToFloat, op == ToFloat64, op == FromBits:
		return F64
	}
	return I32
}
