package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
)

const rowFormat = "| %-18s | %8s | %7s | %7s | %7s | %8s | %8s | %8s | %9s | %5s | %8s |\n"

func printTable(w io.Writer, j *job, results []result) {
	fmt.Fprintf(w, "\n%s: %s\n\n", j.name, j.title)
	fmt.Fprintf(w, rowFormat, "", "a second", "CPU µs", "p50 ms", "p99 ms",
		"rest MiB", "peak MiB", "start ms", "written B", "lost", "repeated")
	fmt.Fprintln(w, "|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, r := range results {
		if r.job == j.name {
			printRow(w, r)
		}
	}
}

func printRow(w io.Writer, r result) {
	whole := func(v float64) string { return fmt.Sprintf("%.0f", v) }
	tenths := func(v float64) string { return fmt.Sprintf("%.1f", v) }
	var p50, p99, rest, lost, repeated string
	if r.killed {
		p50 = tenths(measure.Millis(r.p50))
		p99 = tenths(measure.Millis(r.p99))
		rest = tenths(measure.MiB(r.idleRSS))
		lost = fmt.Sprint(r.lost)
		repeated = fmt.Sprint(r.repeated)
	}
	fmt.Fprintf(w, rowFormat, r.name(), whole(r.rate), tenths(measure.Micros(r.cpu)), p50, p99,
		rest, tenths(measure.MiB(r.peakRSS)), whole(measure.Millis(r.start)), whole(r.written), lost, repeated)
}

// medians returns each result of the first round, with the median of all rounds for each figure.
func medians(rounds [][]result) (merged []result) {
	if len(rounds) == 0 {
		return nil
	}
	for _, m := range rounds[0] {
		same := slices.DeleteFunc(slices.Concat(rounds...), func(r result) bool { return r.job != m.job || r.name() != m.name() })
		m.rate = measure.MedianOf(same, func(r result) float64 { return r.rate })
		m.written = measure.MedianOf(same, func(r result) float64 { return r.written })
		m.cpu = measure.MedianOf(same, func(r result) time.Duration { return r.cpu })
		m.p50 = measure.MedianOf(same, func(r result) time.Duration { return r.p50 })
		m.p99 = measure.MedianOf(same, func(r result) time.Duration { return r.p99 })
		m.start = measure.MedianOf(same, func(r result) time.Duration { return r.start })
		m.ready = measure.MedianOf(same, func(r result) time.Duration { return r.ready })
		m.idleRSS = measure.MedianOf(same, func(r result) int64 { return r.idleRSS })
		m.peakRSS = measure.MedianOf(same, func(r result) int64 { return r.peakRSS })
		merged = append(merged, m)
	}
	return merged
}

// comparison sets a figure of Sluice's beside that of the others.
type comparison struct{ what, measured string }

// find returns an entrant's result for a job.
func find(results []result, job, name string) (result, bool) {
	i := slices.IndexFunc(results, func(r result) bool { return r.job == job && r.name() == name })
	if i < 0 {
		return result{}, false
	}
	return results[i], true
}

// best returns the result for a job that has the least of a figure, of those that match.
func best(results []result, job string, match func(entrant) bool, figure func(result) float64) (found result, ok bool) {
	for _, r := range results {
		if r.job == job && match(r.entrant) && (!ok || figure(r) < figure(found)) {
			found, ok = r, true
		}
	}
	return found, ok
}

func cpuOf(r result) float64 { return measure.Micros(r.cpu) }

const guaranteed = "sluice/guaranteed"

// ratios gives the median and the range of a ratio of guaranteed delivery and another entrant, taken within each round.
func ratios(rounds [][]result, other result, ratio func(ours, theirs result) float64) string {
	var all measure.Ratios
	for _, round := range rounds {
		ours, ran := find(round, other.job, guaranteed)
		theirs, raced := find(round, other.job, other.name())
		if ran && raced {
			all = append(all, ratio(ours, theirs))
		}
	}
	return all.String()
}

// compare sets guaranteed delivery beside the best peer in any of its modes, and
// beside the relay. It leaves out what the race has no figures for.
func compare(rounds [][]result, jobs ...string) (list []comparison) {
	results := medians(rounds)
	cheaper := func(ours, theirs result) float64 { return cpuOf(theirs) / cpuOf(ours) }
	faster := func(ours, theirs result) float64 { return ours.rate / theirs.rate }
	for _, job := range jobs {
		ours, ran := find(results, job, guaranteed)
		if !ran {
			continue
		}
		if peer, ok := best(results, job, entrant.isPeer, cpuOf); ok {
			list = append(list, comparison{job + ": times less CPU than " + peer.name(), ratios(rounds, peer, cheaper)})
		}
		if peer, ok := best(results, job, entrant.isPeer, func(r result) float64 { return -r.rate }); ok {
			list = append(list, comparison{job + ": times the rate of " + peer.name(), ratios(rounds, peer, faster)})
		}
		if relay, ok := find(results, job, "relay"); ok {
			list = append(list, comparison{job + ": times the rate of the relay", ratios(rounds, relay, faster)})
		}
		list = append(list, comparison{job + ": ready after", fmt.Sprintf("%.0f ms", measure.Millis(ours.ready))})
	}
	return list
}

func printComparisons(w io.Writer, list []comparison) {
	fmt.Fprint(w, "\n| with guaranteed delivery | median and range |\n|---|---|\n")
	for _, c := range list {
		fmt.Fprintf(w, "| %-44s | %-26s |\n", c.what, c.measured)
	}
}
