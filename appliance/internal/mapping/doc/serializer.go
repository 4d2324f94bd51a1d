package doc

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// Serializer is a Sink that writes XML, XHTML, HTML or text. Call Reset, send
// the events, then call Finish. It can be used again and keeps its buffers.
type Serializer struct {
	// Limit is the most bytes that one output may have; 0 is no limit. Reset
	// keeps it.
	Limit int

	out  []byte
	base int // the length of the caller's prefix of out
	o    *Output
	err  error
	escaper

	method Method
	// plain is XML without indentation or CDATA sections, past its prolog.
	plain    bool
	indent   bool
	declared bool // the XML declaration has been written
	rooted   bool // the first element has been written
	inTag    bool // a start tag still lacks its >
	// cdataEnd is where the last CDATA section ended.
	cdataEnd int
	// dropping counts the open elements of a subtree that is left out.
	dropping int
	// open starts with a frame for the root.
	open []frame
	// early holds what came before the default method was known.
	early  []earlyEvent
	breaks []lineBreak
	meta   contentTypeMeta
}

var _ Sink = (*Serializer)(nil)

// frame is an open element.
type frame struct {
	name string
	// start and content are where its start tag begins and ends.
	start, content int
	// breaks is how many line breaks there were at its start.
	breaks   int
	children int
	html     htmlTraits
	cdata    bool
	// verbatim says that no white space may be added inside.
	verbatim            bool
	lastText, lastBlock bool
	// firstBreak is the index, plus one, of the break after an HTML start tag.
	firstBreak int
}

type earlyEvent struct {
	kind   Kind
	target string
	text   []byte
}

// Reset starts an output that is appended to dst. The serializer keeps o until
// Finish; nil means the defaults.
func (s *Serializer) Reset(dst []byte, o *Output) {
	if o == nil {
		o = &Output{}
	}
	*s = Serializer{Limit: s.Limit, out: dst, base: len(dst), o: o, open: append(s.open[:0], frame{}), breaks: s.breaks[:0]}
	s.err = s.configure(o)
	switch o.Method {
	case "":
	case MethodXML, MethodXHTML, MethodHTML, MethodText:
		s.begin(o.Method)
	default:
		s.fail(fmt.Errorf("no output method %q; there are xml, xhtml, html and text", o.Method))
	}
}

// Err returns the first error so far, so that a producer can stop early.
func (s *Serializer) Err() error { return s.err }

// Len returns the number of bytes written so far.
func (s *Serializer) Len() int { return len(s.out) - s.base }

// Finish returns dst with the output appended, or dst alone and the first error.
func (s *Serializer) Finish() ([]byte, error) {
	if s.method == "" {
		s.begin(MethodXML)
	}
	for len(s.open) > 1 {
		s.End()
	}
	s.insertBreaks()
	if root := &s.open[0]; (s.indent || s.o.FinalNewline) && root.children > 0 && !root.lastText {
		s.write("\n")
	}
	if s.err == nil && !s.charset.isUTF8() {
		if encoded, err := s.charset.encode(s.out, s.base); err == nil {
			s.out = encoded
		} else {
			s.fail(err)
		}
	}
	s.checkLimit()
	out := s.out
	if s.err != nil {
		out = out[:s.base]
	}
	s.out, s.o = nil, nil
	return out, s.err
}

func (s *Serializer) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// checkLimit fails past the limit, and drops the output so that it stops growing.
func (s *Serializer) checkLimit() {
	if s.Limit > 0 && len(s.out)-s.base > s.Limit {
		s.overflow()
	}
}

func (s *Serializer) overflow() {
	if s.err == nil {
		s.err = outputTooLarge(s.Limit)
	}
	s.out, s.breaks, s.early = s.out[:s.base], s.breaks[:0], nil
}

func outputTooLarge(limit int) error {
	return &LimitError{"limits.output", "the output is larger than the output limit of " + diag.Size(limit)}
}

func (s *Serializer) write(parts ...string) {
	for _, part := range parts {
		s.out = append(s.out, part...)
	}
}

func (s *Serializer) top() *frame { return &s.open[len(s.open)-1] }

// Start opens an element.
func (s *Serializer) Start(name *Name) {
	if !s.plain || len(s.open) == 1 {
		s.startFormatted(name)
		return
	}
	out := s.out
	if s.inTag {
		out = append(out, '>')
	}
	s.out = append(append(out, '<'), name.Qualified...)
	s.inTag = true
	s.open = append(s.open, frame{})
	s.top().name = name.Qualified
	s.checkLimit()
}

// Field writes an element that has no more than a text, which may be empty.
func (s *Serializer) Field(name *Name, text []byte) {
	if !s.plain || len(s.open) == 1 || len(text) == 0 || s.rewrites || !isShortAndOrdinary(text) {
		s.Start(name)
		s.Text(text)
		s.End()
		return
	}
	s.closeTag()
	out := append(append(append(s.out, '<'), name.Qualified...), '>')
	out = append(append(out, text...), '<', '/')
	s.out = append(append(out, name.Qualified...), '>')
	s.checkLimit()
}

