package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/process"
)

// recordVersion leads everything that a plan has stored: $state, the pieces of
// aggregates, and what a failed part needs to go on.
const recordVersion = 1

// record is a stored value that is being written: numbers and counted bytes.
type record []byte

func newRecord(dst []byte) record { return append(dst, recordVersion) }

func (r record) number(n uint64) record { return binary.AppendUvarint(r, n) }
func (r record) text(s string) record   { return append(r.number(uint64(len(s))), s...) }
func (r record) bytes(b []byte) record  { return append(r.number(uint64(len(b))), b...) }

func (r record) flag(b bool) record {
	if b {
		return r.number(1)
	}
	return r.number(0)
}

func (r record) time(t time.Time) record {
	return r.number(uint64(t.Unix())).number(uint64(t.Nanosecond()))
}

func (r record) meta(m *Meta) record {
	r = r.text(m.ID).text(m.Topic).text(m.File).time(m.Time).number(uint64(len(m.Headers)))
	for _, h := range m.Headers {
		r = r.text(h.Name).text(h.Value)
	}
	return r
}

// reading is a record that is being read. After an error it gives zeros.
type reading struct {
	rest []byte
	err  error
}

var errDamaged = errors.New("it is damaged")

func readRecord(data []byte) *reading {
	r := &reading{rest: data}
	if version := r.number(); version != recordVersion && r.err == nil {
		r.rest, r.err = nil, fmt.Errorf("it has version %d, from a newer Sluice", version)
	}
	return r
}

func (r *reading) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.damaged()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *reading) damaged() {
	if r.rest = nil; r.err == nil {
		r.err = errDamaged
	}
}

// count reads the number of things that follow, each of at least a byte.
func (r *reading) count() int {
	n := r.number()
	if n > uint64(len(r.rest)) {
		r.damaged()
		return 0
	}
	return int(n)
}

