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
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
)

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

// warmUp is how many inputs try needs before it has tuned a plan.
const warmUp = 70

// optimizer measures what each level of optimization gains, and what the monitor costs.
func (b *bench) optimizer() error {
	if err := b.prepareExperiment(); err != nil {
		return err
	}
	return errors.Join(b.carelessOrders(), b.skewedSwitch(), b.monitorCost())
}

func (b *bench) prepareExperiment() error {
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
	fmt.Print("A careless process (IDoc, CRM, TPC-H) in sluice try: CPU time per message, and speed beside none\n        ")
	versions := orderVersions()
	for _, v := range versions {
		fmt.Printf(" %17s", v.name)
	}
	var rows []chartRow
	twice, near, nearFused := true, true, true
	for _, size := range []struct{ kB, inputs int }{{7, 1000}, {70, 120}, {700, 20}} {
		inputs, err := b.writeOrders(size.kB)
		if err != nil {
			return err
		}
		if inputs, err = b.warmedBy(min(size.kB, 70), inputs); err != nil {
			return err
		}
		times, err := b.race(versions, inputs, size.inputs)
		if err != nil {
			return err
		}
		fmt.Printf("\n  %3d KB", size.kB)
		for _, t := range times {
			fmt.Printf(" %8.0f µs %4.2f×", micros(t), ratio(times[0], t))
		}
		rows = append(rows, chartRow{fmt.Sprint(size.kB, " KB"), times})
		twice, near = twice && times[0] >= 2*times[3], near && ratio(times[3], times[4]) <= 1.1
		nearFused = nearFused && ratio(times[3], times[5]) <= 1.1
	}
	fmt.Printf("\n  %s\n  %s\n  %s\n", b.verdict("full at 2× none", twice), b.verdict("full within 10% of the process tuned by hand", near),
		b.verdict("full within 10% of that with stylesheets fused by hand", nearFused))
	if b.chart == "" {
		return nil
	}
	return os.WriteFile(b.chart, chart(versions, rows), 0o644) //nolint:gosec // a page of the docs
}

// mix names the i-th input of a series.
type mix func(i int) string

// warmedBy begins a series with orders of another size, which saves time.
func (b *bench) warmedBy(kB int, inputs mix) (mix, error) {
	small, err := b.writeOrders(kB)
	return func(i int) string {
		if i < warmUp {
			return small(i)
		}
		return inputs(i)
	}, err
}

// writeOrders repeats the order's lines up to a size. Of ten orders, eight are of
// the standard type.
func (b *bench) writeOrders(kB int) (mix, error) {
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
		err = errors.Join(err, os.WriteFile(b.path(name(kind)), bytes.Replace(order, []byte("<BSART>NB"), []byte("<BSART>"+kind), 1), 0o600))
	}
	return func(i int) string {
		return name([]string{"NB", "NB", "NB", "FO", "NB", "NB", "NB", "NB", "KB", "NB"}[i%10])
	}, err
}

func (b *bench) skewedSwitch() error {
	for _, kind := range []string{"temperature", "flow"} {
		reading := fmt.Sprintf(`{"reading":{"time":1773310500,"line":"L4","sensor":{"id":"s-17","unit":"C","kind":%q},"value":71.5}}`, kind)
		if err := os.WriteFile(b.path(kind), []byte(reading), 0o600); err != nil {
			return err
		}
	}
	inputs := func(i int) string { return []string{"flow", "temperature"}[min(i%10, 1)] }
	times, err := b.race([]version{{"none", "skewed", "none"}, {"workload", "skewed", "workload"}}, inputs, 12_000)
	if err != nil {
		return err
	}
	fmt.Printf("A skewed switch of 16 paths in sluice try, with reading each file: CPU time per message\n  none %.1f µs, workload %.1f µs\n  %.2f×; %s\n",
		micros(times[0]), micros(times[1]), ratio(times[0], times[1]), b.verdict("workload alone gains 5% on a skewed switch", ratio(times[0], times[1]) >= 1.05))
	return nil
}

// race gives each version's CPU time per input: that of a long run less that of one
// which only warms up. The machine's speed wanders, so the versions take short
// turns, and what counts is the median of their ratios to the first one's turn.
func (b *bench) race(versions []version, inputs mix, n int) ([]time.Duration, error) {
	const warm = warmUp + 2 // the first large inputs grow the buffers
	try := func(v version, n int) *exec.Cmd {
		args := []string{"try", "experiment", v.process, "--optimize", v.level}
		for i := range n {
			args = append(args, inputs(i))
		}
		return b.command(b.sluice, args...)
	}
	var want []byte
	for _, v := range versions { // this also fills the cache of compiled code
		cmd, sum := try(v, warm+min(n, 20)), sha256.New()
		cmd.Stdout = sum
		if _, err := measure.Run(cmd); err != nil {
			return nil, err
		}
		if want == nil {
			want = sum.Sum(nil)
		} else if !bytes.Equal(want, sum.Sum(nil)) {
			return nil, fmt.Errorf("%s sends other messages than %s", v.name, versions[0].name)
		}
	}
	turns := make([][]float64, len(versions))
	for range 3 * b.rounds {
		for i, v := range versions {
			short, err := measure.Run(try(v, warm))
			long, longErr := measure.Run(try(v, warm+n))
			if err = errors.Join(err, longErr); err != nil {
				return nil, err
			}
			turns[i] = append(turns[i], float64(long.CPU-short.CPU)/float64(n))
		}
	}
	times := make([]time.Duration, len(versions))
	for i := range versions {
		ratios := slices.Clone(turns[i])
		for round := range ratios {
			ratios[round] /= turns[0][round]
		}
		times[i] = time.Duration(median(ratios) * median(turns[0]))
	}
	return times, nil
}

func median(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// monitorCost is measured in the package, since try has no monitor for a tidy process.
func (b *bench) monitorCost() error {
	fmt.Println("Tidy processes under the transient monitor: time per instance, and what the monitor adds")
	var out bytes.Buffer
	cmd := exec.CommandContext(b.ctx, "go", "test", "-run=^$", "-bench=^BenchmarkMonitor$", "./appliance/internal/optimize")
	cmd.Stdout = &out
	if _, err := measure.Run(cmd); err != nil {
		return fmt.Errorf("%w\n%s", err, &out)
	}
	found := regexp.MustCompile(`BenchmarkMonitor/(\w+).*\s(\S+) added-%\s+(\S+) plain-ns`).FindAllStringSubmatch(out.String(), -1)
	if found == nil {
		return fmt.Errorf("the benchmark gave no results:\n%s", &out)
	}
	most := 0.0
	for _, f := range found {
		added, _ := strconv.ParseFloat(f[2], 64)
		plain, _ := strconv.ParseFloat(f[3], 64)
		most = max(most, added)
		fmt.Printf("  %-8s %8.2f µs %+5.1f%%\n", f[1], plain/1000, added)
	}
	fmt.Printf("  %s\n", b.verdict("the monitor adds under 3%", most < 3))
	return nil
}
