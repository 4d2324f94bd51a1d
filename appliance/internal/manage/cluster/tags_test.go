//go:build !slim

package cluster

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/appliance/internal/manage/node"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

func TestEachNodeShowsTheBadTagsOfAll(t *testing.T) {
	t.Parallel()
	r := newRig(t, map[string]string{
		"oven": "receive: {from: meter, every: 100ms, tags: {temp: {holding: 0}, gas: {holding: 500}}}\nsteps: []",
		"pump": "receive: {from: meter, every: 100ms, tags: {oil: {holding: 600}, flow: {holding: 900}}}\nsteps: []",
	})
	r.more = "  meter: {url: 'modbus://" + testserver.StartModbus(t, testserver.Libmodbus).Addr + "', timeout: 30s}\n"
	a, b := r.pair()
	hasThree := func(s node.Status) bool {
		return slices.ContainsFunc(s.Connections, func(c node.ConnectionStatus) bool {
			return c.Name == "meter" && c.Up && c.BadCount == 3 && c.FirstBad != ""
		})
	}
	a.until("three bad tags", hasThree)
	b.until("three bad tags", hasThree)
}
