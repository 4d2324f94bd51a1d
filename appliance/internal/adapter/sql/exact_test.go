//go:build !slim

package sql

import (
	"fmt"
	"strings"
	"testing"

	at "github.com/sluice/sluice/appliance/internal/adapter/adaptertest"
)

func TestAssignmentsAreFound(t *testing.T) {
	for _, test := range []struct {
		dialect    dialect
		text, want string
	}{
		{postgreSQL, `insert into s."T" as x (a, "b.c") values (:a, :b), (1, -:c) on conflict (a) do update set b = x.b + :b`,
			`s."T".a=0 s."T"."b.c"=1 s."T"."b.c"=2 s."T".b=1`},
		{postgreSQL, "insert into t values (:a, round(:b::numeric, 2), coalesce(:c, 0), :d * 2)", "t.0=0 t.2=2"},
		{postgreSQL, "insert into t (a, b) select :a, :b where not exists (select 1 from t where a = :c)", "t.a=0 t.b=1"},
		{postgreSQL, "with u as (update only t set (a, b) = (:a, :b) where c > :c returning a) insert into v (d) values (:d)",
			"t.a=0 t.b=1 v.d=3"},
		{postgreSQL, "update t set a = case when :a > 1 then 1 else 0 end, b = :b where c < :c", "t.b=1"},
		{postgreSQL, "merge into t using u on t.a = :a when matched then update set b = :b when not matched then insert (c) values (:c)",
			"t.b=1 t.c=2"},
		{postgreSQL, "select * from t where a = :a for update", ""},
		{mySQL, "insert ignore t set a = :a, `b` = :a on duplicate key update c = values(c) + :c", "t.a=0 t.`b`=1 t.c=2"},
		{mySQL, "replace into t (a, b) value (replace(:a, ',', '.'), :b)", "t.b=1"},
		{mySQL, "update t x join u as y on x.a = :a set x.b = :b, y.c = :c", "t.b=1 u.c=2"},
		{mySQL, "call shop.book(:a, 1, :b)", "shop.book.0=0 shop.book.2=1"},
		{mySQL, "insert into t (a", ""},
		{mySQL, "update t set (", ""},
	} {
		s, err := test.dialect.parse(test.text)
		at.Must(t, err)
		var found []string
		for _, a := range test.dialect.assignments(s.Text) {
			if a.column == "" {
				a.column = fmt.Sprint(a.position)
			}
			found = append(found, fmt.Sprintf("%s.%s=%d", a.into.name, a.column, a.place))
		}
		at.Equal(t, strings.Join(found, " "), test.want)
	}
}

// exactValues runs against both servers.
func exactValues(f fixture) {
	f.query("create table exact (n int, d decimal(8,2), free double precision, s timestamp(0), fine timestamp(6), day date, note text)")
	insert := func(column, value string) error {
		return f.Deliver(statement("insert into exact ("+column+") values (:v)", "v", value))
	}
	for _, test := range []struct{ column, value, refusal string }{
		{"n", "6.5", "would round 6.5"}, {"n", "65e-1", "would round"}, {"d", "-1.005", "exact.d is "}, {"d", "1.000000001", "would round"},
		{"d", "0.333333333333333333", "would round"}, {"s", "2030-01-31 08:00:00.5", "fraction of a second"},
		{"day", "2030-01-31T08:00:00", "time of day"},
	} {
		at.Rejected(f.t, insert(test.column, test.value), test.refusal)
	}
	_, err := f.Ask(statement("insert into exact values (1, :v, null, null, null, null, null)", "v", "2.345"))
	at.Rejected(f.t, err, "would round 2.345")
	at.Equal(f.t, f.query("select n from exact"), `{"row":[]}`)

	for column, value := range map[string]string{
		"free": "1.005", "s": "2030-01-31 08:00:00.000", "fine": "2030-01-31 08:00:00.123456789",
		"day": "2030-01-31 00:00:00", "note": "6.5",
	} {
		at.Must(f.t, insert(column, value))
	}
	for _, value := range []string{"0.30000000000000004", "0.09999999999999432", "1.5000"} {
		at.Must(f.t, insert("d", value))
	}
	f.query("insert into exact (d) values (cast(:v as decimal(8,2)))", "v", "2.346")
	at.Rejected(f.t, f.Deliver(statement("update exact set d = d + :v", "v", "0.001")), "would round 0.001")
	at.Equal(f.t, f.query("select d from exact where d > 0 order by d"), `{"row":[{"d":0.10},{"d":0.30},{"d":1.50},{"d":2.35}]}`)

	f.query("drop table exact")
	f.query("create table exact (d decimal(8,3))")
	at.Must(f.t, insert("d", "1.005"))
}

func exactInPostgreSQL(f fixture) {
	exactValues(f)
	f.query("create domain cents as numeric(8,2)")
	f.query(`create table "Local" (at timestamp, zoned timestamptz, price cents)`)
	const at2 = "2030-01-31T08:00:00.25+02:00"
	at.Rejected(f.t, f.Deliver(statement(`insert into "Local" (at) values (:v)`, "v", at2)), "drop the zone")
	at.Rejected(f.t, f.Deliver(statement(`insert into "Local" (price) values (:v::numeric)`, "v", "1.005")), "would round")
	f.query(`insert into "Local" (at, zoned) values (:v::timestamptz, :w)`, "v", at2, "w", at2)
	at.Equal(f.t, f.query(`select at from "Local"`), `{"row":[{"at":"2030-01-31T06:00:00.25"}]}`)
}

func exactInMariaDB(f mariaFixture) {
	exactValues(f.fixture)
	f.query("create procedure book(n int) insert into t (id) values (n)")
	at.Rejected(f.t, f.Deliver(statement("call shop.book(:n)", "n", "6.5")), "would round 6.5")
	at.Must(f.t, f.Deliver(statement("call book(:n)", "n", "6.0")))
	at.Equal(f.t, f.query("select id from t"), `{"row":[{"id":6}]}`)
}
