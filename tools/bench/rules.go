package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/tools/internal/archive"
	"github.com/sluice/sluice/tools/internal/measure"
)

const (
	rulesCase = "en16931-ubl-rules"
	saxonJar  = "/usr/share/java/Saxon-HE.jar"
	// saxonRuns is enough for the JVM to have compiled what it will.
	saxonRuns = 2000
)

// rules measures the EU's e-invoice rules, a stylesheet of 900 KB, beside Saxon-HE.
func (b *bench) rules() error {
	if _, err := os.Stat(saxonJar); err != nil || b.cases == "" {
		fmt.Println("rules: skipped; it needs CASES=DIR and Debian's libsaxonhe-java and default-jre-headless")
		return nil
	}
	suite, err := archive.Suite(b.cases, "real", b.scratch)
	if err != nil {
		return err
	}
	style := filepath.Join(suite, rulesCase, "style.xsl")
	input := filepath.Join(suite, rulesCase, "input.xml")
	translate := func() *exec.Cmd { return b.command(b.sluice, "translate", style, input) }
	cold, err := measure.Run(translate())
	if err != nil {
		return err
	}
	warm, err := measure.Best(b.rounds, translate)
	if err != nil {
		return err
	}
	ours, _, err := b.benchmark("^BenchmarkCases$/^"+rulesCase+"$", "SLUICE_CASES="+suite)
	if err != nil {
		return err
	}
	saxon := func(more ...string) *exec.Cmd {
		return b.command(
			"java",
			append(
				[]string{"-cp", saxonJar, "net.sf.saxon.Transform", "-xsl:" + style, "-s:" + input, "-o:" + b.path("saxon.out")},
				more...)...)
	}
	once, err := measure.Run(saxon())
	if err != nil {
		return err
	}
	d, err := b.inTurns(ours, func() (time.Duration, error) { return warmedUp(saxon("-t", "-repeat:"+strconv.Itoa(saxonRuns))) })
	if err != nil {
		return err
	}
	fmt.Println("EN 16931 rules on one invoice: CPU time and peak RSS of one command")
	row := func(what string, c measure.Cost) {
		fmt.Printf("  %-22s %6d ms %4d MiB\n", what, c.CPU.Milliseconds(), c.RSS>>20)
	}
	row("sluice, compiling", cold)
	row("sluice, from the cache", warm)
	row("Saxon-HE", once)
	fmt.Printf("  each further invoice: sluice %.0f µs, Saxon-HE %.0f µs; %s times Saxon\n", d.ourMicros(), d.theirMicros(), d.lead())
	return nil
}

// warmedUp gives the time that a tenth of Saxon's later runs stay under, by its own
// clock. That leaves out its compiler's and collector's threads, and other load.
func warmedUp(saxon *exec.Cmd) (time.Duration, error) {
	out, err := saxon.CombinedOutput()
	var times []time.Duration
	for _, m := range regexp.MustCompile(`Execution time: ([\d.]+ms)`).FindAllSubmatch(out, -1) {
		if d, err := time.ParseDuration(string(m[1])); err == nil {
			times = append(times, d)
		}
	}
	if err != nil || len(times) < saxonRuns/2 {
		return 0, fmt.Errorf("java: %d timed runs: %s", len(times), bytes.TrimSpace(out[max(0, len(out)-500):]))
	}
	later := times[len(times)/2:]
	slices.Sort(later)
	return later[len(later)/10], nil
}
