package doc

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/sluice/sluice/appliance/internal/site"
)

// CSV is a table whose cells are parted by a separator.
const CSV Format = 4

// rowName is the name of a table's row.
const rowName = "row"

var csvFormat = formatSpec{
	name:         "csv",
	mediaType:    "text/csv",
	extensions:   []string{".csv", ".tsv"},
	structure:    Rows,
	memoryFactor: 8,
	detect:       looksLikeCSV,
	read:         (*Doc).readCSV,
	write:        (*Doc).writeCSV,
	split:        splitCSV,
	nodes:        func(text []byte) int { return csvNodes(text, separators) },
	options: func() site.Type[FormatOptions] {
		return site.Convert(CSVType(), func(_ *site.Decoder, _ *site.Node, o CSVOptions) FormatOptions { return &o })
	},
}

// looksLikeCSV asks for two lines, since any sentence is a header without rows.
func looksLikeCSV(text []byte) bool {
	text = text[:min(len(text), sampleBytes)]
	end := bytes.IndexAny(text, "\r\n")
	if end < 0 {
		return len(text) == sampleBytes && bytes.ContainsAny(text, separators)
	}
	first := text[:end]
	rest := text[skipSpace(text, end):]
	if len(rest) == 0 || hasAt(rest, 0, "<?xml") || bytes.ContainsFunc(first, func(r rune) bool { return r < '\t' }) {
		return false
	}
	// Without a separator it is one column, if the first line could be its name.
	return bytes.ContainsAny(text, separators) || IsNCName(string(bytes.Trim(first, `" `)))
}

// csvNodes estimates the nodes of a table that has one of these separators.
func csvNodes(text []byte, candidates string) int {
	most := 0
	for i := range len(candidates) {
		most = max(most, bytes.Count(text, []byte{candidates[i]}))
	}
	return 2*most + 3*bytes.Count(text, []byte{'\n'})
}

// ColumnType says what a column of a table holds. The empty one leaves that to its cells.
type ColumnType string

// The types of column.
const (
	TextColumn   ColumnType = "text"
	NumberColumn ColumnType = "number"
	// CommaColumn and PointColumn hold numbers with that decimal mark.
	CommaColumn ColumnType = "decimal_comma"
	PointColumn ColumnType = "decimal_point"
)

// CSVOptions say how CSV is read and written; CSVType describes each. Zero values
// mean "find out, or refuse" when reading, and the RFC 4180 way when writing.
type CSVOptions struct {
	Separator, Decimal rune
	Columns            []string
	Verbatim           bool

	// For reading.
	HeaderLine                   int
	Types                        []site.Entry[ColumnType]
	SkipFirst, SkipLast          int
	KeepFirst, KeepLast, KeepAll bool
	SkipRows, KeepRows           []string
	Comments                     []string
	Rulers, EndAtEmptyRow        bool

	// For writing.
	ByteOrderMark, NoHeader bool
	// marksFrom, unless nil, are the options of a reader whose decimal marks count in place of Decimal.
	marksFrom *CSVOptions
}

// csvOptions returns the options for CSV among a caller's, or the defaults.
func csvOptions(own FormatOptions) *CSVOptions {
	if o, ok := own.(*CSVOptions); ok && o != nil {
		return o
	}
	return &CSVOptions{}
}

// Format implements FormatOptions.
func (*CSVOptions) Format() Format { return CSV }

// Check implements FormatOptions.
func (o *CSVOptions) Check() error {
	switch c := o.Separator; {
	case c < 0 || c >= utf8.RuneSelf || c == '"' || c == '\n' || c == '\r':
		return fmt.Errorf("the separator %q is not an ASCII character other than a quote or a line break", c)
	case o.Decimal != 0 && o.Decimal != '.' && o.Decimal != ',':
		return fmt.Errorf("the decimal mark %q is neither a point nor a comma", o.Decimal)
	}
	return nil
}

// Reinterprets implements FormatOptions.
func (o *CSVOptions) Reinterprets() bool {
	return len(o.Columns)+len(o.SkipRows)+len(o.Comments)+o.SkipFirst+o.SkipLast > 0 || o.Rulers || o.EndAtEmptyRow
}

// ReadBack implements FormatOptions.
func (o *CSVOptions) ReadBack() FormatOptions {
	back := &CSVOptions{Separator: o.Separator, Decimal: o.Decimal, Verbatim: o.Verbatim, KeepAll: true, HeaderLine: 1}
	if o.NoHeader {
		back.Columns = o.Columns
		back.HeaderLine = 0
	}
	return back
}

