//go:build !slim

package sql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/message"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

// statement makes a send. The params are names and values in turn.
func statement(text string, params ...string) *message.Send {
	s := at.Send("", "", "sql", text)
	for i := 0; i < len(params); i += 2 {
		s.Params = append(s.Params, message.Param{Name: params[i], Value: params[i+1], Null: params[i+1] == "NULL"})
	}
	return s
}

type fixture struct {
	*at.Rig
	t      *testing.T
	server *testserver.Postgres
}

func (f fixture) query(text string, params ...string) string {
	f.t.Helper()
	body, err := f.Ask(statement(text, params...))
	at.Must(f.t, err)
	return body
}

func (f fixture) combine(sends ...*message.Send) *message.Send {
	var values []message.Send
	for _, s := range sends {
		values = append(values, *s)
	}
	combiner, _ := f.Sender().(adapter.Combiner)
	return new(combiner.Combine(values))
}

func TestAgainstPostgreSQL(t *testing.T) {
	server := testserver.StartPostgres(t)
	for name, test := range map[string]func(fixture){
		"types": types, "hostile values": hostileValues, "transaction": oneTransaction, "limits": limits,
		"outage": outage, "polling": polling, "late commit": lateCommit, "faulty polling": faultyPolling, "pooling": pooling,
		"blames": blames, "exact": exactInPostgreSQL, "encryption": encryption,
	} {
		t.Run(name, func(t *testing.T) {
			f := fixture{
				at.Open(t, Kind(), t.TempDir(), "{url: '"+server.URL+"&timezone=UTC&pool_min_conns=1'}", "limits: {size: 1MiB}"),
				t,
				server,
			}
			f.query("drop table if exists t")
			f.query("create table t (id int primary key, v text, sent bool default false)")
			test(f)
		})
	}
}

func types(f fixture) {
	const query = `select :n::bigint n, 1.50 d, 'NaN'::float8 nan, true b, :x::int "no value", :e::text e,
		'{"a":[1]}'::jsonb j, timestamptz '2026-05-01 09:00+02' at, date '2026-05-01' as day`
	const want = `{"row":[{"n":9007199254740993,"d":1.50,"nan":"NaN","b":true,"no value":null,"e":"",` +
		`"j":{"a": [1]},"at":"2026-05-01T07:00:00+00:00","day":"2026-05-01"}]}`
	at.Equal(f.t, f.query(query, "n", "9007199254740993", "x", "NULL", "e", ""), want)
	at.Equal(f.t, f.query("select * from t"), `{"row":[]}`)
	at.Equal(f.t, f.query("insert into t values ($1), ($2)", "1", "7", "2", "8"), `{"count":2}`)
}

func hostileValues(f fixture) {
	for i, value := range []string{"'); drop table t; --", `\'`, "a/../b#c", "two\nlines", ":id $1", `"`} {
		at.Must(f.t, f.Deliver(f.combine(statement("insert into t values (:id, :v)", "id", fmt.Sprint(i), "v", value))))
		var result struct{ Row []struct{ V string } }
		at.Must(f.t, json.Unmarshal([]byte(f.query("select v from t where v = :v", "v", value)), &result))
		at.Equal(f.t, fmt.Sprint(result.Row), "[{"+value+"}]")
	}
	at.Rejected(f.t, f.Deliver(statement("delete from t where id = :id", "id", "1 or true")), "invalid input syntax")
	at.Rejected(f.t, f.Deliver(statement("delete from t where v = :v", "v", "\x00")), "22021")
}

func oneTransaction(f fixture) {
	insert := func(id string) *message.Send { return statement("insert into t values (:id)", "id", id) }
	at.Rejected(f.t, f.Deliver(f.combine(insert("1"), insert("2"), insert("1"))), "duplicate key")
	at.Equal(f.t, f.query("select id from t"), `{"row":[]}`)
	at.Must(f.t, f.Deliver(f.combine(insert("1"), insert("2"))))
	at.Equal(f.t, f.query("select id from t order by id"), `{"row":[{"id":1},{"id":2}]}`)
	at.Rejected(f.t, f.Deliver(at.Send("", `{"version":2}`)), "newer")
}

