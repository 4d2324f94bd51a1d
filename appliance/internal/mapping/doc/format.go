package doc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Format is a way of writing a tree as bytes. Its number is stored with messages,
// so a format keeps its number for good, and no number is used twice.
type Format uint8

// Detect stands for the format that the bytes look like.
const Detect Format = 0

// formats is the table of formats. Each declares its number and its entry in a
// file of its own. Detection asks them in the order of their numbers.
var formats []*formatSpec

// The table is filled here because readers and writers refer to it.
func init() { //nolint:gochecknoinits // an initializer would be a cycle
	formats = []*formatSpec{
		Detect:    {name: "detect"},
		XML:       &xmlFormat,
		JSON:      &jsonFormat,
		JSONLines: &jsonLinesFormat,
		CSV:       &csvFormat,
		PlainText: &textFormat,
		Fixed:     &fixedFormat,
		XLSX:      &xlsxFormat,
	}
}

// formatSpec is all that the appliance knows of a format.
type formatSpec struct {
	// name is the format's name in YAML and on the command line.
	name      string
	mediaType string
	// extensions decide the format of a file whose bytes do not tell.
	extensions []string
	structure  Structure
	// selfContained says that the bytes need neither options nor a site's encoding to be read.
	selfContained bool
	// mayBeBlank lets an input hold nothing but white space.
	mayBeBlank bool
	// needsOptions says that nothing can be read or written without the format's own options.
	needsOptions bool
	// rewrittenAs, if set, is the format of the trees that are read from this one. It is
	// for a format that has no writer, or one that cannot write just any tree.
	rewrittenAs Format
	// magic, if set, starts each input of a format that is no text. Its detect and read
	// get the bytes as they are.
	magic string
	// memoryFactor is the measured size of a tree for each byte of a usual input.
	memoryFactor int

	// detect, if set, recognises the format by a text without leading space.
	detect func(text []byte) bool
	// read builds the tree of a text, which is valid UTF-8 unless ownCheck is set.
	// It and write take their options by value, which keeps those off the heap.
	read func(d *Doc, text []byte, o Options) error
	// ownCheck, if set, is the check that read makes of the characters. It gives the
	// offset of the first that is not allowed and why, or a nil error.
	ownCheck func(text []byte) (int, error)
	// write, if set, appends the node n to dst in UTF-8. Only XML heeds the encoding itself.
	write func(d *Doc, dst []byte, n ID, o WriteOptions) ([]byte, error)
	// split, if set, reads an input a part at a time.
	split func(s *splitter) error
	// nodes, if set, estimates the nodes of a text without reading it.
	nodes func(text []byte) int
	// options, if set, declares what the key with the format's name takes.
	options func() site.Type[FormatOptions]
}

// Structure is what the root of a format's trees holds.
type Structure uint8

// The structures.
const (
	// Markup is one element, with attributes, namespaces and text among its children.
	Markup Structure = iota + 1
	// Value is one JSON value.
	Value
	// Values is a list of JSON values, each an item.
	Values
	// Rows is a table: a list of rows, each with an element for each column.
	Rows
	// Characters is one text.
	Characters
)

// FormatOptions are the options that only one format has.
type FormatOptions interface {
	Format() Format
	// Check returns an error for options that could never work.
	Check() error
	// Reinterprets reports whether a reader without these options would find other
	// data in the same bytes, so that they cannot be passed on in place of the tree.
	Reinterprets() bool
	// ReadBack returns the options that read what these have written.
	ReadBack() FormatOptions
	// Restate writes a table so that these options read it as it is.
	Restate(d *Doc) ([]byte, error)
}

// Formats returns all the formats.
func Formats() []Format {
	var all []Format
	for f := Detect + 1; int(f) < len(formats); f++ {
		if formats[f] != nil {
			all = append(all, f)
		}
	}
	return all
}

// FormatNames returns the names of all the formats.
func FormatNames() []string {
	var names []string
	for _, f := range Formats() {
		names = append(names, f.String())
	}
	return names
}

// ParseFormat returns the format of that name. The empty name is Detect.
func ParseFormat(name string) (Format, error) {
	names := FormatNames()
	if i := slices.Index(names, name); i >= 0 {
		return Formats()[i], nil
	}
	if name == "" {
		return Detect, nil
	}
	return Detect, fmt.Errorf("no format %q (there are %s)%s", name, strings.Join(names, ", "), diag.Suggest(name, names))
}

// StoredFormat returns the format with a stored number, and whether there is one.
func StoredFormat(number uint64) (Format, bool) {
	if number >= uint64(len(formats)) || formats[number] == nil {
		return Detect, false
	}
	return Format(number), true
}

// String returns the format's name in YAML and on the command line.
func (f Format) String() string { return formats[f].name }

// MediaType returns the format's media type, or "" for Detect.
func (f Format) MediaType() string { return formats[f].mediaType }

// Structure returns what the format's trees hold, or 0 for Detect.
func (f Format) Structure() Structure { return formats[f].structure }

// SelfContained reports whether bytes of this format are read alike wherever
// they go, without options.
func (f Format) SelfContained() bool { return formats[f].selfContained }

// CanSplit reports whether Split reads this format.
func (f Format) CanSplit() bool { return formats[f].split != nil || f.isBinary() }

func (f Format) isBinary() bool { return formats[f].magic != "" }

// CheckOptions returns an error if the format cannot do without options, and has none.
func (f Format) CheckOptions(own FormatOptions) error {
	if formats[f].needsOptions && (own == nil || own.Format() != f) {
		return fmt.Errorf("the format %s needs its options, under the key %[1]q", f)
	}
	return nil
}

// MemoryFactor returns the bytes that a tree takes for each byte of a usual input.
// For Detect it is the largest of any text. TreeSize is closer, where the bytes are at hand.
func (f Format) MemoryFactor() int {
	factor := formats[f].memoryFactor
	if f == Detect {
		for _, each := range Formats() {
			if !each.isBinary() {
				factor = max(factor, each.MemoryFactor())
			}
		}
	}
	return factor
}

// HasOptions reports whether the format has options of its own.
func (f Format) HasOptions() bool { return formats[f].options != nil }

// OptionsType declares the options of a format that has some.
func (f Format) OptionsType() site.Type[FormatOptions] { return formats[f].options() }