func (s *Serializer) startFormatted(name *Name) {
	if s.method == "" {
		s.begin(s.defaultMethod(name))
	}
	if s.method == MethodText || s.dropping > 0 {
		s.dropping++
		return
	}
	s.child(false)
	if !s.rooted {
		s.rooted = true
		s.doctype(name.Qualified)
		s.plain = s.method == MethodXML && !s.indent && len(s.o.CDATASectionElements) == 0
	}
	f := frame{name: name.Qualified, start: len(s.out), breaks: len(s.breaks), verbatim: s.top().verbatim}
	if s.html && name.URI == "" || s.method == MethodXHTML && name.URI == xhtmlNamespace {
		f.html = htmlElement(name.Local)
		f.verbatim = f.verbatim || f.html&keepsSpace != 0
		s.findMetaOwner(f.html)
	}
	f.cdata = !s.html && slices.Contains(s.o.CDATASectionElements, ExpandedName{name.URI, name.Local})
	s.open = append(s.open, f)
	s.out = append(append(s.out, '<'), name.Qualified...)
	s.inTag = true
	s.checkLimit()
}

// Namespace declares a prefix on the element just started.
func (s *Serializer) Namespace(prefix, uri string) {
	undeclares := uri == "" && prefix != ""
	if !s.inTag || s.dropping > 0 || prefix == "xml" || undeclares && (!s.xml11 || s.o.UndeclarePrefixes != Yes) {
		return
	}
	s.write(" xmlns")
	if prefix != "" {
		s.write(":", prefix)
	}
	s.write(`="`)
	s.escapeUnmapped([]byte(uri), inAttribute)
	s.write(`"`)
	s.checkLimit()
}

// Attribute adds an attribute to the element just started.
func (s *Serializer) Attribute(name *Name, value []byte) {
	if !s.inTag || s.dropping > 0 {
		return
	}
	if !s.plain {
		f := s.top()
		if name.Qualified == "xml:space" && string(value) == "preserve" {
			f.verbatim = true
		}
		if f.html != 0 && name.URI == "" {
			s.htmlAttribute(name.Local, value)
			return
		}
	}
	s.out = append(append(append(s.out, ' '), name.Qualified...), '=', '"')
	s.escape(value, inAttribute)
	s.out = append(s.out, '"')
	s.checkLimit()
}

// Text writes text, escaped.
func (s *Serializer) Text(text []byte) {
	if len(text) == 0 {
		return
	}
	switch {
	case s.plain && len(s.open) > 1:
		s.closeTag()
		if !s.rewrites && isShortAndOrdinary(text) {
			s.out = append(s.out, text...)
		} else {
			s.escape(text, inText)
		}
	case s.postpone(Text, "", text):
	case s.method == MethodText:
		s.escape(text, unescaped)
	case s.dropping == 0:
		s.child(true)
		switch f := s.top(); {
		case f.cdata:
			s.cdata(text)
		case s.html && f.html&rawText != 0:
			s.escape(text, unescaped)
		case !s.rewrites && isShortAndOrdinary(text):
			s.out = append(s.out, text...)
		default:
			s.escape(text, inText)
		}
	}
	s.checkLimit()
}

// Raw writes text as it is.
func (s *Serializer) Raw(text []byte) {
	if len(text) == 0 {
		return
	}
	if s.method == "" && IsBlank(text) {
		s.Text(text)
		return
	}
	if s.method == "" {
		s.begin(MethodXML)
	}
	switch {
	case s.method == MethodText:
		s.escape(text, unescaped)
	case s.dropping == 0:
		s.child(true)
		s.escapeUnmapped(text, inRaw)
	}
	s.checkLimit()
}

// Comment writes a comment. Hyphens that would end it are parted by a space.
func (s *Serializer) Comment(text []byte) {
	if s.postpone(Comment, "", text) || s.method == MethodText || s.dropping > 0 {
		return
	}
	s.child(false)
	s.write("<!--")
	for i, c := range text {
		s.out = append(s.out, c)
		if c == '-' && (i+1 == len(text) || text[i+1] == '-') {
			s.write(" ")
		}
	}
	s.write("-->")
	s.checkCharacters(text)
	s.checkLimit()
}

// Instruction writes a processing instruction. A ?> in it is parted by a space.
func (s *Serializer) Instruction(target string, data []byte) {
	if s.postpone(Instruction, target, data) || s.method == MethodText || s.dropping > 0 {
		return
	}
	s.child(false)
	s.write("<?", target)
	if len(data) > 0 {
		s.write(" ", strings.ReplaceAll(string(data), "?>", "? >"))
	}
	if !s.html {
		s.write("?")
	}
	s.write(">")
	s.checkCharacters(data)
	s.checkLimit()
}

// End closes the open element.
func (s *Serializer) End() {
	switch {
	case s.dropping > 0:
		s.dropping--
		return
	case len(s.open) == 1:
		return
	case !s.plain && s.top().html != 0:
		s.endHTML()
		return
	case s.inTag:
		s.out = append(s.out, '/', '>')
		s.inTag = false
	default:
		if s.indent {
			s.breakBeforeEnd()
		}
		s.out = append(append(append(s.out, '<', '/'), s.top().name...), '>')
	}
	s.open = s.open[:len(s.open)-1]
}

func (s *Serializer) closeTag() {
	if s.inTag {
		s.out = append(s.out, '>')
		s.inTag = false
	}
}