func limits(f fixture) {
	_, err := f.Ask(statement("select repeat('x', 1000) from generate_series(1, 5000)"))
	at.Rejected(f.t, err, "limits.size")
	_, err = f.Ask(at.Send("", "", "sql", "select pg_sleep(600)", "timeout", "1s"))
	at.Fails(f.t, err, message.Timeout, message.Undecided, "the database did not finish within 1s")

	single := at.Open(f.t, Kind(), f.t.TempDir(), "{url: '"+f.server.URL+"', max_connections: 1}")
	db, _ := single.Sender().(*database)
	conn, err := db.driver.(*postgres).pool.Acquire(f.t.Context())
	at.Must(f.t, err)
	defer conn.Release()
	_, err = single.Ask(at.Send("", "", "sql", "select 1", "timeout", "10ms"))
	at.Fails(f.t, err, message.Unreachable, message.OnReceiver, "all 1 of max_connections were busy")
}

func blames(f fixture) {
	for _, text := range []string{
		"create role clerk login",
		"create table guarded (id int)",
		"alter table guarded enable row level security",
		"create table monthly (id int) partition by range (id)",
		"create table checked (id int check (id > 0))",
		"grant all on guarded, monthly, checked to clerk",
	} {
		f.query(text)
	}
	raise := func(code string) string { return "do $$ begin raise sqlstate '" + code + "'; end $$" }
	clerk := at.Open(f.t, Kind(), f.t.TempDir(), "{url: '"+f.server.URL+"', username: clerk}")
	for _, c := range []struct {
		sql, code, name string
		blame           message.Blame
	}{
		{"insert into t values (1)", "42501", message.Rejected, message.OnReceiver},
		{"insert into absent values (1)", "42P01", message.Rejected, message.OnReceiver},
		{"insert into checked (absent) values (1)", "42703", message.Rejected, message.OnReceiver},
		{"select absent()", "42883", message.Rejected, message.OnReceiver},
		{"select absent.f()", "3F000", message.Rejected, message.OnReceiver},
		{"insert into checked values (1) on conflict (id) do nothing", "42P10", message.Rejected, message.OnReceiver},
		{"insert into guarded values (1)", "42501", message.Rejected, message.Undecided},
		{"insert into monthly values (1)", "23514", message.Rejected, message.Undecided},
		{"insert into checked values (0)", "23514", message.Rejected, message.OnMessage},
		{"select 1/0", "22012", message.Rejected, message.OnMessage},
		{"selec 1", "42601", message.Rejected, message.OnMessage},
		{raise("P0001"), "P0001", message.Rejected, message.OnMessage},
		{raise("40P01"), "40P01", message.Unreachable, message.Undecided},
		{raise("25006"), "25006", message.Unreachable, message.OnReceiver},
		{raise("53100"), "53100", message.Unreachable, message.OnReceiver},
		{"select pg_terminate_backend(pg_backend_pid())", "57P01", message.Unreachable, message.OnReceiver},
	} {
		at.Fails(f.t, clerk.Deliver(statement(c.sql)), c.name, c.blame, "(SQLSTATE "+c.code+")")
		_, err := clerk.Ask(statement(c.sql))
		at.Fails(f.t, err, c.name, c.blame, "(SQLSTATE "+c.code+")")
	}
	f.query("grant all on t to clerk")
	at.Must(f.t, clerk.Deliver(statement("insert into t values (1)")))

	stranger := at.Open(f.t, Kind(), f.t.TempDir(), "{url: '"+f.server.URL+"', username: stranger}")
	at.Fails(f.t, stranger.Deliver(statement("select 1")), message.Unreachable, message.OnLink, `"stranger" does not exist`)
	at.Fails(f.t, stranger.Probe(), message.Unreachable, message.OnLink, `"stranger" does not exist`)
	at.Must(f.t, clerk.Probe())
}

// connect logs in at a URL whose every host name leads to loopback.
func (f fixture) connect(url, keys string) error {
	rig := at.Open(f.t, Kind(), f.t.TempDir(), "{url: '"+url+"', "+keys+"}")
	db, _ := rig.Sender().(*database)
	config := db.driver.(*postgres).pool.Config().ConnConfig.Config
	config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
	conn, err := pgconn.ConnectConfig(f.t.Context(), &config)
	if err != nil {
		return loginFault(err)
	}
	return conn.Close(f.t.Context())
}

