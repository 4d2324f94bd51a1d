package site

import (
	"bytes"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/sluice/sluice/appliance/internal/diag"
)

// notUTF8 stands in for bytes of an unknown encoding. They do no harm in a
// comment, so they are an error only where they turn up in a value.
const notUTF8 = '\U0010FFFD'

// plainText undoes what editors do to a file: it gives UTF-8 without a byte
// order mark, with LF line ends and with ordinary spaces as indentation.
func (d *Decoder) plainText(file string, data []byte) ([]byte, bool) {
	if order, ok := utf16Order(data); ok {
		decoded, err := unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data)
		if err != nil || len(data)%2 != 0 {
			d.Errorf(diag.Pos{File: file}, "the file starts as UTF-16 but does not end so; save it as UTF-8")
			return nil, false
		}
		data = decoded
	}
	data = bytes.TrimRight(data, "\x00\x1a") // padding, and DOS's end mark
	out := make([]byte, 0, len(data))
	line, indenting := 1, true
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		data = data[size:]
		switch {
		case r == utf8.RuneError && size == 1:
			r = notUTF8
		case r == '\r' && len(data) > 0 && (data[0] == '\n' || bytes.HasPrefix(data, []byte("\r\n"))), r == '\uFEFF' && indenting:
			continue
		case r == '\r' || r == '\n':
			r = '\n'
			line++
		case r == '\u00A0' && indenting:
			r = ' '
		case r < ' ' && r != '\t', r >= 0x7F && r < 0xA0:
			d.Errorf(diag.Pos{File: file, Line: line}, "the control character %U cannot stand in YAML; is this a text file?", r)
			return nil, false
		}
		indenting = r == '\n' || indenting && r == ' '
		out = utf8.AppendRune(out, r)
	}
	// A tab on a blank line indents nothing, but YAML minds it.
	if bytes.IndexByte(out, '\t') >= 0 {
		out = regexp.MustCompile(`(?m)^ *\t[ \t]*$`).ReplaceAll(out, nil)
	}
	return out, true
}

// utf16Order recognises UTF-16 by its mark, or by a first character in ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	}
	return unicode.BigEndian, data[0] == 0xFE && data[1] == 0xFF || data[0] == 0 && data[1] != 0
}
