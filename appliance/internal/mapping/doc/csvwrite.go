package doc

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/message"
)

// csvWriter writes a tree as a table. Nested members become columns named by
// their path, such as address.city.
type csvWriter struct {
	d         *Doc
	o         *CSVOptions
	separator byte
	out       []byte

	names   []string
	columns map[string]int
	// values holds the latest node for each column.
	values []ID
	// above holds, by column, the attribute of an element around the rows that fills it.
	above map[int]ID
	path  []byte
	depth int
	err   error
}

func (d *Doc) writeCSV(dst []byte, n ID, o WriteOptions) ([]byte, error) {
	own := csvOptions(o.Own)
	if err := own.Check(); err != nil {
		return nil, err
	}
	rows, around := d.rows(n)
	w := csvWriter{d: d, o: own, separator: byte(cmp.Or(own.Separator, ',')), out: dst, columns: map[string]int{}}
	for _, name := range own.Columns {
		w.addColumn(name)
	}
	w.addAbove(around, rows)
	if len(own.Columns) == 0 {
		for _, row := range rows {
			w.gather(row)
		}
	}
	if len(rows) == 0 && len(w.above) > 0 {
		rows = around[len(around)-1:] // one row, to hold the attributes
	}
	w.header()
	limit := cmp.Or(o.Limit, message.MaxSize) // sparse rows make a table far larger than its tree
	for _, row := range rows {
		w.gather(row)
		if w.err != nil {
			break
		}
		w.row(row)
		if len(w.out)-len(dst) > limit {
			return nil, outputTooLarge(limit)
		}
	}
	return w.out, w.err
}

// isTable reports whether n holds the rows of a CSV input, and nothing else.
func (d *Doc) isTable(n ID) bool {
	if first := d.FirstElement(n); first != 0 {
		return d.Name(first).Local == rowName && d.Nodes[first].Flags&InArray != 0 && d.isList(n)
	}
	empties := d.emptiesAt(n, n+1)
	return len(empties) == 1 && d.Names[empties[0].name].Local == rowName
}

// isList reports whether the child elements of n all have one name.
func (d *Doc) isList(n ID) bool {
	first := d.FirstElement(n)
	for c := range d.Elements(n) {
		if d.Name(c).Local != d.Name(first).Local {
			return false
		}
	}
	return true
}

// rows finds the records: it goes down through lone wrappers to the first
// list. Without a list, what it arrives at is the one record. It also returns
// the wrappers, the outermost first.
func (d *Doc) rows(n ID) (rows, around []ID) {
	for d.isList(n) {
		list := slices.Collect(d.Elements(n))
		switch {
		case len(list) == 0 && !d.hasDataAttributes(n) && IsBlank(d.StringValue(n)):
			return nil, around
		case len(list) > 1 || len(list) == 1 && d.Nodes[list[0]].Flags&InArray != 0:
			return list, append(around, n)
		case len(list) == 0 || !d.hasMembers(list[0]):
			return []ID{n}, around
		}
		around = append(around, n)
		n = list[0]
	}
	return []ID{n}, around
}

func (d *Doc) hasDataAttributes(n ID) bool {
	for a := range d.Attributes(n) {
		if d.isData(a) {
			return true
		}
	}
	return false
}

// addAbove makes each attribute of the elements around the rows a column, with its value
// in every row. If its name is taken, the column has the element's name before it.
func (w *csvWriter) addAbove(around, rows []ID) {
	d := w.d
	var all *csvWriter // knows every column that the rows have
	for _, n := range around {
		w.checkNoText(n)
		for a := range d.Attributes(n) {
			if !d.isData(a) {
				continue
			}
			if all == nil {
				all = &csvWriter{d: d, o: &CSVOptions{}, columns: map[string]int{}}
				for _, row := range rows {
					all.gather(row)
					all.err = nil // the columns that are chosen may avoid it
				}
			}
			name := UnescapeKey(d.Name(a).Local)
			for outer := n; ; outer = d.Nodes[outer].Parent {
				if _, taken := all.columns[name]; !taken {
					break
				}
				name = UnescapeKey(d.Name(outer).Local) + "." + name
			}
			all.addColumn(name)
			if len(w.o.Columns) == 0 {
				w.addColumn(name)
			}
			if i, chosen := w.columns[name]; chosen {
				declareOnce(&w.above, i, a)
			}
		}
	}
}

// checkNoText fails if an element has text beside its elements, unless columns are chosen.
func (w *csvWriter) checkNoText(n ID) {
	d := w.d
	for c := range d.Children(n) {
		if d.Nodes[c].Kind == Text && !IsBlank(d.Value(c)) && len(w.o.Columns) == 0 && w.err == nil {
			w.err = d.valueError(n, "has the text %q, which no column of CSV would hold; choose columns", shorten(d.Value(c)))
		}
	}
}

func (w *csvWriter) addColumn(name string) int {
	declareOnce(&w.columns, name, len(w.names))
	w.names = append(w.names, name)
	w.values = append(w.values, 0)
	return len(w.names) - 1
}