func encryption(f fixture) {
	_, port, _ := strings.Cut(f.server.Addr, ":")
	local := "postgres://sluice@" + f.server.Addr + "/postgres"
	remote := "postgres://sluice@db.test:" + port + "/postgres"
	refused := func(err error, want string) {
		f.t.Helper()
		at.Fails(f.t, err, message.Unreachable, message.OnLink, want)
	}
	at.Must(f.t, f.connect(local, ""))
	refused(f.connect(remote, ""), "sslmode=disable")
	refused(f.connect(remote+"?connect_timeout=30", ""), "sslmode=disable")
	at.Must(f.t, f.connect(remote+"?sslmode=disable", ""))
	at.Must(f.t, f.connect("postgres://sluice@db.test:"+port+","+f.server.Addr+"/postgres", ""))

	certs := testserver.NewCertificates(f.t)
	f.server.UseTLS(certs)
	refused(f.connect(remote, ""), "certificate")
	refused(f.connect(remote, "ca: "+certs.CA), "db.test")
	refused(f.connect(local, "ca: "+testserver.NewCertificates(f.t).CA), "name its authority with ca")
	at.Must(f.t, f.connect(remote+"?sslmode=require", ""))
	at.Must(f.t, f.connect(remote, "insecure: true"))
	at.Must(f.t, f.connect(local, "ca: "+certs.CA))
	at.Must(f.t, f.connect("postgres://sluice@"+testserver.FreeAddr(f.t)+","+f.server.Addr+"/postgres", "ca: "+certs.CA))
}

func pooling(f fixture) {
	const who = "select pg_backend_pid()"
	first := f.query(who)
	at.Equal(f.t, f.query(who), first)
	db, _ := f.Sender().(*database)
	conn, err := db.driver.(*postgres).pool.Acquire(f.t.Context())
	at.Must(f.t, err)
	at.Must(f.t, conn.Conn().PgConn().Exec(f.t.Context(), "begin").Close()) // whatever ran next on it would never be committed
	conn.Release()
	if f.query(who) == first {
		f.t.Error("a connection was used again inside a transaction")
	}
}

func outage(f fixture) {
	in := f.Receive("{sql: select id from t, done: 'delete from t where id = :id', poll: 20ms}")
	f.server.Stop()
	at.Outage(f.t, f.Deliver(statement("insert into t values (1)")))
	f.AwaitDown("connection refused")
	at.Fails(f.t, f.Probe(), message.Unreachable, message.OnLink, "connection refused")
	f.server.Start()
	testserver.Eventually(f.t, "the database", func() bool { return f.Deliver(statement("insert into t values (1)")) == nil })
	in.Store(`{"row":{"id":1}}`)
	f.AwaitUp()
}

const waiting = "{sql: 'select id from t where not sent order by id', done: 'update t set sent = true where id = :id', poll: 20ms}"

func polling(f fixture) {
	f.query("insert into t values (1), (2), (3)")
	in := f.Receive(waiting)
	in.Store(`{"row":{"id":1}}`)
	in.Next(`{"row":{"id":2}}`).Stored(errors.New("the disk is full"))
	in.Store(`{"row":{"id":3}}`, `{"row":{"id":2}}`)
	in.Stop()
	at.Equal(f.t, f.query("select id from t where not sent"), `{"row":[{"id":3}]}`)
}

// A cursor on the id would never see the first row.
func lateCommit(f fixture) {
	ctx := f.t.Context()
	slow, err := pgx.Connect(ctx, f.server.URL)
	at.Must(f.t, err)
	defer slow.Close(ctx)
	_, err = slow.Exec(ctx, "begin; insert into t values (1)")
	at.Must(f.t, err)
	f.query("insert into t values (2)")
	in := f.Receive(waiting)
	in.Store(`{"row":{"id":2}}`)
	_, err = slow.Exec(ctx, "commit")
	at.Must(f.t, err)
	in.Store(`{"row":{"id":1}}`)
}

func faultyPolling(f fixture) {
	f.query("insert into t values (1)")
	for receive, want := range map[string]string{
		"{sql: delete from t returning id, done: 'select :id::int'}":    "may only read",
		"{sql: select id from t, done: 'delete from t where id = :di'}": `did you mean "id"?`,
	} {
		in := f.Receive(receive)
		f.AwaitDown(want)
		in.Stop()
		f.AwaitUp()
	}
	f.Receive(strings.Replace(waiting, "sent = true", "sent = false", 1)).Store(`{"row":{"id":1}}`, `{"row":{"id":1}}`)
	at.Equal(f.t, f.Logged("has come again"), 1)
}
