package testserver

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestMosquittoKeepsItsStateAcrossARestart(t *testing.T) {
	m := StartMosquitto(t, Persistent)
	Connect(t, m.Addr).Retain("a", "kept")
	m.Stop()
	m.Start()
	if got := Next(t, Connect(t, m.Addr).Listen("a")); string(got.Payload()) != "kept" {
		t.Errorf("got %q", got.Payload())
	}
}

func TestRelayBreaksALinkToPostgres(t *testing.T) {
	relay := StartRelay(t, StartPostgres(t).Addr)
	conn, err := pgx.Connect(t.Context(), "postgres://sluice@"+relay.Addr+"/postgres?sslmode=disable")
	must(t, err)
	must(t, conn.Ping(t.Context()))
	relay.Cut()
	if conn.Ping(t.Context()) == nil {
		t.Error("the link outlived the cut")
	}
}
