package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/ianaindex"
)

// rule says when two outputs count as the same.
type rule struct {
	// method "text" and "html" collapse white space, "verbatim" drops only the
	// declaration, and any other is canonical XML.
	method string
	// indented ignores the white space that a serializer may add.
	indented bool
	// encoding is the stylesheet's, for an output that does not name its own.
	encoding string
}

// mismatch is a wrong output.
type mismatch struct {
	cause     string
	want, got []byte
}

func (m *mismatch) Error() string { return m.cause }

func (r rule) compare(want, got []byte) error {
	a, err := r.normalize(want)
	if err != nil {
		// disable-output-escaping can make a right result that is not well-formed.
		r.method = "verbatim"
		a, err = r.normalize(want)
	}
	if err != nil {
		return fmt.Errorf("cannot read the expected result: %w", err)
	}
	b, err := r.normalize(got)
	if err != nil {
		return &mismatch{"the output is not well-formed: " + err.Error(), want, got}
	}
	if a != b {
		return &mismatch{firstDifference(a, b), want, got}
	}
	return nil
}

func (r rule) normalize(output []byte) (string, error) {
	text, err := decode(output, r.encoding)
	if err != nil {
		return "", err
	}
	if r.method == "verbatim" {
		return stripProlog(text), nil
	}
	if r.method != "text" && r.method != "html" {
		return canonical(text, r.indented)
	}
	text = strings.Join(strings.FieldsFunc(text, isSpace), " ")
	if r.indented {
		text = strings.ReplaceAll(strings.ReplaceAll(text, "> ", ">"), " <", "<")
	}
	return text, nil
}

// isSpace leaves out the no-break space and its kin, which are content.
func isSpace(r rune) bool { return r == ' ' || r == '\t' || r == '\n' || r == '\r' }

func firstDifference(want, got string) string {
	at := 0
	for at < len(want) && at < len(got) && want[at] == got[at] {
		at++
	}
	const before, after = 30, 70
	excerpt := func(s string) string { return strings.ToValidUTF8(s[at:min(len(s), at+after)], "") }
	for at > 0 && at < len(want) && !utf8.RuneStart(want[at]) {
		at--
	}
	return fmt.Sprintf("after %q want %q, got %q",
		strings.ToValidUTF8(want[max(0, at-before):at], ""), excerpt(want), excerpt(got))
}

var declaredEncoding = regexp.MustCompile(`^<\?xml\s[^>]*encoding\s*=\s*["']([^"']+)`)

// decode gives the text in UTF-8. The fallback serves bytes that name no
// encoding and are not UTF-8.
func decode(data []byte, fallback string) (string, error) {
	var name string
	switch m := declaredEncoding.FindSubmatch(data); {
	case bytes.HasPrefix(data, []byte{0xFE, 0xFF}), bytes.HasPrefix(data, []byte{0xFF, 0xFE}):
		name = "UTF-16"
	case bytes.HasPrefix(data, []byte{0, '<'}):
		name = "UTF-16BE"
	case bytes.HasPrefix(data, []byte{'<', 0}):
		name = "UTF-16LE"
	case m != nil:
		name = string(m[1])
	case !utf8.Valid(data):
		name = fallback
	}
	if strings.EqualFold(cmp.Or(name, "UTF-8"), "UTF-8") {
		if !utf8.Valid(data) {
			return "", errors.New("the bytes are not UTF-8")
		}
		return strings.TrimPrefix(string(data), "\uFEFF"), nil
	}
	encoding, err := ianaindex.IANA.Encoding(name)
	if err != nil || encoding == nil {
		if !bytes.ContainsFunc(data, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return string(data), nil
		}
		return "", fmt.Errorf("unknown encoding %q", name)
	}
	text, err := encoding.NewDecoder().Bytes(data)
	return string(text), err
}
