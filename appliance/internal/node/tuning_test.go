package node

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/sluice/sluice/appliance/internal/testserver"
)

func TestPlanIsSwappedUnderLoad(t *testing.T) {
	broker := testserver.StartMosquitto(t)
	client := testserver.Connect(t, broker.Addr)
	out := client.Listen("out/#")
	process := "receive: {from: mq, topic: in}\ntrigger: {mode: serial}\nsteps:\n  - switch:\n"
	for path := 1; path <= 12; path++ {
		process += fmt.Sprintf("      - {when: /m/kind = %d, steps: [{send: {to: mq, topic: out/%[1]d}}]}\n", path)
	}
	r := start(t, t.TempDir(), fmt.Sprintf("optimizer: {analysis_interval: 10ms}\nconnections: {mq: {url: %q}}", broker.URL), process)
	const burst = 20
	sent := 0
	body := func(kind, n int) string { return fmt.Sprintf(`{"m":{"kind":%d,"n":%d}}`, kind, n) }
	for _, kind := range []int{12, 11} {
		testserver.Eventually(t, fmt.Sprint("path ", kind, " is tested early"), func() bool {
			for i := range burst {
				client.Send("in", body(kind, sent+i))
			}
			for range burst {
				if m := testserver.Next(t, out); string(m.Payload()) != body(kind, sent) || m.Topic() != fmt.Sprint("out/", kind) {
					t.Fatalf("got %s on %s, want %s", m.Payload(), m.Topic(), body(kind, sent))
				}
				sent++
			}
			// An interval that saw both kinds may leave it second, which is within the margin.
			return regexp.MustCompile(fmt.Sprint("in the order (12 )?", kind, " ")).MatchString(r.log.String())
		})
	}
}
