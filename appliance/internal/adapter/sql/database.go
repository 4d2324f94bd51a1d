//go:build !slim

package sql

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/site"
)

// errLeftOut is set in a build without SQL.
var errLeftOut error

// driver is what differs between makes of database. Its errors are faults.
type driver interface {
	// Probe implements adapter.Prober. It logs in anew, since a pooled session outlives its password.
	Probe(ctx context.Context) error
	// commit runs statements as one transaction.
	commit(ctx context.Context, timeout time.Duration, statements []bound) error
	// query runs a statement in a transaction of its own, which an error of each takes back.
	query(ctx context.Context, timeout time.Duration, statement bound, each func(record) error) (result, error)
	// peek runs a query that may only read, for as many rows as each wants.
	peek(ctx context.Context, timeout time.Duration, query string, each func(record) (more bool)) error
	close()
}

// bound is a statement as the server takes it, with a text for each of its places; nil is NULL.
type bound struct {
	text   string
	values [][]byte
	// reads says that it is sure to have no effect.
	reads bool
}

// record is a row of a result. It is good until the next.
type record struct {
	columns []string
	// values are as a statement would take them back, and json is the row as an object.
	values [][]byte
	json   []byte
}

// result is what a statement gives beside its rows.
type result struct {
	hasColumns bool
	changed    int64
}

type database struct {
	*adapter.Background
	driver
	dialect dialect
	env     adapter.Env
	timeout time.Duration

	catalogue catalogue
}

func (d dialect) open(env adapter.Env, c *site.Connection) (_ adapter.Connection, err error) {
	options, _ := c.Options.(Config)
	db := &database{dialect: d, env: env, timeout: options.Timeout}
	db.catalogue.known = map[object]knownColumns{}
	if d == mySQL {
		db.driver, err = openMySQL(env.Site, c)
	} else {
		db.driver, err = openPostgres(env.Site, c)
	}
	if err != nil {
		return nil, err
	}
	db.Background = adapter.NewBackground(db.deliver)
	return db, nil
}

func (db *database) Sender() adapter.Sender { return db }

func (db *database) Invoker() adapter.Invoker { return db }

func (db *database) Close() error {
	db.Stop()
	db.close()
	return nil
}

// transaction is the body of a combined send, and so a stored format.
type transaction struct {
	Version int     `json:"version"`
	Writes  []write `json:"writes"`
}

const transactionVersion = 1

// write is a statement as written, and its values; nil is NULL.
type write struct {
	SQL    string             `json:"sql"`
	Params map[string]*string `json:"params,omitempty"`
}

func writeOf(s *message.Send) write {
	w := write{s.Fields.Get("sql"), make(map[string]*string, len(s.Params))}
	for _, p := range s.Params {
		w.Params[p.Name] = nil
		if !p.Null {
			w.Params[p.Name] = &p.Value
		}
	}
	return w
}

// Combine implements adapter.Combiner. The result has the first send's
// interface and the most urgent one's priority.
func (*database) Combine(sends []message.Send) message.Send {
	t := transaction{Version: transactionVersion}
	combined := message.Send{
		To:          sends[0].To,
		Interface:   sends[0].Interface,
		Namespace:   sends[0].Namespace,
		Priority:    sends[0].Priority,
		Step:        sends[0].Step,
		ContentType: "application/json",
	}
	for i := range sends {
		t.Writes = append(t.Writes, writeOf(&sends[i]))
		combined.Priority = max(combined.Priority, sends[i].Priority)
	}
	combined.Body, _ = json.Marshal(t) // strings always encode
	return combined
}

// bind puts the values in the statement's places, as text for the server to
// read in whatever type it finds that each place has.
func (s Statement) bind(params map[string]*string) (bound, error) {
	b := bound{text: s.Text, values: make([][]byte, len(s.Places))}
	for i, name := range s.Places {
		value, ok := params[name]
		if !ok {
			return b, adapter.Rejectf("there is no value for the parameter %q", name)
		} else if value != nil {
			b.values[i] = append([]byte{}, *value...)
		}
	}
	return b, nil
}

func (db *database) prepare(w write) (bound, error) {
	s, err := db.dialect.parse(w.SQL)
	if err != nil {
		return bound{}, adapter.Rejectf("cannot use the statement: %v", err)
	}
	return s.bind(w.Params)
}

func (db *database) deliver(ctx context.Context, _ string, s *message.Send) error {
	var t transaction
	if s.Fields.Get("sql") != "" {
		t.Writes = []write{writeOf(s)}
	} else if err := json.Unmarshal(s.Body, &t); err != nil || t.Version != transactionVersion {
		return adapter.Rejectf("this is not a transaction of version %d; was it stored by a newer program?", transactionVersion)
	}
	var statements []bound
	for _, w := range t.Writes {
		b, err := db.prepare(w)
		if err == nil {
			err = db.checkExact(ctx, b)
		}
		if err != nil {
			return err
		}
		statements = append(statements, b)
	}
	return db.commit(ctx, db.timeout, statements)
}

func (db *database) Invoke(ctx context.Context, s *message.Send) (message.Response, error) {
	w := writeOf(s)
	statement, err := db.prepare(w)
	if err != nil {
		return message.Response{}, err
	}
	statement.reads = db.dialect.onlyReads(w.SQL)
	if err := db.checkExact(ctx, statement); err != nil {
		return message.Response{}, err
	}
	body := []byte(`{"row":[`)
	r, err := db.query(ctx, adapter.Timeout(s, db.timeout), statement, func(row record) error {
		body = append(append(body, row.json...), ',')
		if int64(len(body)) > db.env.MaxSize() {
			return message.Faultf(message.Malformed, "the rows are larger than limits.size, %s", site.FormatSize(db.env.MaxSize()))
		}
		return nil
	})
	switch {
	case err != nil:
		return message.Response{}, err
	case r.hasColumns:
		body = append(bytes.TrimSuffix(body, []byte(",")), "]}"...)
	default:
		body = []byte(`{"count":` + strconv.FormatInt(r.changed, 10) + "}")
	}
	return message.Response{Body: body, ContentType: "application/json; charset=utf-8"}, nil
}

func allBusy(connections int, timeout time.Duration) error {
	detail := fmt.Sprintf("all %d of max_connections were busy for %s", connections, timeout)
	return &message.Fault{Name: message.Unreachable, Blame: message.OnReceiver, Detail: detail}
}

func timedOut(timeout time.Duration) error {
	return &message.Fault{Name: message.Timeout, Blame: message.Undecided, Detail: "the database did not finish within " + timeout.String()}
}

func mayOnlyRead(refusal string) error {
	return adapter.Rejectf("%s; the query may only read, and done may write", refusal)
}
