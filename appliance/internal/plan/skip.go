package plan

import (
	"slices"
	"unicode/utf8"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/translate"
)

// skip stands for a translation whose result nothing reads, and fails as it would.
func (t *translation) skip(f *frame) flow {
	in, fault := t.input(f)
	if fault == nil && !allFitsXML(in) {
		_, fault = t.runWhole(f, true)
	}
	if fault != nil {
		return f.fail(fault)
	}
	return next
}

// allFitsXML is fitsXML for a translation's input and parameters.
func allFitsXML(in translate.Input) bool {
	return fitsXML(in.Tree) && !slices.ContainsFunc(in.Params, func(p translate.Param) bool {
		return !isXMLText([]byte(p.Value.Text)) || p.Doc != nil && p.Doc != in.Tree && !fitsXML(p.Doc)
	})
}

// fitsXML reports whether XML can hold every character of a tree. JSON and CSV
// allow some that it cannot.
func fitsXML(tree *doc.Doc) bool {
	if tree.ReadAsXML() {
		return true
	}
	for n := range tree.Nodes {
		if tree.Nodes[n].Kind > doc.Element && !isXMLText(tree.Value(doc.ID(n))) {
			return false
		}
	}
	return true
}

func isXMLText(text []byte) bool {
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b-' ' < utf8.RuneSelf-' ', b == '\n', b == '\t', b == '\r':
		case b < ' ':
			return false
		default:
			r, size := utf8.DecodeRune(text[i:])
			if i += size - 1; size == 1 || r == 0xFFFE || r == 0xFFFF {
				return false
			}
		}
	}
	return true
}
