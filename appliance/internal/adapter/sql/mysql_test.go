//go:build !slim

package sql

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

type mariaFixture struct {
	fixture
	maria *testserver.MariaDB
}

func openMaria(t *testing.T, url, keys string) fixture {
	return fixture{Rig: at.Open(t, MySQLKind(), t.TempDir(), "{url: '"+url+"', "+keys+"}", "limits: {size: 1MiB}"), t: t}
}

func TestAgainstMariaDB(t *testing.T) {
	t.Parallel()
	server := testserver.StartMariaDB(t)
	for _, test := range []struct {
		name string
		run  func(mariaFixture)
	}{
		{"types", mariaTypes}, {"values", mariaValues}, {"blames", mariaBlames}, {"polling", mariaPolling},
		{"exact", exactInMariaDB}, {"cuts", mariaCuts}, {"kill and encryption", mariaKillAndEncryption},
	} {
		f := mariaFixture{openMaria(t, server.URL, ""), server}
		f.query("drop table if exists t")
		f.query("create table t (id bigint primary key, v varchar(30), sent bool default false)")
		t.Run(test.name, func(sub *testing.T) {
			f.t = sub
			test.run(f)
		})
	}
}

func mariaTypes(f mariaFixture) {
	const query = "select cast(:n as signed) n, 1.50 d, :x `no value`, :e e, :e again, x'00ff' raw, -- :not\n" +
		"timestamp '2026-05-01 09:00:00' at, date '2026-05-01' as day, 'it\\'s :not' s # :not"
	const want = `{"row":[{"n":9007199254740993,"d":1.50,"no value":null,"e":"","again":"","raw":"\\x00ff",` +
		`"at":"2026-05-01T09:00:00","day":"2026-05-01","s":"it's :not"}]}`
	at.Equal(f.t, f.query(query, "n", "9007199254740993", "x", "NULL", "e", ""), want)
	at.Equal(f.t, f.query("select * from t"), `{"row":[]}`)
	at.Equal(f.t, f.query("select cast(16777216 as float) f"), `{"row":[{"f":1.6777216e+07}]}`)
	at.Equal(f.t, f.query("insert into t (id) values (?), (?)", "1", "9007199254740992", "2", "9007199254740993"), `{"count":2}`)
	at.Equal(f.t, f.query("update t set v = null where id = $1", "1", "9007199254740993"), `{"count":1}`)
	_, err := f.Ask(statement("select repeat('x', 1000) from seq_1_to_2000"))
	at.Fails(f.t, err, message.Malformed, message.OnMessage, "limits.size")
}

func mariaValues(f mariaFixture) {
	for i, value := range []string{"'); drop table t; --", `\'`, "two\nlines", ":id ?", "Müller 🔩"} {
		at.Must(f.t, f.Deliver(f.combine(statement("insert into t (id, v) values (:id, :v)", "id", fmt.Sprint(i), "v", value))))
		var result struct{ Row []struct{ V string } }
		at.Must(f.t, json.Unmarshal([]byte(f.query("select v from t where v = :v", "v", value)), &result))
		at.Equal(f.t, fmt.Sprint(result.Row), "[{"+value+"}]")
	}
	_, err := f.Ask(statement("select v from t where id = :id", "id", "1abc"))
	at.Rejected(f.t, err, "1abc")
	f.query("create table times (at timestamp(2))")
	const zoned = "2030-01-31T08:00:00.25Z"
	at.Rejected(f.t, f.Deliver(statement("insert into times values (:at)", "at", zoned)), fromUTC)
	at.Must(f.t, f.Deliver(statement("insert into times values ("+fromUTC+")", "at", zoned)))
	at.Equal(f.t, f.query("select unix_timestamp(at) s from times"), `{"row":[{"s":1896076800.25}]}`)
	f.query("set global sql_mode = ''")
	lax := openMaria(f.t, f.maria.URL, "")
	at.Rejected(f.t, lax.Deliver(statement("insert into t (id, v) values (9, :v)", "v", strings.Repeat("x", 31))), "too long")
}

func mariaBlames(f mariaFixture) {
	insert := statement("insert into t (id) values (1)")
	at.Fails(f.t, f.Deliver(f.combine(insert, insert)), message.Rejected, message.OnMessage, "Duplicate entry")
	at.Equal(f.t, f.query("select id from t"), `{"row":[]}`)
	at.Fails(f.t, f.Deliver(statement("insert into missing values (1)")), message.Rejected, message.OnReceiver, "doesn't exist")
	slow := statement("insert into t (id) select sleep(0.3)")
	slow.Fields = append(slow.Fields, message.Field{Name: "timeout", Value: "100ms"})
	if _, err := f.Ask(slow); err == nil {
		f.t.Error("a slow statement has not timed out")
	}
	at.Equal(f.t, f.query("select id from t for update"), `{"row":[]}`)
	stranger := openMaria(f.t, f.maria.URL, "password: wrong")
	at.Fails(f.t, stranger.Deliver(insert), message.Unreachable, message.OnLink, "Access denied")
	at.Fails(f.t, stranger.Probe(), message.Unreachable, message.OnLink, "Access denied")
	at.Must(f.t, f.Probe())
}

