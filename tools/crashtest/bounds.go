package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// sighting is what one run of the appliance did with one message.
type sighting struct{ ended, flagged bool }

// probes holds the sightings by message id and run. The probed process reports
// its first and its last step, so they show what each kill has left behind.
type probes map[string]map[int]sighting

func (p probes) note(id string, run int, ended, flagged bool) {
	if p[id] == nil {
		p[id] = map[int]sighting{}
	}
	seen := p[id][run]
	p[id][run] = sighting{seen.ended || ended, seen.flagged || flagged}
}

// tally counts messages by run.
type tally map[int]int

func (t tally) worst() int { return slices.Max(append(slices.Collect(maps.Values(t)), 0)) }

// aftermath sorts what the kills left into the four kinds that have a bound.
type aftermath struct {
	redelivered, repeated, interrupted, untouched tally
	// unflagged counts the messages that ran again without saying so.
	unflagged int
}

func (p probes) aftermath() aftermath {
	a := aftermath{tally{}, tally{}, tally{}, tally{}, 0}
	for _, runs := range p {
		order := slices.Sorted(maps.Keys(runs))
		for i, run := range order {
			switch seen := runs[run]; {
			case seen.flagged && i == 0:
				a.redelivered[run]++
				a.untouched[run]++
			case seen.flagged:
				a.redelivered[run]++
			case i > 0:
				a.unflagged++
			}
			switch {
			case i == len(order)-1:
			case runs[run].ended:
				a.repeated[run]++
			default:
				a.interrupted[run]++
			}
		}
	}
	return a
}

func (p probes) report() (err error) {
	a := p.aftermath()
	for _, b := range []struct {
		what  string
		seen  tally
		bound int
	}{
		{"redelivered (cache + ack queue)", a.redelivered, cache + ackQueue},
		{"finished, and run again (threads + ack queue)", a.repeated, threads + ackQueue},
		{"part of the way through (threads)", a.interrupted, threads},
		{"flagged, though never run (cache)", a.untouched, cache},
	} {
		fmt.Printf("  %-46s at worst %2d of %2d\n", b.what, b.seen.worst(), b.bound)
		if b.seen.worst() > b.bound {
			err = errors.Join(err, fmt.Errorf("one kill left %d messages %s", b.seen.worst(), b.what))
		}
	}
	if a.unflagged > 0 {
		err = errors.Join(err, fmt.Errorf("%d messages ran again without the redelivery flag", a.unflagged))
	}
	if a.redelivered.worst() == 0 {
		err = errors.Join(err, errors.New("no kill hit the probed process at work, so the bounds were not put to the test"))
	}
	return err
}
