package site

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// nameColumn is the column of a Table's file that holds the keys of the map.
const nameColumn = "name"

// UseFolder says where the files are that a Table names.
func (d *Decoder) UseFolder(f Folder) { d.folder = f }

// Tables names the files that were read for a Table, which a bundle must carry.
func (d *Decoder) Tables() []string { return d.tables }

// Table takes a map of objects, or the name of a CSV file in the site that stands
// for one. The file's column "name" has the map's keys, and each other column is a
// key of the objects. An empty cell leaves its key out.
func Table[T any](t Type[T]) Type[[]Entry[T]] {
	entries := Map(t)
	return Either(entries, Convert(File().Called("a CSV file"), func(d *Decoder, n *Node, name string) []Entry[T] {
		data, err := d.folder.Read(name)
		if err != nil {
			d.ReportAt(n.Pos, err)
			return nil
		}
		d.tables = append(d.tables, name)
		return entries.Decode(d, d.parseTable(name, data))
	}))
}

// parseTable reads a Table's file as a Mapping, or returns nil.
func (d *Decoder) parseTable(file string, data []byte) *Node {
	data, ok := d.plainText(file, data)
	if !ok {
		return nil
	}
	r := csv.NewReader(bytes.NewReader(data))
	r.Comma = separatorOf(data)
	r.Comment = '#'
	r.FieldsPerRecord = -1
	header, err := d.readRow(file, r)
	for err == nil && filled(header) < 2 && !slices.ContainsFunc(header, isNameColumn) { // a title, or Excel's sep=;
		header, err = d.readRow(file, r)
	}
	names := slices.IndexFunc(header, isNameColumn)
	if names < 0 {
		d.Errorf(diag.Pos{File: file, Line: 1}, "the first line must name the columns, and one of them must be %q", nameColumn)
		return nil
	}
	for i, column := range header {
		column.Text = strings.ToLower(column.Text)
		if column.Text != "" && slices.ContainsFunc(header[:i], func(n *Node) bool { return n.Text == column.Text }) {
			d.Errorf(column.Pos, "two columns are named %q", column.Text)
		}
	}
	table := &Node{Form: Mapping, Pos: diag.Pos{File: file, Line: 1}}
	lines := map[string]int{}
	for err == nil {
		var row []*Node
		row, err = d.readRow(file, r)
		if filled(row) == 0 {
			continue
		}
		if len(row) != len(header) {
			d.Errorf(row[0].Pos, "this row has %d cells, and the header has %d", len(row), len(header))
			continue
		}
		name := row[names]
		switch first, twice := lines[name.Text]; {
		case name.Text == "":
			d.Errorf(name.Pos, "this row has no name")
		case twice:
			d.Errorf(name.Pos, "the name %q is already on line %d", name.Text, first)
		default:
			lines[name.Text] = name.Pos.Line
			table.Pairs = append(table.Pairs, Pair{name, rowObject(header, row, names, r.Comma)})
		}
	}
	if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
		d.Errorf(diag.Pos{File: file, Line: malformed.Line}, "%w", malformed.Err)
	}
	return table
}

func isNameColumn(cell *Node) bool { return strings.EqualFold(cell.Text, nameColumn) }

// filled counts the cells of a row that are not empty.
func filled(row []*Node) (count int) {
	for _, cell := range row {
		if cell.Text != "" {
			count++
		}
	}
	return count
}

// separatorOf returns the comma, semicolon or tab that comes first in the header.
func separatorOf(data []byte) rune {
	for line := range bytes.Lines(data) {
		at := bytes.IndexAny(line, ",;\t")
		if at >= 0 && line[0] != '#' && bytes.Contains(bytes.ToLower(line), []byte(nameColumn)) {
			return rune(line[at])
		}
	}
	return ','
}

// readRow returns io.EOF or a *csv.ParseError at the end of what can be read.
func (d *Decoder) readRow(file string, r *csv.Reader) ([]*Node, error) {
	cells, err := r.Read()
	if err != nil {
		return nil, err
	}
	row := make([]*Node, len(cells))
	for i, cell := range cells {
		line, column := r.FieldPos(i)
		row[i] = &Node{Form: Scalar, Pos: diag.Pos{File: file, Line: line, Col: column}, Text: strings.TrimSpace(cell)}
		if strings.ContainsRune(cell, notUTF8) {
			d.Errorf(row[i].Pos, "this cell is not UTF-8; save the file as CSV UTF-8")
			return nil, io.EOF
		}
	}
	return row, nil
}

// decimalComma is a number as a spreadsheet writes it where the separator is no comma. It leaves out
// one such as 1,500, whose comma may set off thousands.
var decimalComma = regexp.MustCompile(`^-?(0,\d+|\d+,(\d{1,2}|\d{4,}))%?$`)

func rowObject(header, row []*Node, names int, separator rune) *Node {
	object := &Node{Form: Mapping, Pos: row[names].Pos}
	for i, cell := range row {
		if i == names || cell.Text == "" {
			continue
		}
		if separator != ',' && decimalComma.MatchString(cell.Text) {
			cell.Text = strings.Replace(cell.Text, ",", ".", 1)
		}
		object.Pairs = append(object.Pairs, Pair{header[i], cell})
	}
	return object
}
