package main

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
)

const optimizePackage = "./appliance/internal/flow/optimize"

//go:embed experiment
var experimentFiles embed.FS

// version is a process at a level of optimization.
type version struct{ name, process, level string }

func orderVersions() []version {
	return []version{
		{"none", "careless", "none"}, {"rules", "careless", "rules"}, {"workload", "careless", "workload"},
		{"full", "careless", "full"}, {"by hand", "tuned", "none"}, {"fused by hand", "fused", "none"},
	}
}

// optimizer measures what each level of optimization gains, and what the monitor costs.
func (b *bench) optimizer() error {
	if err := b.prepareExperiment(); err != nil {
		return err
	}
	return errors.Join(b.carelessOrders(), b.skewedSwitch(), b.monitorCost())
}

func (b *bench) prepareExperiment() error {
	if _, err := measure.Run(exec.CommandContext(b.ctx, "go", "test", "-c", "-o", b.path("optimize.test"), optimizePackage)); err != nil {
		return err
	}
	site, err := fs.Sub(experimentFiles, "experiment")
	if err != nil {
		return err
	}
	err = os.CopyFS(b.path("experiment"), site)
	for _, name := range []string{styleFile, schemaFile} {
		data, readErr := os.ReadFile(b.path(name))
		err = errors.Join(err, readErr, os.WriteFile(b.path("experiment/"+name), data, 0o600))
	}
	return err
}

func (b *bench) carelessOrders() error {
	fmt.Print("A careless process (IDoc, CRM, TPC-H): CPU time per instance, and speed beside none\n        ")
	versions := orderVersions()
	for _, v := range versions {
		fmt.Printf(" %17s", v.name)
	}
	const full, byHand, fused = 3, 4, 5
	var rows []chartRow
	var summary strings.Builder
	for _, size := range []struct{ kB, turns int }{{7, 100}, {70, 20}, {700, 4}} {
		inputs, err := b.writeOrders(size.kB)
		if err != nil {
			return err
		}
		rounds, err := b.race(versions, inputs, size.turns)
		if err != nil {
			return err
		}
		times := make([]time.Duration, len(versions))
		for i := range times {
			times[i] = measure.Median(rounds[i])
		}
		fmt.Fprintf(&summary, "  at %d KB, full has %s times the speed of none,\n", size.kB, duel{rounds[full], rounds[0]}.lead())
		fmt.Fprintf(&summary, "    and takes %s of the time of the process tuned by hand, and %s of that with stylesheets fused by hand\n",
			duel{rounds[byHand], rounds[full]}.lead(), duel{rounds[fused], rounds[full]}.lead())
		fmt.Printf("\n  %3d KB", size.kB)
		for _, t := range times {
			fmt.Printf(" %8.0f µs %4.2f×", measure.Micros(t), ratio(times[0], t))
		}
		rows = append(rows, chartRow{fmt.Sprint(size.kB, " KB"), times})
	}
	fmt.Print("\n", &summary)
	if b.chart == "" {
		return nil
	}
	return os.WriteFile(b.chart, chart(versions, rows), 0o644) //nolint:gosec // a page of the docs
}

// writeOrders repeats the order's lines up to a size. Of ten orders, eight are of
// the standard type.
func (b *bench) writeOrders(kB int) (inputs []string, err error) {
	order, err := os.ReadFile(b.path(orderFile))
	if err != nil {
		return nil, err
	}
	lines := regexp.MustCompile(`(?s)<E1EDP01 .*?</E1EDP01>\s*`).FindAll(order, -1)
	if lines == nil {
		return nil, errors.New("the order has no lines")
	}
	at := bytes.Index(order, lines[0])
	for i := 0; len(order) < 1000*kB; i++ {
		order = slices.Concat(order[:at], lines[i%len(lines)], order[at:])
	}
	name := func(kind string) string { return fmt.Sprintf("%s%d.xml", kind, kB) }
	for _, kind := range []string{"NB", "FO", "KB"} {
		err = errors.Join(
			err,
			os.WriteFile(b.path(name(kind)), bytes.Replace(order, []byte("<BSART>NB"), []byte("<BSART>"+kind), 1), 0o600),
		)
	}
	for kind := range strings.FieldsSeq("NB NB NB FO NB NB NB NB KB NB") {
		inputs = append(inputs, name(kind))
	}
	return inputs, err
}

