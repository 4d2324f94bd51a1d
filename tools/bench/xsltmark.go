package main

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"

	"github.com/sluice/sluice/tools/internal/archive"
	"github.com/sluice/sluice/tools/internal/measure"
)

func (b *bench) xsltmark() error {
	if b.cases == "" {
		fmt.Println("xsltmark: skipped; give its folder as make bench CASES=DIR")
		return nil
	}
	wanted, err := regexp.Compile(b.pattern)
	if err != nil {
		return err
	}
	suite, err := archive.Suite(b.cases, "xsltmark", b.scratch)
	if err != nil {
		return err
	}
	styles, err := filepath.Glob(filepath.Join(suite, "*", "style.xsl"))
	if err != nil {
		return err
	}
	fmt.Printf("xsltmark: read, translate and write, CPU µs per input\n  %-12s %10s %10s %7s\n", "case", "sluice", "xsltproc", "ratio")
	var failures error
	var leads []measure.Ratios
	var slowest string
	var least measure.Ratios
	for _, style := range styles {
		name := filepath.Base(filepath.Dir(style))
		if !wanted.MatchString(name) || b.ctx.Err() != nil {
			continue
		}
		lead, err := b.xsltmarkCase(suite, name)
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", name, err))
			continue
		}
		leads = append(leads, lead)
		if least == nil || measure.Median(lead) < measure.Median(least) {
			least, slowest = lead, name
		}
	}
	if failures != nil {
		return failures // a mean over the rest would flatter
	}
	if len(leads) == 0 {
		return fmt.Errorf("found no cases in %s", suite)
	}
	means := make(measure.Ratios, b.rounds)
	for round := range means {
		logSum := 0.0
		for _, lead := range leads {
			logSum += math.Log(lead[round])
		}
		means[round] = math.Exp(logSum / float64(len(leads)))
	}
	fmt.Printf("  geometric mean of %d: %s times libxslt\n  slowest: %s, %s\n", len(leads), means, slowest, least)
	return nil
}

// xsltmarkCase prints one row, and returns how many times faster Sluice is.
func (b *bench) xsltmarkCase(suite, name string) (measure.Ratios, error) {
	ours, _, err := b.benchmark("^BenchmarkCases$/^"+regexp.QuoteMeta(name)+"$", "SLUICE_CASES="+suite)
	if err != nil {
		return nil, err
	}
	theirs, err := b.libxslt(filepath.Join(suite, name), "style.xsl", "input.xml")
	if err != nil {
		return nil, err
	}
	d, err := b.inTurns(ours, theirs)
	if err != nil {
		return nil, err
	}
	fmt.Printf("  %-12s %10.1f %10.1f   %s\n", name, d.ourMicros(), d.theirMicros(), d.lead())
	return d.lead(), nil
}
