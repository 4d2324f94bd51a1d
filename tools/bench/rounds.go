package main

import (
	"os/exec"
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
)

// timer takes one measurement.
type timer func() (time.Duration, error)

// cpuOf times a command as a whole.
func cpuOf(command func() *exec.Cmd) timer {
	return func() (time.Duration, error) {
		cost, err := measure.Run(command())
		return cost.CPU, err
	}
}

// duel is what Sluice and a rival took in each round.
type duel struct{ ours, theirs []time.Duration }

// inTurns has Sluice and a rival take turns, so that both meet the same state of the machine.
func (b *bench) inTurns(ours, theirs timer) (d duel, _ error) {
	for range b.rounds {
		we, err := ours()
		if err != nil {
			return d, err
		}
		they, err := theirs()
		if err != nil {
			return d, err
		}
		d.ours = append(d.ours, we)
		d.theirs = append(d.theirs, they)
	}
	return d, nil
}

func (d duel) ourMicros() float64 { return measure.Micros(measure.Median(d.ours)) }

func (d duel) theirMicros() float64 { return measure.Micros(measure.Median(d.theirs)) }

// lead is how many times faster Sluice was in each round.
func (d duel) lead() measure.Ratios {
	lead := make(measure.Ratios, len(d.ours))
	for i := range lead {
		lead[i] = ratio(d.theirs[i], d.ours[i])
	}
	return lead
}
