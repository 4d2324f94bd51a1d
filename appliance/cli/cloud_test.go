package cli

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sluice/sluice/appliance/internal/adapter/mqtt/cloudtest"
	"github.com/sluice/sluice/appliance/internal/testserver"
)

var cloudBacklog = flag.Int("cloud.backlog", 0, "drain so many messages through each cloud, and also through one without its profile")

const cloudProcess = `
receive: {from: inbox, match: "*.csv"}
trigger: {mode: serial}
steps:
  - split: /row
  - send: {to: cloud, topic: devices/gw/messages/events/, format: json}
`

// TestTheApplianceWorksBehindEachCloud runs the binary behind a relay that enforces a cloud's rules.
func TestTheApplianceWorksBehindEachCloud(t *testing.T) {
	type cloud struct {
		keys    string
		rules   cloudtest.Rules
		control bool
	}
	clouds := map[string]cloud{
		"aws":        {"profile: aws-iot", cloudtest.AWS("gw"), true},
		"event grid": {"profile: azure-event-grid", cloudtest.EventGrid("gw"), true},
		"iot hub":    {"profile: azure-iot-hub, shared_access_key: c2VjcmV0", cloudtest.IoTHub("gw"), false},
	}
	if *cloudBacklog > 0 { // it takes a time-out to learn the pace
		clouds["unknown"] = cloud{"single_link: true", cloudtest.Rules{Rate: 100, Login: cloudtest.AWS("gw").Login}, false}
	}
	for name, c := range clouds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := testserver.StartMosquitto(t)
			relay := cloudtest.Start(t, broker.Addr, c.rules)
			env := append(os.Environ(), keyVariable+"="+filepath.Join(t.TempDir(), "key"))
			r := released{T: t, binary: "sluice", dir: t.TempDir(), env: env}
			config := fmt.Sprintf("device: gw\nconsole: false\nconnections:\n  inbox: {url: 'file:in', settle: 0}\n"+
				"  cloud: {url: 'mqtt://%s', %s}\n", relay.Addr, c.keys)
			if c.control {
				config += "control: {connection: cloud, keys: " + strings.TrimSpace(r.sluice("bundle keygen", "RW")) + "}\n"
			}
			r.write("sluice.yaml", config)
			r.must(os.Mkdir(filepath.Join(r.dir, "in"), 0o700))
			r.must(os.Mkdir(filepath.Join(r.dir, "processes"), 0o700))
			r.write("processes/rows.yaml", cloudProcess)
			count := max(*cloudBacklog, 150)
			r.write("in/backlog.csv", numberedRows(count))
			arrivals := testserver.Connect(t, broker.Addr).Listen("devices/#")

			kill := r.run()
			if c.control {
				r.pushTwelveFiles("1", "--wait-offline", "runs 1")
				r.sluice("status . --device gw", "rows")
				r.sluice("fleet .", "gw ")
			}
			// A repeat is allowed, but the first arrivals keep their order.
			for next := 0; next < count; {
				body := string(testserver.Next(t, arrivals).Payload())
				n, err := strconv.Atoi(strings.Trim(body, `{}":nrow`+"\n"))
				if err != nil || n > next && name != "unknown" {
					t.Fatalf("got %s, want the row %d", body, next)
				}
				if n == next {
					next++
				}
			}
			if c.control {
				kill()
				testserver.Eventually(t, "the last will", func() bool { return strings.Contains(r.sluice("fleet .", ""), "offline") })
				r.pushTwelveFiles("2", "", "offline")
				r.run()
				testserver.Eventually(t, "the bundle", func() bool { return strings.Contains(r.sluice("bundle history .", ""), "\n2 ") })
			}
			if broken := relay.Broken(); broken != "" {
				t.Errorf("these rules were broken:\n%s", broken)
			}
			t.Logf("%d links, and %d publications discarded", len(relay.Logins()), relay.Discarded())
		})
	}
}

func numberedRows(count int) string {
	var rows strings.Builder
	rows.WriteString("n\n")
	for i := range count {
		fmt.Fprintln(&rows, i)
	}
	return rows.String()
}

func (r released) pushTwelveFiles(version, flags, want string) {
	for i := range 11 {
		r.write(fmt.Sprintf("processes/idle-%d.yaml", i), fmt.Sprintf("steps: [{log: %d of version %s}]", i, version))
	}
	r.sluice("bundle push . --device gw --version "+version+" "+flags, want)
}
