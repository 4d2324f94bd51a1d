//go:build !slim

package sql

import (
	"context"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
)

// Both servers round a number or cut a time to fit its column, even in strict mode, and for
// most types they do not warn of it. So such a value is compared with its column beforehand.

// column is a column of a table or an argument of a procedure, with its type as the server spells it.
type column struct{ name, typeName string }

// catalogue remembers the columns of the tables that have been written to.
type catalogue struct {
	mu    sync.Mutex
	known map[object]knownColumns
}

type knownColumns struct {
	columns []column
	read    time.Time
}

// columnsLast is how long it takes at most until a narrowed column is noticed. A widened one is noticed at once.
const columnsLast = time.Minute

var (
	fractionText = regexp.MustCompile(`^[+-]?(\d*\.\d+([eE][+-]?\d{1,3})?|\d+\.?[eE]-\d{1,3})$`)
	// timeText has a date, a time of day, the digits of a fraction of a second, and an offset from UTC.
	timeText = regexp.MustCompile(`^(\d+[-/.]\d+[-/.]\d+[T ] *)?(\d+:\d\d(?::\d\d)?)(?:\.(\d+))? *(?:Z|UTC|([+-][\d:]+))?$`)
	// typeText has a type's name, and its precision and scale.
	typeText = regexp.MustCompile(`^([a-z]*)(?:\((\d+)(?:,(-?\d+))?\))?`)
)

