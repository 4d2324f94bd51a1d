// Plantrace compares the CPU time of the built appliance with Telegraf's, while each takes
// 10,000 tags that change every second from a simulated controller to Mosquitto at QoS 1.
// It exits 1 if a value is lost or wrong.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/sluice/sluice/tools/internal/command"
	"github.com/sluice/sluice/tools/internal/measure"
)

const (
	telegrafVersion = "1.37.2"
	// telegrafPlugins keeps Telegraf as small as its own custom builder would.
	telegrafPlugins = "custom,inputs.modbus,inputs.opcua,inputs.opcua_listener,inputs.mqtt_consumer,parsers.xpath,parsers.influx," +
		"outputs.mqtt,serializers.influx"
)

type race struct {
	sluice, telegraf string
	only             string
	seconds, rounds  int
}

func main() {
	var r race
	cache, _ := os.UserCacheDir() // without one, -telegraf is relative
	home := filepath.Join(cache, "sluice-peers", "telegraf-"+telegrafVersion+"-plant")
	flag.StringVar(&r.sluice, "sluice", "bin/sluice", "the binary")
	flag.StringVar(&r.telegraf, "telegraf", filepath.Join(home, "telegraf"), "Telegraf, which is installed there if it is missing")
	flag.StringVar(&r.only, "protocol", "", "only this one: modbus, opcua, opcua-polled or sparkplug")
	flag.IntVar(&r.seconds, "seconds", 10, "how long each turn is measured")
	flag.IntVar(&r.rounds, "rounds", 5, "how many turns each has")
	flag.Parse()
	command.Main(r.run)
}

func (r *race) run(ctx context.Context) error {
	chosen := slices.DeleteFunc(protocols(), func(p protocol) bool { return r.only != "" && p.name != r.only })
	if len(chosen) == 0 || r.seconds < 1 || r.rounds < 1 {
		return errors.New("there is nothing to measure; see -help")
	}
	if err := r.installTelegraf(ctx); err != nil {
		return err
	}
	fmt.Println("| protocol | Sluice, ms of CPU a second | Telegraf | share | Sluice, peak MiB | Telegraf |")
	fmt.Println("|---|--:|--:|--:|--:|--:|")
	for _, p := range chosen {
		var ours, theirs []measure.Cost
		var shares measure.Ratios
		for range r.rounds {
			sluice, err := r.turn(ctx, p, r.prepareSluice)
			if err != nil {
				return fmt.Errorf("%s, Sluice: %w", p.name, err)
			}
			telegraf, err := r.turn(ctx, p, r.prepareTelegraf)
			if err != nil {
				return fmt.Errorf("%s, Telegraf: %w", p.name, err)
			}
			ours = append(ours, sluice)
			theirs = append(theirs, telegraf)
			shares = append(shares, sluice.CPU.Seconds()/telegraf.CPU.Seconds())
		}
		ourCPU, ourPeak := medians(ours)
		theirCPU, theirPeak := medians(theirs)
		fmt.Printf("| %s | %.1f | %.1f | %s | %.0f | %.0f |\n", p.name, ourCPU, theirCPU, shares, ourPeak, theirPeak)
	}
	return nil
}

// medians gives the CPU time in milliseconds, and the peak of memory in MiB.
func medians(costs []measure.Cost) (cpu, peak float64) {
	cpu = measure.MedianOf(costs, func(c measure.Cost) float64 { return measure.Millis(c.CPU) })
	peak = measure.MedianOf(costs, func(c measure.Cost) float64 { return measure.MiB(c.RSS) })
	return cpu, peak
}

func (r *race) installTelegraf(ctx context.Context) (err error) {
	r.telegraf, err = filepath.Abs(r.telegraf)
	if _, missing := os.Stat(r.telegraf); missing == nil || err != nil {
		return err
	}
	fmt.Fprintln(os.Stderr, "installing", r.telegraf)
	module := "github.com/influxdata/telegraf/cmd/telegraf@v" + telegrafVersion
	cmd := exec.CommandContext(ctx, "go", "install", "-tags", telegrafPlugins, "-ldflags", "-s -w", module)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOBIN="+filepath.Dir(r.telegraf))
	_, err = measure.Run(cmd)
	return err
}
