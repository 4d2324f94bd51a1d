package sparkplug

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
)

// dataType is Sparkplug's number for a type.
type dataType uint64

const (
	typeInt8          dataType = 1 // then 16, 32 and 64 bits
	typeInt64         dataType = 4
	typeFloat         dataType = 9
	typeDouble        dataType = 10
	typeDateTime      dataType = 13
	typeInt8Array     dataType = 22 // arrays of the types 1 to 10 follow in order
	typeBooleanArray  dataType = 32
	typeStringArray   dataType = 33
	typeDateTimeArray dataType = 34
)

var typeNames = [...]string{
	"Unknown", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64", "Float", "Double", "Boolean",
	"String", "DateTime", "Text", "UUID", "DataSet", "Bytes", "File", "Template", "PropertySet", "PropertySetList",
	"Int8Array", "Int16Array", "Int32Array", "Int64Array", "UInt8Array", "UInt16Array", "UInt32Array", "UInt64Array",
	"FloatArray", "DoubleArray", "BooleanArray", "StringArray", "DateTimeArray",
}

func (t dataType) String() string {
	if t < dataType(len(typeNames)) {
		return typeNames[t]
	}
	return strconv.FormatUint(uint64(t), 10)
}

// size is the bytes that a number of the type takes.
func (t dataType) size() int {
	switch t {
	case typeFloat:
		return 4
	case typeDouble, typeDateTime:
		return 8
	}
	return 1 << ((t - typeInt8) % 4)
}

// Every oneof of values starts with these, in this order.
const (
	slotInt = iota
	slotLong
	slotFloat
	slotDouble
	slotBoolean
	slotString
	scalarSlots
)

// value writes the oneof of m that starts at the field first, or null. The
// functions in more write the fields that follow the scalars.
func (c *converter) value(m message, first protowire.Number, t dataType, more ...func(field)) {
	f, ok := m.last(first, first+scalarSlots+protowire.Number(len(more))-1)
	if !ok {
		c.out = append(c.out, "null"...)
		return
	}
	switch slot := f.id - first; slot {
	case slotInt:
		if t == typeInt64 {
			t-- // the field has only 32 bits
		}
		c.integer(uint64(uint32(c.varint(f))), t)
	case slotLong:
		c.integer(c.varint(f), t)
	case slotFloat:
		c.packed(c.expect(f, protowire.Fixed32Type).number, typeFloat)
	case slotDouble:
		c.packed(c.expect(f, protowire.Fixed64Type).number, typeDouble)
	case slotBoolean:
		c.boolean(f)
	case slotString:
		c.string(f)
	default:
		more[slot-scalarSlots](f)
	}
}

// integer restores the sign, which the wire's unsigned fields hold as two's
// complement: of the type's own width from some senders, wider from others.
func (c *converter) integer(bits uint64, t dataType) {
	if t < typeInt8 || t > typeInt64 && t != typeDateTime {
		c.out = strconv.AppendUint(c.out, bits, 10)
		return
	}
	unused := 64 - 8*t.size()
	if above := bits >> (64 - unused); above != 0 && above != math.MaxUint32>>(64-unused) && above != math.MaxUint64>>(64-unused) {
		c.failf("%d is no %s", bits, t)
	}
	c.out = strconv.AppendInt(c.out, int64(bits)<<unused>>unused, 10)
}

// packed writes a number from its bits.
func (c *converter) packed(bits uint64, t dataType) {
	switch t {
	case typeFloat:
		c.float(float64(math.Float32frombits(uint32(bits))), 32)
	case typeDouble:
		c.float(math.Float64frombits(bits), 64)
	default:
		c.integer(bits, t)
	}
}

func (c *converter) unsigned(f field) { c.out = strconv.AppendUint(c.out, c.varint(f), 10) }

func (c *converter) boolean(f field) { c.out = strconv.AppendBool(c.out, c.varint(f) != 0) }

func (c *converter) string(f field) { c.text(c.bytes(f)) }

func (c *converter) typeName(f field) { c.text([]byte(dataType(c.varint(f)).String())) }

func (c *converter) base64(f field) { c.text(base64.StdEncoding.AppendEncode(nil, c.bytes(f))) }

// blob writes a metric's bytes, in which arrays are packed too.
func (c *converter) blob(f field, t dataType) {
	if t < typeInt8Array || t > typeDateTimeArray {
		c.base64(f)
		return
	}
	c.nest("[]", func() {
		switch b := c.bytes(f); t {
		case typeBooleanArray:
			c.booleans(b)
		case typeStringArray:
			c.strings(b)
		case typeDateTimeArray:
			c.numbers(b, typeDateTime)
		default:
			c.numbers(b, t-typeInt8Array+typeInt8)
		}
	})
}

func (c *converter) numbers(b []byte, t dataType) {
	if len(b)%t.size() != 0 {
		c.failf("%d bytes are no array of %s", len(b), t)
		return
	}
	for item := range slices.Chunk(b, t.size()) {
		var word [8]byte
		copy(word[:], item)
		c.item()
		c.packed(binary.LittleEndian.Uint64(word[:]), t)
	}
}

// booleans reads a count and then bits, the highest of each byte first.
func (c *converter) booleans(b []byte) {
	if len(b) < 4 || uint64(binary.LittleEndian.Uint32(b)) > 8*uint64(len(b)-4) {
		c.failf("an array of Boolean is cut short")
		return
	}
	for i := range binary.LittleEndian.Uint32(b) {
		c.item()
		c.out = strconv.AppendBool(c.out, b[4+i/8]<<(i%8)&0x80 != 0)
	}
}

func (c *converter) strings(b []byte) {
	for len(b) > 0 {
		item, rest, ended := bytes.Cut(b, []byte{0})
		if !ended {
			c.failf("an array of String is cut short")
		}
		c.item()
		c.text(item)
		b = rest
	}
}
