package site

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// Decoder collects what is wrong with the files read through it, so that a
// user sees every fault at once. The zero value is ready to use.
type Decoder struct {
	errors, warnings []*diag.Error

	key     string       // the key being read, for messages
	env     *environment // set only while sluice.yaml is read
	secret  bool         // the value being read must not be shown
	secrets []string

	deviceFiles []deviceFile

	folder Folder   // where a Table's file is
	tables []string // those that were read
}

// Errorf reports a fault.
func (d *Decoder) Errorf(pos diag.Pos, format string, args ...any) {
	d.errors = append(d.errors, diag.Errorf(pos, format, args...))
}

// Warnf reports something legal that is probably a mistake.
func (d *Decoder) Warnf(pos diag.Pos, format string, args ...any) {
	d.warnings = append(d.warnings, diag.Errorf(pos, format, args...))
}

// Report records err, which may be nil, a *diag.Error or several joined.
func (d *Decoder) Report(err error) { d.ReportAt(diag.Pos{}, err) }

// ReportAt is Report with a position for an error that has none of its own.
func (d *Decoder) ReportAt(pos diag.Pos, err error) {
	switch e := err.(type) { //nolint:errorlint // a wrapped error keeps its wrapper's words
	case nil:
	case *diag.Error:
		if e.Pos == (diag.Pos{}) {
			e = &diag.Error{Pos: pos, Err: e.Err}
		}
		d.errors = append(d.errors, e)
	case interface{ Unwrap() []error }:
		for _, each := range e.Unwrap() {
			d.ReportAt(pos, each)
		}
	default:
		d.errors = append(d.errors, &diag.Error{Pos: pos, Err: err})
	}
}

// Faults counts the errors so far. A caller compares two counts to skip a
// check that would only repeat what is already reported.
func (d *Decoder) Faults() int { return len(d.errors) }

// Errors returns the errors by file and line, each once.
func (d *Decoder) Errors() []*diag.Error { return ordered(d.errors) }

// Warnings returns the warnings by file and line, each once.
func (d *Decoder) Warnings() []*diag.Error { return ordered(d.warnings) }

// Err joins the errors, one to a line, or returns nil.
func (d *Decoder) Err() error {
	var all []error
	for _, e := range d.Errors() {
		all = append(all, e)
	}
	return errors.Join(all...)
}

func ordered(list []*diag.Error) []*diag.Error {
	seen := make(map[string]bool, len(list))
	list = slices.DeleteFunc(slices.Clone(list), func(e *diag.Error) bool {
		text := e.Error()
		again := seen[text]
		seen[text] = true
		return again
	})
	slices.SortStableFunc(list, func(a, b *diag.Error) int {
		return cmp.Or(cmp.Compare(a.Pos.File, b.Pos.File), cmp.Compare(a.Pos.Line, b.Pos.Line), cmp.Compare(a.Pos.Col, b.Pos.Col))
	})
	return list
}

// mismatch reports that n is not what the key being read takes.
func (d *Decoder) mismatch(n *Node, want, advice string) {
	got := n.Form.String()
	if n.Form == Scalar {
		got = strconv.Quote(n.Text)
		if d.secret || len(got) > 80 {
			got = "this value"
		}
	}
	if d.key == "" {
		d.Errorf(n.Pos, "expected %s, not %s%s", want, got, advice)
		return
	}
	d.Errorf(n.Pos, "%q takes %s, not %s%s", d.key, want, got, advice)
}

// under makes key the one that messages name, until the result is called.
func (d *Decoder) under(key string, secret bool) (restore func()) {
	outer, wasSecret := d.key, d.secret
	d.key, d.secret = key, secret || wasSecret
	return func() { d.key, d.secret = outer, wasSecret }
}
