package optimize

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/doc"
	"github.com/sluice/sluice/appliance/internal/process"
	"github.com/sluice/sluice/appliance/internal/xpath"
	"github.com/sluice/sluice/appliance/internal/xpath/ir"
)

const xslNamespace = "http://www.w3.org/1999/XSL/Transform"

// mayFail says why a stylesheet might fail other than by a limit or by a character
// that XML cannot hold, or gives "".
// It knows a plain subset of XSLT 1.0, and doubts the rest.
func mayFail(name string, read func(string) ([]byte, error)) string {
	const unread = "the source of the stylesheet is not at hand"
	if read == nil {
		return unread
	}
	data, err := read(name)
	if err != nil {
		return unread
	}
	tree, err := doc.Parse(data, doc.Options{File: name, Format: doc.XML})
	if err != nil {
		return unread
	}
	defer tree.Release()
	s, root := sheet{tree}, tree.FirstElement(0)
	if version, _ := tree.Attr(root, "", "version"); version != "1.0" || tree.Name(root).URI != xslNamespace {
		return "only a stylesheet of version 1.0 is proven not to fail"
	}
	if n := s.doubt(root); n != 0 {
		return fmt.Sprintf("%s at %s:%d is not proven harmless", tree.Name(n).Qualified, name, tree.Line(n))
	}
	return ""
}

type sheet struct{ *doc.Doc }

// harmless gives the attributes with which an instruction cannot fail, as long as
// its expressions do not.
func harmless(instruction string) (attributes []string, ok bool) {
	list, ok := map[string]string{
		"stylesheet": "version exclude-result-prefixes", "transform": "version exclude-result-prefixes",
		"output": "method indent omit-xml-declaration encoding media-type version", "strip-space": "elements", "preserve-space": "elements",
		"template": "match name mode priority", "apply-templates": "select mode", "call-template": "name", "for-each": "select",
		"value-of": "select", "copy-of": "select", "text": "", "if": "test", "choose": "", "when": "test", "otherwise": "",
		"variable": "name select", "param": "name select", "with-param": "name select", "sort": "select order data-type",
	}[instruction]
	return strings.Fields(list), ok
}

// doubt returns the first element from n down that might fail, or 0.
func (s sheet) doubt(n doc.ID) doc.ID {
	allowed, known := harmless(s.Name(n).Local)
	isInstruction := s.Name(n).URI == xslNamespace
	// A global variable could come to depend on itself.
	if isInstruction && (!known || s.Nodes[s.Nodes[n].Parent].Parent == 0 && slices.Contains(allowed, "select") && !s.isConstant(n)) {
		return n
	}
	for a := range s.Attributes(n) {
		name, value := s.Name(a), string(s.Value(a))
		if name.URI == xslNamespace || !isInstruction && !s.isTotalText(n, value) ||
			isInstruction && name.URI == "" && (!slices.Contains(allowed, name.Local) || !s.isTotalAttribute(n, name.Local, value)) {
			return n
		}
	}
	for child := range s.Elements(n) {
		if doubted := s.doubt(child); doubted != 0 {
			return doubted
		}
	}
	return 0
}

func (s sheet) isConstant(variable doc.ID) bool {
	selects, _ := s.Attr(variable, "", "select")
	return s.FirstElement(variable) == 0 && !strings.Contains(selects, "$")
}

func (s sheet) isTotalAttribute(n doc.ID, name, value string) bool {
	switch name {
	case "select", "test", "match":
		x := s.total(n, value)
		switch instruction := s.Name(n).Local; {
		case x == nil:
			return false
		case instruction == "copy-of": // an attribute could come after a child
			return x.Facts().Type.Kinds&(ir.KindsOf(doc.Attribute)|ir.KindsOf(doc.Namespace)) == 0
		case instruction == "for-each" || instruction == "apply-templates":
			return x.Facts().Type.OnlyNodes()
		}
	case "method":
		return value == "xml" || value == "text"
	case "encoding":
		return strings.EqualFold(value, "UTF-8")
	case "version":
		return value == "1.0"
	}
	return name == "select" || name == "test" || !strings.Contains(value, "{")
}

// isTotalText checks the expressions in an attribute of a literal element.
func (s sheet) isTotalText(n doc.ID, text string) bool {
	for {
		_, rest, found := strings.Cut(text, "{")
		if !found {
			return true
		}
		var source string
		if source, text, found = strings.Cut(rest, "}"); !found || s.total(n, source) == nil {
			return false
		}
	}
}

// total checks an expression, and returns it if it cannot fail.
func (s sheet) total(n doc.ID, source string) ir.Expr {
	env := process.Env(func(prefix string) (string, bool) { return s.LookupNamespace(n, prefix) })
	env.Context = ir.SingleNode(ir.AnyKind)
	env.Variable = func(name ir.QName) *ir.Variable { return &ir.Variable{Name: name, Type: ir.Unknown} }
	if x, err := xpath.Check(source, env); err == nil && process.Total(x) {
		return x
	}
	return nil
}
