package doc

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const xhtmlNamespace = "http://www.w3.org/1999/xhtml"

// htmlTraits say how an HTML element is written. They are 0 for other elements.
type htmlTraits uint16

const (
	inline htmlTraits = 1 << iota
	block
	void       // it has no end tag
	rawText    // its text is not escaped
	keepsSpace // white space in it shows
	paragraph  // no line is broken directly inside it
	headElement
	metaElement
	namesType // a meta element with http-equiv="Content-Type"
)

// htmlName has room for the longest name that HTML's rules ask for.
type htmlName [len("blockquote")]byte

// lower returns a name in lower case, or nothing if it is too long to be one of HTML's.
func (n *htmlName) lower(name string) []byte {
	if len(name) > len(n) {
		return nil
	}
	for i := range len(name) {
		n[i] = name[i]
		if n[i]-'A' <= 'Z'-'A' {
			n[i] += 'a' - 'A'
		}
	}
	return n[:len(name)]
}

func htmlElement(name string) htmlTraits {
	switch string(new(htmlName).lower(name)) {
	case "br", "img", "input", "basefont", "embed", "source", "track", "wbr":
		return inline | void
	case "area", "base", "col", "frame", "hr", "isindex", "link", "param":
		return block | void
	case "meta":
		return block | void | metaElement
	case "head":
		return block | headElement
	case "script":
		return inline | rawText | keepsSpace
	case "style":
		return block | rawText | keepsSpace
	case "textarea":
		return inline | keepsSpace
	case "pre":
		return block | keepsSpace | paragraph
	case "p":
		return block | paragraph
	case "address", "blockquote", "body", "caption", "center", "colgroup", "dd", "dir", "div", "dl", "dt",
		"fieldset", "form", "frameset", "h1", "h2", "h3", "h4", "h5", "h6", "html", "legend", "li", "menu",
		"noframes", "noscript", "ol", "optgroup", "option", "table", "tbody", "td", "tfoot", "th", "thead",
		"title", "tr", "ul":
		return block
	}
	return inline
}

func isBooleanAttribute(name string) bool {
	switch name {
	case "checked", "compact", "declare", "defer", "disabled", "ismap", "multiple", "nohref", "noresize",
		"noshade", "nowrap", "readonly", "selected":
		return true
	}
	return false
}

func (s *Serializer) isURIAttribute(element, name string) bool {
	switch name {
	case "action", "href", "src":
		return true
	case "archive", "background", "cite", "classid", "codebase", "data", "datasrc", "longdesc", "profile", "usemap":
		return !s.likeLibxslt()
	case "name":
		return strings.EqualFold(element, "a")
	}
	return false
}

func (s *Serializer) htmlAttribute(name string, value []byte) {
	f := s.top()
	lower := string(new(htmlName).lower(name))
	s.out = append(append(s.out, ' '), name...)
	if s.html && isBooleanAttribute(lower) && (strings.EqualFold(name, string(value)) || len(value) == 0 && s.likeLibxslt()) {
		return
	}
	where := inAttribute
	if s.html {
		where = inHTMLAttribute
	}
	s.out = append(s.out, '=', '"')
	start := len(s.out)
	if s.o.EscapeURIAttributes != No && s.isURIAttribute(f.name, lower) {
		s.escapeUnmapped(s.escapeURI(value), where)
	} else {
		s.escape(value, where)
	}
	if f.html&metaElement != 0 {
		s.noteMetaAttribute(lower, value, start)
	}
	s.out = append(s.out, '"')
	s.checkLimit()
}

// escapeURI percent-encodes all but printable ASCII, and for XSLT 1.0 also the
// ASCII that no URI may have.
func (s *Serializer) escapeURI(uri []byte) []byte {
	strict := s.likeLibxslt()
	if strict {
		uri = uri[skipSpace(uri, 0):]
	} else {
		uri = norm.NFC.Bytes(uri)
	}
	needsEscape := func(c byte) bool {
		switch c {
		case ' ', '"', '$', '[', '\\', ']', '^', '`', '{', '|', '}':
			return strict
		}
		return c < ' ' || c > '~'
	}
	if !slices.ContainsFunc(uri, needsEscape) {
		return uri
	}
	escaped := make([]byte, 0, len(uri))
	for _, c := range uri {
		if needsEscape(c) {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

func (s *Serializer) endHTML() {
	f := s.top()
	empty := s.inTag
	if empty && f.html&void != 0 && !s.html {
		s.write(" /")
	}
	s.closeTag()
	if empty {
		s.startContent()
	}
	if s.meta.owner == len(s.open) {
		s.insertContentType()
	}
	if f.html&void == 0 || !empty && !s.html {
		if s.indent {
			s.breakBeforeEnd()
		}
		s.out = append(append(append(s.out, '<', '/'), f.name...), '>')
	}
	s.open = s.open[:len(s.open)-1]
	s.top().lastBlock = f.html&block != 0
	if f.html&namesType != 0 && s.err == nil && s.o.IncludeContentType != No {
		s.endContentType(f)
	}
}