func (r *reading) bytes() []byte {
	n := r.count()
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

func (r *reading) text() string    { return string(r.bytes()) }
func (r *reading) time() time.Time { return time.Unix(int64(r.number()), int64(r.number())).UTC() }

func (r *reading) meta() *Meta {
	m := &Meta{ID: r.text(), Topic: r.text(), File: r.text(), Time: r.time()}
	for range r.count() {
		m.Headers = append(m.Headers, Field{r.text(), r.text()})
	}
	return m
}

func (r *reading) fault(what string) *Fault {
	if r.err == nil {
		return nil
	}
	return Faultf(Invalid, "cannot read the stored %s: %v", what, r.err)
}

// shortKey keeps a key from a message short enough for the store.
func shortKey(key string) string {
	const longest = 64
	if len(key) <= longest {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return "#" + hex.EncodeToString(sum[:]) // longer than any key that is kept as it is
}

// How a message is stored.
const (
	storedBytes = iota // as it came
	storedText
	storedJSON
	storedNodes
)

// storeMessage appends m so that reading gives the same tree and the same format.
// Unless it is XML or JSON bytes or holds only what JSON can say, number
// spellings with exponents and empty arrays are lost.
func (f *frame) storeMessage(r record, m *message) (record, *Fault) {
	tree, fault := m.open(f.limits)
	switch {
	case fault != nil && m.form == asBytes:
		return r.number(storedBytes).number(uint64(doc.Detect)).bytes(m.raw), nil
	case fault != nil:
		return r, fault
	case m.output != nil: // the same, whether a translation was handed on as a tree or not
		data, fault := f.appendSerialized(nil, m)
		return r.number(storedBytes).number(uint64(doc.XML)).bytes(data), fault
	case m.isText():
		return r.number(storedText).number(uint64(doc.Detect)).bytes(tree.StringValue(0)), nil
	case tree.Format != doc.CSV && m.isPlain(tree.Format):
		return r.number(storedBytes).number(uint64(tree.Format)).bytes(m.raw), nil
	case tree.Format != doc.XML && isData(tree):
		data, err := tree.Write(f.scratch[:0], 0, &doc.WriteOptions{Format: doc.JSON})
		if f.scratch = data; err == nil {
			return r.number(storedJSON).number(uint64(tree.Format)).bytes(data), nil
		}
	}
	return r.number(storedNodes).number(uint64(tree.Format)).nodes(tree), nil
}

// isData reports whether JSON can say all that a tree holds.
func isData(tree *doc.Doc) bool {
	for i, n := range tree.Nodes {
		switch {
		case n.Kind == doc.Text && tree.Nodes[n.Parent].End == n.Parent+2 && n.Parent != 0:
			if text := tree.Value(doc.ID(i)); tree.Nodes[n.Parent].Flags&doc.IsNumber != 0 && text[len(text)-1] > '9' {
				return false // NaN or Infinity
			}
		case n.Kind > doc.Element:
			return false
		}
	}
	return true
}

// storedFlags fixes the bits that stand for doc's flags in a record.
var storedFlags = [...]doc.Flags{doc.IsNumber, doc.IsBoolean, doc.IsNull, doc.IsObject, doc.IsArray, doc.IsWrapper, doc.InArray}

func (r record) nodes(tree *doc.Doc) record {
	r = r.number(uint64(len(tree.Names)))
	for _, name := range tree.Names {
		r = r.text(name.URI).text(name.Prefix).text(name.Local)
	}
	r = r.number(uint64(len(tree.Nodes)))
	for i, n := range tree.Nodes {
		r = r.number(uint64(n.Kind)).number(uint64(n.Name))
		if n.Kind > doc.Element {
			r = r.bytes(tree.Value(doc.ID(i)))
			continue
		}
		var bits uint64
		for bit, flag := range storedFlags {
			if n.Flags&flag != 0 {
				bits |= 1 << bit
			}
		}
		r = r.number(bits).number(uint64(n.End))
	}
	return r
}

func (r *reading) nodes() *doc.Doc {
	var b doc.Builder
	names := make([]doc.Name, r.count())
	for i := range names {
		names[i] = doc.NewName(r.text(), r.text(), r.text())
	}
	var ends []uint64
	for i := range uint64(r.count()) {
		for ; len(ends) > 1 && ends[len(ends)-1] <= i; ends = ends[:len(ends)-1] {
			b.End()
		}
		kind, index := doc.Kind(r.number()), r.number()
		if index >= uint64(len(names)) {
			r.damaged()
			break
		}
		switch name := &names[index]; kind {
		case doc.Root, doc.Element:
			if kind == doc.Element {
				b.Start(name)
			}
			for bit, bits := 0, r.number(); bit < len(storedFlags); bit++ {
				b.AddFlags(storedFlags[bit] * doc.Flags(bits>>bit&1))
			}
			ends = append(ends, r.number())
		case doc.Namespace:
			b.Namespace(name.Local, r.text())
		case doc.Attribute:
			b.Attribute(name, r.bytes())
		case doc.Comment:
			b.Comment(r.bytes())
		case doc.Instruction:
			b.Instruction(name.Local, r.bytes())
		default:
			b.Text(r.bytes())
		}
	}
	return b.Finish()
}

// storedDecodings says how stored bytes of each format are read.
var storedDecodings = [...]process.Decoding{
	doc.XML:       {Format: process.Format{Syntax: doc.XML}},
	doc.JSON:      {Format: process.Format{Syntax: doc.JSON}},
	doc.JSONLines: {Format: process.Format{Syntax: doc.JSONLines}},
	doc.CSV:       {Format: process.Format{Text: true}}, // CSV is never stored as bytes, so text has its place
}

// loadMessage reads what storeMessage wrote. It never returns nil.
func (f *frame) loadMessage(r *reading) *message {
	form, format := r.number(), doc.Format(min(r.number(), uint64(doc.CSV)))
	var tree *doc.Doc
	switch form {
	case storedBytes, storedText:
		if form == storedText {
			format = doc.CSV
		}
		m := f.bytesMessage(r.bytes())
		m.decoding = &storedDecodings[format]
		return m
	case storedJSON:
		var err error
		if tree, err = doc.Parse(r.bytes(), doc.Options{Format: doc.JSON, Limits: doc.Limits{Size: doc.MaxSize, Depth: doc.MaxDepth}}); err != nil {
			r.damaged()
			return f.emptyMessage()
		}
	default:
		tree = r.nodes()
	}
	tree.Format = format
	return f.treeMessage(tree)
}