func (b *bench) skewedSwitch() error {
	for _, kind := range []string{"temperature", "flow"} {
		reading := fmt.Sprintf(`{"reading":{"time":1773310500,"line":"L4","sensor":{"id":"s-17","unit":"C","kind":%q},"value":71.5}}`, kind)
		if err := os.WriteFile(b.path(kind), []byte(reading), 0o600); err != nil {
			return err
		}
	}
	inputs := slices.Repeat(append(slices.Repeat([]string{"temperature"}, 9), "flow"), 10)
	rounds, err := b.race([]version{{"none", "skewed", "none"}, {"workload", "skewed", "workload"}}, inputs, 300)
	if err != nil {
		return err
	}
	d := duel{rounds[1], rounds[0]}
	fmt.Printf("A skewed switch of 16 paths: CPU time per instance\n  none %.1f µs, workload %.1f µs\n  %s times as fast\n",
		d.theirMicros(), d.ourMicros(), d.lead())
	return nil
}

// race gives each version's CPU time per instance in each round, once it has seen that they all
// send the same.
func (b *bench) race(versions []version, inputs []string, turns int) ([][]time.Duration, error) {
	var want []byte
	var names []string
	for _, v := range versions {
		cmd := b.command(b.sluice, append([]string{"try", "experiment", v.process, "--optimize", v.level}, inputs...)...)
		sum := sha256.New()
		cmd.Stdout = sum
		if _, err := measure.Run(cmd); err != nil {
			return nil, err
		}
		names = append(names, v.process+":"+v.level)
		if want == nil {
			want = sum.Sum(nil)
		} else if !bytes.Equal(want, sum.Sum(nil)) {
			return nil, fmt.Errorf("%s sends other messages than %s", v.name, versions[0].name)
		}
	}
	times := make([][]time.Duration, len(names))
	for range b.rounds {
		metrics, err := b.optimizerBenchmark("Levels", turns, b.scratch,
			"LEVELS_SITE=experiment", "LEVELS_INPUTS="+strings.Join(inputs, " "), "LEVELS_VERSIONS="+strings.Join(names, " "))
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			times[i] = append(times[i], time.Duration(metrics[name+"-ns"]))
		}
	}
	return times, nil
}

// optimizerBenchmark runs a benchmark of package optimize in a folder, and returns
// its metrics by their units.
func (b *bench) optimizerBenchmark(name string, turns int, dir string, env ...string) (map[string]float64, error) {
	var out bytes.Buffer
	cmd := b.command(b.path("optimize.test"), "-test.run=^$", "-test.bench=^Benchmark"+name+"$", fmt.Sprintf("-test.benchtime=%dx", turns))
	cmd.Dir = dir
	cmd.Env = append(cmd.Env, env...)
	cmd.Stdout = &out
	_, err := measure.Run(cmd)
	metrics := map[string]float64{}
	for _, found := range regexp.MustCompile(`([-\d.]+) (\S+-(?:ns|%))`).FindAllStringSubmatch(out.String(), -1) {
		metrics[found[2]], _ = strconv.ParseFloat(found[1], 64)
	}
	if err != nil || len(metrics) == 0 {
		return nil, errors.Join(err, fmt.Errorf("the benchmark %s gave no results:\n%s", name, &out))
	}
	return metrics, nil
}

func (b *bench) monitorCost() error {
	fmt.Println("Tidy processes under the transient monitor: CPU time per instance, and what the monitor adds")
	for _, name := range []string{"order", "reading"} {
		metrics, err := b.optimizerBenchmark("Monitor/"+name, 100*b.rounds, optimizePackage)
		if err != nil {
			return err
		}
		fmt.Printf("  %-8s %8.2f µs %+5.1f%%\n", name, metrics["plain-ns"]/1000, metrics["added-%"])
	}
	return nil
}
