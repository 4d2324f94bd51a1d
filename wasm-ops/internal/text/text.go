// Package text owns what the ready operators share: character sets, and the
// writing of XML. Bytes that are no text in their character set are refused,
// never replaced.
package text

import (
	"bytes"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	utf "golang.org/x/text/encoding/unicode"
)

// Declaration starts an XML document.
const Declaration = `<?xml version="1.0" encoding="UTF-8"?>` + "\n"

// Charset finds a one-byte character set by a name such as ISO-8859-2 or
// windows-1252. It gives nil for UTF-8.
func Charset(name string) (*charmap.Charmap, error) {
	plain := strings.NewReplacer("-", "", "_", "", " ", "", "latin1", "iso88591")
	key := plain.Replace(strings.ToLower(name))
	if key == "utf8" || key == "usascii" {
		return nil, nil
	}
	for _, e := range charmap.All {
		if c, ok := e.(*charmap.Charmap); ok && plain.Replace(strings.ToLower(c.String())) == key {
			return c, nil
		}
	}
	return nil, fmt.Errorf("the encoding %q is unknown; use UTF-8, ISO-8859-N or windows-125N", name)
}

// HasBOM reports whether data says by its first bytes that it is Unicode.
func HasBOM(data []byte) bool { return bytes.HasPrefix(data, []byte("\ufeff")) || isUTF16(data) }

func isUTF16(data []byte) bool {
	return bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff"))
}

// Decode reads data by its byte order mark, or else in charset, which is nil
// for UTF-8.
func Decode(data []byte, charset *charmap.Charmap) (string, error) {
	var (
		name    = "UTF-8"
		decoded = bytes.TrimPrefix(data, []byte("\ufeff"))
		err     error
	)
	switch {
	case isUTF16(data):
		name = "UTF-16"
		decoded, err = utf.UTF16(utf.BigEndian, utf.ExpectBOM).NewDecoder().Bytes(data)
	case charset != nil && !HasBOM(data):
		name = charset.String()
		decoded, err = charset.NewDecoder().Bytes(data)
	case utf8.Valid(decoded):
		return string(decoded), nil
	}
	if err != nil {
		return "", err
	}
	if i := bytes.IndexRune(decoded, utf8.RuneError); i >= 0 {
		return "", fmt.Errorf("line %d: the text is not %s", 1+bytes.Count(decoded[:i], []byte("\n")), name)
	}
	return string(decoded), nil
}

// AppendEncoded appends text in charset, which is nil for UTF-8.
func AppendEncoded(out, text []byte, charset *charmap.Charmap) ([]byte, error) {
	if charset == nil {
		return append(out, text...), nil
	}
	for _, r := range string(text) {
		b, ok := charset.EncodeRune(r)
		if !ok {
			return nil, fmt.Errorf("%s has no %q", charset, r)
		}
		out = append(out, b)
	}
	return out, nil
}

// IsBlank reports whether s holds only white space and the end-of-file marks
// that old transfer programs add.
func IsBlank(s string) bool {
	return strings.TrimFunc(s, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == 0x1a }) == ""
}

// XML builds a document.
type XML struct{ bytes.Buffer }

// Open writes a start tag. The attributes come as name and value, and those
// without a value are left out.
func (x *XML) Open(name string, attributes ...string) error {
	x.WriteByte('<')
	x.WriteString(name)
	for ; len(attributes) > 0; attributes = attributes[2:] {
		if attributes[1] == "" {
			continue
		}
		x.WriteString(" " + attributes[0] + `="`)
		if err := x.escape(attributes[1]); err != nil {
			return err
		}
		x.WriteByte('"')
	}
	return x.WriteByte('>')
}

// Close writes an end tag.
func (x *XML) Close(name string) {
	x.WriteString("</")
	x.WriteString(name)
	x.WriteByte('>')
}

// Leaf writes an element that holds text, unless the text is empty.
func (x *XML) Leaf(name, value string) error {
	if value == "" {
		return nil
	}
	_ = x.Open(name) // only an attribute can fail
	defer x.Close(name)
	return x.escape(value)
}

func (x *XML) escape(s string) error {
	for _, r := range s {
		switch r {
		case '&':
			x.WriteString("&amp;")
		case '<':
			x.WriteString("&lt;")
		case '>':
			x.WriteString("&gt;")
		case '"':
			x.WriteString("&quot;")
		case '\t', '\n', '\r':
			fmt.Fprintf(x, "&#%d;", r)
		default:
			if r < ' ' || r == 0xfffe || r == 0xffff {
				return fmt.Errorf("XML cannot hold the character %U", r)
			}
			x.WriteRune(r)
		}
	}
	return nil
}