// gather fills values from a row, and adds the columns that are new.
func (w *csvWriter) gather(row ID) {
	w.path = w.path[:0]
	w.members(row, row)
}

func (w *csvWriter) members(row, n ID) {
	d := w.d
	parent := len(w.path)
	leaf := true
	for c := n + 1; c < d.Nodes[n].End && w.err == nil; c = d.Nodes[c].End {
		kind := d.Nodes[c].Kind
		if kind != Element && (kind != Attribute || !d.isData(c)) {
			continue
		}
		leaf = leaf && kind != Element
		if n != row {
			w.path = append(w.path, '.')
		}
		w.path = append(w.path, UnescapeKey(d.Name(c).Local)...)
		w.depth++
		if w.depth > message.DefaultDepth {
			w.err = d.valueError(c, "is nested too deep for a column of CSV")
		}
		w.members(row, c)
		w.depth--
		w.path = w.path[:parent]
	}
	if !leaf || n == 0 {
		w.checkNoText(n)
		if _, chosen := w.columns[string(w.path)]; chosen && n != row && len(w.o.Columns) > 0 && w.err == nil {
			w.err = d.valueError(n, "has members, but the column %q holds one value; name each as %[1]s.NAME", shorten(w.path))
		}
		return
	}
	if (d.Nodes[n].Flags&(IsObject|IsArray) != 0 || d.hasMembers(n)) && IsBlank(d.StringValue(n)) {
		return
	}
	if n == row {
		w.path = append(w.path, UnescapeKey(d.Name(n).Local)...)
	}
	w.set(row, n)
}

// set makes n the value of the column that path names.
func (w *csvWriter) set(row, n ID) {
	i, known := w.columns[string(w.path)]
	switch {
	case w.err != nil || !known && len(w.o.Columns) > 0:
		return
	case !known && len(w.names) == maxColumns:
		w.err = fmt.Errorf("the CSV would have more than %d columns, which is a fixed limit", maxColumns)
		return
	case !known:
		i = w.addColumn(string(w.path))
	}
	if before := w.values[i]; before != n && w.inRow(before, row) {
		w.err = w.d.valueError(
			n,
			"has several values in one row, but the column %q holds one; split the message, or choose columns",
			shorten(w.path),
		)
	}
	w.values[i] = n
}

// inRow tells a row's values from those that earlier rows left.
func (w *csvWriter) inRow(n, row ID) bool { return n != 0 && n >= row && n < w.d.Nodes[row].End }

func (w *csvWriter) header() {
	if w.o.ByteOrderMark {
		w.out = append(w.out, byteOrderMark...)
	}
	if w.o.NoHeader || len(w.names) == 0 {
		return
	}
	for i, name := range w.names {
		w.cell(i, []byte(name))
	}
	w.out = append(w.out, "\r\n"...)
}

func (w *csvWriter) row(row ID) {
	if len(w.names) == 0 {
		return
	}
	start := len(w.out)
	for i, name := range w.names {
		var text []byte
		column := w.columns[name]
		if n := cmp.Or(w.above[column], w.values[column]); w.inRow(n, row) || n != 0 && n == w.above[column] {
			text = w.d.StringValue(n)
			if w.o.writesComma(name) && (w.d.Nodes[n].Flags&IsNumber != 0 || isJSONNumber(text)) {
				text = bytes.Replace(text, []byte("."), []byte(","), 1)
			}
		}
		w.cell(i, text)
	}
	if len(w.out)-start == len(w.names)-1 { // readers pass over a row of bare separators
		w.out = slices.Insert(w.out, start, '"', '"')
	}
	w.out = append(w.out, "\r\n"...)
}

func (w *csvWriter) cell(column int, text []byte) {
	if column > 0 {
		w.out = append(w.out, w.separator)
	}
	guarded := !w.o.Verbatim && isFormula(text)
	// Any usual separator is quoted: a spreadsheet may split at another than ours.
	quoted := bytes.ContainsAny(text, "\"\r\n;\t|") || bytes.IndexByte(text, w.separator) >= 0 ||
		len(text) != len(bytes.TrimSpace(text)) || len(text) == 0 && len(w.names) == 1
	// A decimal comma needs no quotes, unless no header shows the separator to an exact reader.
	quoted = quoted || bytes.IndexByte(text, ',') >= 0 && (!isNumber(text) || w.o.Verbatim && w.o.NoHeader)
	if quoted {
		w.out = append(w.out, '"')
	}
	if guarded {
		w.out = append(w.out, '\'')
	}
	if !quoted {
		w.out = append(w.out, text...)
		return
	}
	for _, c := range text {
		w.out = append(w.out, c)
		if c == '"' {
			w.out = append(w.out, '"')
		}
	}
	w.out = append(w.out, '"')
}

// isFormula reports whether a spreadsheet would run a cell instead of showing it.
func isFormula(text []byte) bool {
	if len(text) > 0 && (text[0] == '\t' || text[0] == '\r') {
		return true
	}
	text = bytes.TrimSpace(text)
	return len(text) > 1 && strings.IndexByte("=+-@", text[0]) >= 0 && !isNumber(text) && !isJSONNumber(text)
}
