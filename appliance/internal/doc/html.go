package doc

import (
	"bytes"
	"cmp"
	"fmt"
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
	replaced // a meta element that gives way to ours
)

func htmlElement(name string) htmlTraits {
	switch strings.ToLower(name) {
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

func isURIAttribute(element, name string) bool {
	switch name {
	case "action", "archive", "background", "cite", "classid", "codebase", "data", "datasrc", "href",
		"longdesc", "profile", "src", "usemap":
		return true
	case "name":
		return strings.EqualFold(element, "a")
	}
	return false
}

func (s *Serializer) htmlAttribute(name string, value []byte) {
	f, lower := s.top(), strings.ToLower(name)
	if f.html&metaElement != 0 && lower == "http-equiv" && bytes.EqualFold(bytes.TrimSpace(value), []byte("content-type")) &&
		s.o.IncludeContentType != No && s.open[len(s.open)-2].html&headElement != 0 {
		f.html |= replaced
	}
	s.write(" ", name)
	if s.html && isBooleanAttribute(lower) && strings.EqualFold(name, string(value)) {
		return
	}
	where := inAttribute
	if s.html {
		where = inHTMLAttribute
	}
	s.write(`="`)
	if s.o.EscapeURIAttributes != No && isURIAttribute(f.name, lower) {
		s.escapeUnmapped(escapeURI(value), where)
	} else {
		s.escape(value, where)
	}
	s.write(`"`)
	s.checkLimit()
}

// escapeURI percent-encodes all but printable ASCII.
func escapeURI(uri []byte) []byte {
	if !bytes.ContainsFunc(uri, func(r rune) bool { return r < ' ' || r > '~' }) {
		return uri
	}
	var escaped []byte
	for _, c := range norm.NFC.Bytes(uri) {
		if c < ' ' || c > '~' {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return escaped
}

// contentType writes the meta element that names the encoding.
func (s *Serializer) contentType() {
	if s.o.IncludeContentType == No {
		return
	}
	s.child(false)
	head := s.top()
	prefix := head.name[:len(head.name)-len("head")]
	s.write("<", prefix, `meta http-equiv="Content-Type" content="`)
	s.escapeUnmapped([]byte(cmp.Or(s.o.MediaType, "text/html")+"; charset="+cmp.Or(s.o.Encoding, "UTF-8")), inAttribute)
	if s.write(`"`); !s.html {
		s.write(" /")
	}
	s.write(">")
	head.lastBlock = true
}

func (s *Serializer) endHTML() {
	f := s.top()
	empty := s.inTag
	if empty && f.html&void != 0 && !s.html {
		s.write(" /")
	}
	s.closeTag()
	if empty && f.html&headElement != 0 {
		s.contentType()
	}
	if f.html&void == 0 || !empty && !s.html {
		if s.indent {
			s.breakBeforeEnd()
		}
		s.write("</", f.name, ">")
	}
	s.open = s.open[:len(s.open)-1]
	s.top().lastBlock = f.html&block != 0
	if f.html&replaced != 0 && s.err == nil {
		s.out = s.out[:f.start]
		for len(s.breaks) > 0 && s.breaks[len(s.breaks)-1].at >= f.start {
			s.breaks = s.breaks[:len(s.breaks)-1]
		}
	}
}