// isExact reports whether nothing is left to find out, so that each line is a row.
func (o *CSVOptions) isExact() bool { return o.Verbatim && len(o.Columns) > 0 }

// SeparatorType takes the separator of a table.
func SeparatorType() site.Type[rune] {
	return site.Parsed("one character, or tab", func(text string) (rune, error) {
		if text == "tab" || text == `\t` {
			return '\t', nil
		}
		r, size := utf8.DecodeRuneInString(text)
		if size == 0 || size < len(text) || r == '"' || r == '\n' || r == '\r' {
			return 0, errors.New(`put it in quotes, as in ";"`)
		}
		return r, nil
	})
}

func textsType() site.Type[[]string] {
	return site.OneOrList(site.Parsed("text", func(text string) (string, error) {
		if text == "" {
			return "", errors.New("it may not be empty")
		}
		return text, nil
	}))
}

// tableFields declares the options that CSV and a workbook's sheet share.
func tableFields() []site.Field[CSVOptions] {
	type options = CSVOptions
	texts := textsType()
	rows := site.Int(0, site.NoMax)
	types := site.Map(site.Choice(TextColumn, NumberColumn, CommaColumn, PointColumn))
	return []site.Field[options]{
		site.Set("decimal", site.Choice(".", ","), func(o *options, mark string) { o.Decimal, _ = utf8.DecodeRuneInString(mark) },
			"The decimal mark."),
		site.Key("columns", site.List(site.String()), func(o *options) *[]string { return &o.Columns },
			"When reading, the columns of an input that has no header. When writing, which columns, in which order."),
		site.Key("header_line", site.Int(1, site.NoMax), func(o *options) *int { return &o.HeaderLine },
			"When reading, the line that names the columns."),
		site.Key("types", types, func(o *options) *[]site.Entry[ColumnType] { return &o.Types },
			"When reading, what some columns hold. Text is never respelled, and in the others each cell must be a number or empty."),
		site.Key("skip_first", rows, func(o *options) *int { return &o.SkipFirst },
			"When reading, how many rows below the header are no data, such as a row of units."),
		site.Key("skip_last", rows, func(o *options) *int { return &o.SkipLast },
			"When reading, how many rows at the end are no data, such as a total or a trailer."),
		site.Key("skip_rows", texts, func(o *options) *[]string { return &o.SkipRows },
			"When reading, leave out each row whose first filled cell is one of these, such as `Total`."),
		site.Key("keep_first", site.Bool(), func(o *options) *bool { return &o.KeepFirst },
			"When reading, the first row is data, even if it looks like units."),
		site.Key("keep_last", site.Bool(), func(o *options) *bool { return &o.KeepLast },
			"When reading, the last row is data, even if it looks like a total."),
		site.Key("keep_rows", texts, func(o *options) *[]string { return &o.KeepRows },
			"When reading, a row whose first filled cell is one of these is data, whatever it looks like."),
		site.Key("keep_all", site.Bool(), func(o *options) *bool { return &o.KeepAll },
			"When reading, each row that no other option leaves out is data."),
		site.Key("end_at_empty_row", site.Bool(), func(o *options) *bool { return &o.EndAtEmptyRow },
			"When reading, the table ends at its first empty row, and what follows is left out."),
		site.Key("verbatim", site.Bool(), func(o *options) *bool { return &o.Verbatim },
			"Take each cell and row as it is: no trimming, no respelled numbers, no doubts about rows, no guard against formulas."),
	}
}

// CSVType declares the options of CSV.
func CSVType() site.Type[CSVOptions] {
	type options = CSVOptions
	own := []site.Field[options]{
		site.Key("separator", SeparatorType(), func(o *options) *rune { return &o.Separator },
			"What stands between cells."),
		site.Key("comment", textsType(), func(o *options) *[]string { return &o.Comments },
			"When reading, leave out each line that starts with one of these, such as `#` or `//`."),
		site.Key("rulers", site.Bool(), func(o *options) *bool { return &o.Rulers },
			"When reading, leave out lines such as `-----`, and a frame of bars around the rows."),
		site.Key("no_header", site.Bool(), func(o *options) *bool { return &o.NoHeader },
			"When writing, leave the header out."),
		site.Key("bom", site.Bool(), func(o *options) *bool { return &o.ByteOrderMark },
			"When writing, start with the mark by which Excel knows UTF-8."),
	}
	return site.Object("csv",
		"How CSV is read or written. When reading, what is left out is detected, and what is doubtful is refused. "+
			"Writing follows RFC 4180.",
		append(own, tableFields()...)...,
	).Check(func(d *site.Decoder, n *site.Node, o *options) {
		d.ReportAt(n.Pos, o.Check())
	})
}
