//go:build !slim

package sql

import (
	"slices"
	"strconv"
	"strings"
)

// assignment says that a parameter goes into a column, or into an argument of a procedure.
type assignment struct {
	place int // in bound.values
	into  object
	// column is its name as written, or "" if only its position, from 0, is known.
	column   string
	position int
	// cast says that the statement gives the value a type with "::".
	cast bool
}

// object is a table or a procedure, by its name as written.
type object struct {
	name      string
	procedure bool
}

var (
	// modifiers may stand between INSERT, UPDATE or MERGE and the table.
	modifiers = strings.Fields("low_priority high_priority delayed ignore into only")
	// listEnds end the list after SET or SELECT.
	listEnds = strings.Fields("from where on when returning order limit union ) ]")
	// passing has the functions whose result is one of their arguments.
	passing = strings.Fields("coalesce ifnull nullif greatest least values value")
)

// terms are the tokens of a statement without the blank ones. A name with dots is one
// term, and each parameter is $ and the number of its place.
type terms []string

func (d dialect) terms(text string) terms {
	var all terms
	places := 0
	for text != "" {
		size := d.tokenSize(text)
		if size < 0 {
			return nil
		}
		token := text[:size]
		text = text[size:]
		last := len(all) - 1
		switch {
		case d.isBlank(token):
		case token == "?" && d == mySQL:
			places++
			all = append(all, "$"+strconv.Itoa(places))
		case last >= 0 && (token == "." || strings.HasSuffix(all[last], ".")):
			all[last] += token
		default:
			all = append(all, token)
		}
	}
	return all
}

// is reports whether the term at an index is one of some words.
func (t terms) is(i int, words ...string) bool {
	return 0 <= i && i < len(t) && slices.Contains(words, strings.ToLower(t[i]))
}

// list returns the items of the list that starts at an index, and the index after it.
func (t terms) list(start int) (items []terms, end int) {
	depth := 0
	for end = start; end < len(t) && (depth > 0 || !t.is(end, listEnds...)); end++ {
		switch {
		case t.is(end, "(", "[", "case"):
			depth++
		case depth > 0 && t.is(end, ")", "]", "end"):
			depth--
		case depth == 0 && t[end] == ",":
			items = append(items, t[start:end])
			start = end + 1
		}
	}
	return append(items, t[start:end]), end
}

// plainPlaces returns the places of the parameters of an expression that only adds values or
// chooses among them. Any other expression, such as round(:n, 2), says itself what it wants.
func (t terms) plainPlaces() (places []int) {
	for i, term := range t {
		switch {
		case isParameter(term, "") && term[0] == '$':
			number, _ := strconv.Atoi(term[1:]) // parse has written it
			places = append(places, number-1)
		case t.is(i, "case", "select"), isWord(term[0]) && t.is(i+1, "(") && !t.is(i, passing...):
			return nil
		case !isWord(term[0]) && !strings.ContainsRune("'\"`+-(),:", rune(term[0])):
			return nil
		}
	}
	return places
}

// assignmentFinder walks a statement. It remembers the table that is being written.
type assignmentFinder struct {
	terms
	table object
	found []assignment
}

// assignments finds where a statement, as the server takes it, puts its parameters.
func (d dialect) assignments(text string) []assignment {
	f := assignmentFinder{terms: d.terms(text)}
	for i := 0; i+1 < len(f.terms); i++ {
		switch {
		case f.is(i, "insert") && f.is(i-1, "then"): // of a MERGE
			f.inserted(i + 1)
		case f.is(i, "insert", "replace") && !f.is(i+1, "("):
			f.inserted(f.named(i + 1))
		case f.is(i, "set") && f.table.name != "", f.is(i, "update") && f.is(i-1, "key") && d == mySQL:
			f.set(i + 1)
		case f.is(i, "merge") && f.is(i+1, "into"), f.is(i, "update") && !f.is(i-1, "do", "then", "for", "on", "key"):
			f.named(i + 1)
		case i == 0 && f.is(i, "call") && d == mySQL: // PostgreSQL's arguments have no scale
			f.table = object{f.terms[1], true}
			f.rows(2, nil)
		}
	}
	return f.found
}

// named reads the table's name, and returns the index after it.
func (f *assignmentFinder) named(i int) int {
	for i+1 < len(f.terms) && f.is(i, modifiers...) {
		i++
	}
	f.table = object{name: f.terms[i]}
	if f.is(i+1, "as") {
		return i + 3
	}
	return i + 1
}

// inserted reads what follows the table of an INSERT.
func (f *assignmentFinder) inserted(i int) {
	var columns []terms
	if f.is(i, "(") && !f.is(i+1, "select") {
		columns, i = f.list(i + 1)
		i++
	}
	if f.is(i, "overriding") {
		i += 3
	}
	if f.is(i, "(") {
		i++
	}
	switch {
	case f.is(i, "values", "value"):
		f.rows(i+1, columns)
	case f.is(i, "select"):
		values, _ := f.list(i + 1)
		f.row(columns, values)
	}
}

// rows reads lists in parentheses, with commas between them.
func (f *assignmentFinder) rows(i int, columns []terms) {
	for f.is(i, "(") {
		values, end := f.list(i + 1)
		f.row(columns, values)
		if !f.is(end+1, ",") {
			return
		}
		i = end + 2
	}
}

func (f *assignmentFinder) row(columns, values []terms) {
	for position, value := range values {
		a := assignment{into: f.table, position: position, cast: slices.Contains(value, "::")}
		if columns != nil {
			if position >= len(columns) || len(columns[position]) != 1 {
				continue
			}
			a.into, a.column = f.resolve(columns[position][0])
		}
		for _, a.place = range value.plainPlaces() {
			f.found = append(f.found, a)
		}
	}
}

// set reads a list of "column = value" and "(column, column) = (value, value)".
func (f *assignmentFinder) set(i int) {
	items, _ := f.list(i)
	for _, item := range items {
		if item.is(1, "=") {
			f.row([]terms{item[:1]}, []terms{item[2:]})
		} else if item.is(0, "(") {
			columns, end := item.list(1)
			values, _ := item.list(min(end+3, len(item))) // past ") = ("
			f.row(columns, values)
		}
	}
}

// resolve finds the table of a column, which in an UPDATE of several tables may be written with an alias.
func (f *assignmentFinder) resolve(name string) (object, string) {
	dot := strings.LastIndex(name, ".")
	if dot < 0 || isQuoted(name) {
		return f.table, name
	}
	table, column := name[:dot], name[dot+1:]
	at := slices.Index(f.terms, table)
	switch {
	case at < 2:
	case f.is(at-1, "as"):
		table = f.terms[at-2]
	case !f.is(at-1, "update", "join", ",") && !f.is(at-1, modifiers...):
		table = f.terms[at-1]
	}
	return object{name: table}, column
}

// isQuoted reports whether a name is all in one pair of quotes.
func isQuoted(name string) bool {
	return name != "" && (name[0] == '"' || name[0] == '`') && quotedSize(name, 0, false) == len(name)
}

// unquoted returns a name as the server's catalogue has it.
func unquoted(name string) string {
	if !isQuoted(name) {
		return name
	}
	quote := name[:1]
	return strings.ReplaceAll(name[1:len(name)-1], quote+quote, quote)
}