func mariaPolling(f mariaFixture) {
	f.query("insert into t (id) values (1), (2)")
	in := f.Receive("{sql: 'select id from t where not sent order by id', poll: 10ms, " +
		"done: 'update t set sent = true, v = :id where id = :id'}")
	first := in.Next(`{"row":{"id":1}}`)
	at.Equal(f.t, f.query("select id from t where sent"), `{"row":[]}`)
	first.Stored(nil)
	in.Store(`{"row":{"id":2}}`)
	testserver.Eventually(f.t, "the marks", func() bool { return f.query("select v from t") == `{"row":[{"v":"1"},{"v":"2"}]}` })
	in.Stop()
	greedy := f.Receive("{sql: 'delete from t returning id', done: 'delete from t where id = :id'}")
	f.AwaitDown("may only read")
	greedy.Stop()
}

// mariaCuts cuts the link after ever more bytes of a transaction, until one gets through.
func mariaCuts(f mariaFixture) {
	relay := testserver.StartRelay(f.t, f.maria.Addr)
	far := openMaria(f.t, strings.Replace(f.maria.URL, f.maria.Addr, relay.Addr, 1), "")
	const text = "insert into t (id) values (:id) on duplicate key update id = id"
	both := far.combine(statement(text, "id", "1"), statement(text, "id", "2"))
	cuts := 0
	for ; ; cuts++ {
		relay.Mend()
		relay.CutAfter(int64(cuts) * 23)
		err := far.Deliver(both)
		rows := f.query("select count(*) n from t")
		if err == nil {
			at.Equal(f.t, rows, `{"row":[{"n":2}]}`)
			break
		}
		at.Outage(f.t, err)
		if rows == `{"row":[{"n":1}]}` {
			f.t.Fatalf("half a transaction is seen after %v", err)
		}
	}
	if cuts < 10 {
		f.t.Errorf("only %d cuts were tried", cuts)
	}
}

func mariaKillAndEncryption(f mariaFixture) {
	certificates := testserver.NewCertificates(f.t)
	verified := openMaria(f.t, f.maria.URL, "ca: "+certificates.CA)
	at.Fails(f.t, verified.Probe(), message.Unreachable, message.OnLink, "offers no TLS")
	at.Must(f.t, f.Deliver(statement("insert into t (id) values (1)")))
	cut := f.Start(f.combine(statement("insert into t (id) values (2)"), statement("do sleep(50)")))
	testserver.Eventually(f.t, "the transaction", func() bool { return strings.Contains(f.query("show processlist"), "do sleep") })
	f.maria.UseTLS(certificates)
	at.Outage(f.t, testserver.Next(f.t, cut))
	at.Equal(f.t, f.query("select id from t"), `{"row":[{"id":1}]}`)
	at.Must(f.t, verified.Probe())
	at.Fails(f.t, openMaria(f.t, f.maria.URL+"?sslmode=verify-full", "").Probe(), message.Unreachable, message.OnLink, "with ca")
	other := openMaria(f.t, f.maria.URL+"?sslmode=disable", "ca: "+testserver.NewCertificates(f.t).CA)
	at.Fails(f.t, other.Probe(), message.Unreachable, message.OnLink, "certificate")
}

func TestMySQLIsVerifiedOffLoopback(t *testing.T) {
	for address, want := range map[string]tlsMode{
		"mysql://db.example/erp":                 verifiedTLS,
		"mysql://192.0.2.1/erp":                  verifiedTLS,
		"mysql://localhost/erp":                  preferredTLS,
		"mysql://db.example/erp?sslmode=disable": noTLS,
		"mysql://db.example/erp?tls=skip-verify": requiredTLS,
		"mysql://localhost/erp?socket=/run/s":    noTLS,
	} {
		parsed, _ := url.Parse(address)
		u, err := readMySQLURL(parsed)
		at.Must(t, err)
		at.Equal(t, u.mode, want)
	}
	at.Refuses(t, MySQLKind(), "{url: 'mysql://h/d?sslmod=disable'}", "only sslmode and socket")
	at.Refuses(t, MySQLKind(), "{url: 'mysql://h/d?sslmode=no'}", "verify-full")
}

func TestWhichMySQLStatementsOnlyRead(t *testing.T) {
	for text, want := range map[string]bool{
		"select ifnull(a, 0) from `update` # delete": true,
		"select next value for s":                    false,
		"select `f`(1)":                              false,
		"select 1 /*! into outfile 'x' */":           false,
		"select 1--f(1)":                             false,
		"replace t values (1)":                       false,
	} {
		if got := mySQL.onlyReads(text); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