// checkExact rejects a statement with a value that its column would alter.
func (db *database) checkExact(ctx context.Context, s bound) error {
	mayAlter := func(value []byte) bool {
		text := strings.TrimSpace(string(value))
		return fractionText.MatchString(text) || timeText.MatchString(text)
	}
	if s.reads || !slices.ContainsFunc(s.values, mayAlter) {
		return nil
	}
	for _, a := range db.dialect.assignments(s.text) {
		value := s.values[a.place]
		if !mayAlter(value) {
			continue
		}
		text := strings.TrimSpace(string(value))
		if columns := db.catalogue.recent(a.into); columns != nil && a.check(columns, text) == nil {
			continue
		}
		columns, err := db.readColumns(ctx, a.into)
		if err == nil {
			err = a.check(columns, text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *catalogue) recent(o object) []column {
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.known[o]; time.Since(known.read) < columnsLast {
		return known.columns
	}
	return nil
}

// readColumns asks the server. A table that it does not have has no columns, and the statement itself will say so.
func (db *database) readColumns(ctx context.Context, o object) (columns []column, err error) {
	_, err = db.query(ctx, db.timeout, db.dialect.columnsQuery(o), func(row record) error {
		columns = append(columns, column{string(row.values[0]), string(row.values[1])})
		return nil
	})
	if err != nil {
		return nil, err
	}
	db.catalogue.mu.Lock()
	defer db.catalogue.mu.Unlock()
	db.catalogue.known[o] = knownColumns{columns, time.Now()}
	return columns, nil
}

// columnsQuery lists the names and types of columns in their order. It needs no grant beyond that to write.
func (d dialect) columnsQuery(o object) bound {
	if d == postgreSQL {
		const query = `select attname,
			case typtype when 'd' then format_type(typbasetype, typtypmod) else format_type(atttypid, atttypmod) end
			from pg_attribute join pg_type on pg_type.oid = atttypid
			where attrelid = to_regclass($1) and attnum > 0 and not attisdropped order by attnum`
		return bound{text: query, values: [][]byte{[]byte(o.name)}, reads: true}
	}
	query := `select column_name, column_type from information_schema.columns
		where table_schema = coalesce(?, database()) and table_name = ? order by extra like '%INVISIBLE%', ordinal_position`
	if o.procedure {
		query = `select parameter_name, dtd_identifier from information_schema.parameters
			where specific_schema = coalesce(?, database()) and specific_name = ? and routine_type = 'PROCEDURE' order by ordinal_position`
	}
	values := [][]byte{nil, []byte(unquoted(o.name))}
	if schema, name, found := strings.Cut(o.name, "."); found && !isQuoted(o.name) {
		values = [][]byte{[]byte(unquoted(schema)), []byte(unquoted(name))}
	}
	return bound{text: query, values: values, reads: true}
}

// check rejects a value that the assignment's column would alter.
func (a assignment) check(columns []column, value string) error {
	at := a.position
	if a.column != "" {
		name := unquoted(a.column)
		if !isQuoted(a.column) {
			name = strings.ToLower(name)
		}
		at = slices.IndexFunc(columns, func(c column) bool { return c.name == name })
		if at < 0 { // MySQL ignores the case
			at = slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
		}
	}
	if at < 0 || at >= len(columns) {
		return nil
	}
	c := columns[at]
	where := fmt.Sprintf("%s.%s is %s", a.into.name, c.name, c.typeName)
	if scale, isFixed := c.scale(); isFixed && fractionText.MatchString(value) && !fitsScale(value, scale) {
		return adapter.Rejectf("%s, and would round %s; widen it, or round the value in the process", where, value)
	}
	if lost := c.lostOfTime(value); lost != "" && !a.cast {
		return adapter.Rejectf("%s, and would drop the %s of %s; change its type, or cast the value in the statement", where, lost, value)
	}
	return nil
}

// scale returns how many decimals a column keeps, if it is one of numbers and has such a limit.
func (c column) scale() (decimals int, isFixed bool) {
	parts := typeText.FindStringSubmatch(c.typeName)
	switch parts[1] {
	case "tinyint", "smallint", "mediumint", "int", "integer", "bigint", "year":
		return 0, true
	case "money":
		return 2, true
	case "numeric", "decimal", "float", "double":
		decimals, err := strconv.Atoi(parts[3])
		return decimals, err == nil
	}
	return 0, false
}

// fitsScale reports whether a number has no more than so many decimals. The noise that doubles
// leave in a sum, as in 0.30000000000000004, does not count: it takes at least 15 decimal digits
// to write, and is under a millionth of the last decimal that is kept.
func fitsScale(value string, decimals int) bool {
	number, ok := new(big.Rat).SetString(value)
	unit, _ := new(big.Rat).SetString("1e" + strconv.Itoa(-decimals))
	if !ok || number.Quo(number, unit).IsInt() {
		return true
	}
	nearest, _ := new(big.Rat).SetString(number.FloatString(0))
	mantissa, _, _ := strings.Cut(strings.ToLower(value), "e")
	digits := strings.ReplaceAll(strings.Trim(mantissa, "+-0."), ".", "")
	excess := nearest.Abs(nearest.Sub(nearest, number))
	return len(digits) >= 15 && excess.Cmp(big.NewRat(1, 1e6)) < 0
}

// lostOfTime names the piece of a time that a column has no room for, or returns "".
func (c column) lostOfTime(value string) string {
	const finest = 6 // no column keeps more digits of a second
	parts := timeText.FindStringSubmatch(value)
	if parts == nil {
		return ""
	}
	date, clock, fraction, offset := parts[1], parts[2], strings.TrimRight(parts[3], "0"), parts[4]
	kind := typeText.FindStringSubmatch(c.typeName)
	isPostgreSQL := strings.HasSuffix(c.typeName, " time zone")
	kept, err := strconv.Atoi(kind[2])
	if err != nil && isPostgreSQL {
		kept = finest
	}
	switch {
	case kind[1] == "date" && date != "" && strings.Trim(clock+fraction, "0:") != "":
		return "time of day"
	case !slices.Contains([]string{"time", "datetime", "timestamp"}, kind[1]), strings.HasSuffix(c.typeName, "[]"):
		return ""
	case kind[1] == "time" && date != "":
		return "date"
	case strings.HasSuffix(c.typeName, "without time zone") && strings.Trim(offset, "+-0:") != "":
		return "zone"
	case kept < finest && len(fraction) > kept:
		return "fraction of a second"
	}
	return ""
}
