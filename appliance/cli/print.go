package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/appliance/internal/logging"
)

// show prints a result as JSON, or else has text print it.
func show[R any](s *steering, result R, text func() error) error {
	if !s.json {
		return text()
	}
	encoder := json.NewEncoder(s.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// table prints rows in columns. An empty cell is a dash, and no cell can break its line.
func (s *steering) table(rows [][]string) error {
	w := tabwriter.NewWriter(s.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = logging.Printable(strings.Join(strings.Fields(cmp.Or(cell, "-")), " "))
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

func (s *steering) say(format string, args ...any) error {
	_, err := fmt.Fprintln(s.stdout, logging.Printable(fmt.Sprintf(format, args...)))
	return err
}

// payload is a body in JSON: as text, or in base64 if it is binary.
type payload struct {
	Text   *string `json:"body,omitempty"`
	Binary []byte  `json:"body_base64,omitempty"`
}

func payloadOf(body []byte) payload {
	if utf8.Valid(body) {
		return payload{Text: new(string(body))}
	}
	return payload{Binary: body}
}

// showBody prints the facts of one message and then its body, made safe for a
// terminal; or with raw just the body, byte for byte.
func (s *steering) showBody(facts [][]string, body []byte, raw bool) error {
	if raw {
		_, err := s.stdout.Write(body)
		return err
	}
	var given [][]string
	for _, fact := range facts {
		if fact[1] != "" {
			given = append(given, fact)
		}
	}
	if err := s.table(given); err != nil {
		return err
	}
	return s.say("\n%s", strings.TrimSuffix(string(body), "\n"))
}

func count[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

func counted[T int | int64](n T, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return count(n) + " " + many
}

func age(seconds float64) string {
	d := time.Duration(seconds * float64(time.Second))
	switch {
	case d == 0:
		return ""
	case d < 10*time.Second:
		return d.Round(10 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

func byteSize(n int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if size := int64(1) << (30 - 10*i); n >= size {
			return fmt.Sprintf("%.1f %s", float64(n)/float64(size), unit)
		}
	}
	return count(n) + " B"
}
