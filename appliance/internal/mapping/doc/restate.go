package doc

import (
	"bytes"
	"slices"
)

// This file writes rows the way that their source expects them, so that a row which has
// failed can be mended and handed in again.

// filler stands for a line that the options leave out.
const filler = "skipped\r\n"

// Restate implements FormatOptions.
func (o *CSVOptions) Restate(d *Doc) ([]byte, error) {
	w := &CSVOptions{Separator: o.Separator, Verbatim: o.Verbatim, Columns: o.Columns, NoHeader: true, marksFrom: o}
	rows, err := d.Write(nil, 0, &WriteOptions{Format: CSV, Own: w})
	if err != nil {
		return nil, err
	}
	var header []byte
	if len(o.Columns) == 0 {
		w.NoHeader = false
		whole, err := d.Write(nil, 0, &WriteOptions{Format: CSV, Own: w})
		if err != nil {
			return nil, err
		}
		header = whole[:len(whole)-len(rows)]
	}
	return slices.Concat(fillers(o.HeaderLine-1), header, fillers(o.SkipFirst), rows, fillers(o.SkipLast)), nil
}

// Restate implements FormatOptions.
func (o *FixedOptions) Restate(d *Doc) ([]byte, error) {
	return d.Write(fillers(o.SkipFirst), 0, &WriteOptions{Format: Fixed, Own: o})
}

// Restate implements FormatOptions. It fails, since no workbook can be written.
func (o *XLSXOptions) Restate(d *Doc) ([]byte, error) {
	return d.Write(nil, 0, &WriteOptions{Format: XLSX, Own: o})
}

func fillers(count int) []byte { return bytes.Repeat([]byte(filler), max(count, 0)) }

// writesComma reports whether the numbers of a column are written with a decimal comma.
func (o *CSVOptions) writesComma(column string) bool {
	reader := o.marksFrom
	if reader == nil {
		return o.Decimal == ','
	}
	if reader.Verbatim {
		return false // it has respelled nothing
	}
	for _, typed := range reader.Types {
		if (typed.Key == column || typed.Key == EscapeKey(column)) && typed.Value != NumberColumn {
			return typed.Value == CommaColumn
		}
	}
	return reader.Decimal == ','
}
