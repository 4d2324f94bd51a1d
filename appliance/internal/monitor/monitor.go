// Package monitor owns the measurements that the optimizer goes by. They are
// kept in memory of a fixed size, and taken without a lock from a sample of the
// instances, so that the others pay for one atomic addition.
package monitor

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Sampler picks the instances that are measured. Its zero value is ready.
type Sampler struct{ seen atomic.Uint64 }

// Eager is how many instances of each period are all measured, so that a quiet
// process is known too. Of the later ones, one in 32 is.
const Eager = 64

// Take reports whether the next instance is to be measured.
func (s *Sampler) Take() bool {
	// Multiples of the golden ratio fall evenly on any cycle in the messages.
	const golden = 0x9E3779B97F4A7C15
	n := s.seen.Add(1)
	return n <= Eager || n*golden>>59 == 0
}

// Restart begins a new period.
func (s *Sampler) Restart() { s.seen.Store(0) }

// Meter counts the runs of some steps by how long they took. It is safe for
// concurrent use.
type Meter struct {
	// runs[i] counts those of less than 2^i nanoseconds, and at least half that.
	runs [40]atomic.Uint32
}

// Record notes one run.
func (m *Meter) Record(took time.Duration) {
	m.runs[min(bits.Len64(uint64(max(took, 0))), len(m.runs)-1)].Add(1)
}

// Reading is what a meter has seen.
type Reading struct {
	Runs int
	// Median is right to within a factor of two. Unlike a mean, it ignores the
	// few runs that the scheduler has held up.
	Median time.Duration
}

// Read returns what was recorded since the last Reset.
func (m *Meter) Read() (r Reading) {
	var runs [len(m.runs)]int
	for i := range runs {
		runs[i] = int(m.runs[i].Load())
		r.Runs += runs[i]
	}
	below := float64(r.Runs) / 2
	for i, n := range runs {
		if n > 0 && below <= float64(n) {
			r.Median = time.Duration(float64(int64(1)<<i) / 2 * (1 + below/float64(n)))
			break
		}
		below -= float64(n)
	}
	return r
}

// Reset forgets all runs.
func (m *Meter) Reset() {
	for i := range m.runs {
		m.runs[i].Store(0)
	}
}
