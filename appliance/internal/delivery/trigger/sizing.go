package trigger

import (
	"cmp"
	"fmt"
	"time"
)

const (
	// A verdict needs so many completions, and at least eight windows' worth.
	fewestSamples = 256
	// Tuning takes the ack queue no further than this, and the threads no further
	// than so many times their default.
	mostAckQueue, mostThreads = 512, 8
	// mostHeld bounds the bytes in the cache of one tuned trigger; each message
	// counts for its input, its sends and itemBytes.
	mostHeld, itemBytes = 4 << 20, 600
	// A window that takes longer than slowTurn to go round may be waiting for
	// bandwidth, which a wider one would not add. So it must prove its worth.
	slowTurn = 250 * time.Millisecond
	// worthwhile is the rise in rate that justifies a step.
	worthwhile = 1.25
	// firstQuiet is how many quiet intervals in a row bring back the defaults. It
	// doubles each time, so that a recurring burst ends up keeping its sizes.
	firstQuiet = 4
)

// demand is what a trigger measures for its own tuning, under its lock.
type demand struct {
	since       time.Time // of the first completion
	done, bytes int64
	// waits counts how often work waited beside a free CPU for room in the window
	// or the cache, and crowded how often for a thread.
	waits, crowded int64
}

// sizing is the state of a trigger's tuning.
type sizing struct {
	// These are under the trigger's lock.
	demand
	strained demand // a sample that calls for larger sizes, or zero
	took     time.Duration
	peak     int // the most instances open at once in this interval

	// The rest is the tuner's.
	held        int64 // the bytes that the tuned cache may hold
	trial       trial
	settled     bool // a step has proved useless, so no more are taken
	quiet, rest int  // quiet intervals so far, and how often the defaults came back
}

// trial is a step that has yet to prove its worth.
type trial struct {
	rate   float64 // before it, or 0 if there is no trial
	before Sizes
}

// noteIdle is called when a worker has found nothing that it may start.
func (t *Trigger) noteIdle() {
	s := t.setup.Load()
	waiting := t.open >= s.window && t.cache.len() > 0 || t.cache.len() == 0 && t.main.beyond
	// Unless a receiver pipelines, a wider window would only mean more requests to it at once.
	if waiting && t.computing == 0 && (t.unsynced == t.open || t.outlet.Pipelines()) {
		t.sizing.waits++
	}
}

// notePause is called when an instance gives up its slot to wait.
func (t *Trigger) notePause() {
	if t.computing == 0 && t.running >= t.Sizes().Threads && t.cache.len()+t.callers.len() > 0 {
		t.sizing.crowded++
	}
}

// noteDone is called for each completion, and judges the sample once it is large enough.
func (t *Trigger) noteDone(it *item) {
	z := &t.sizing
	z.done++
	if z.done == 1 {
		z.since = time.Now()
	}
	z.bytes += int64(len(it.body))
	for i := range it.sends {
		z.bytes += int64(len(it.sends[i].Body) + len(it.sends[i].Sender))
	}
	z.peak = max(z.peak, t.open)
	window := int64(t.setup.Load().window)
	if z.done < max(fewestSamples, 8*window) {
		return
	}
	if z.lacksThreads() || z.lacksWindow(window) {
		z.strained = z.demand
		z.took = time.Since(z.since)
		select {
		case t.env.Strained <- struct{}{}:
		default:
		}
	}
	z.demand = demand{}
}

func (d *demand) lacksThreads() bool { return 16*d.crowded >= d.done }

// lacksWindow reports whether work waited at every fourth turn of the window or more.
func (d *demand) lacksWindow(window int64) bool { return 4*d.waits*window >= d.done }

// Held returns the bytes of memory that tuning has let the trigger use. Only the
// caller of Grow and Relax may call it.
func (t *Trigger) Held() int64 { return t.sizing.held }

// Grow takes one step up in the sizes that the process leaves unset, if they have
// been holding it back, so far as its cache then fits in room bytes. It takes
// back a step that has not raised the rate. One goroutine calls Grow and Relax.
func (t *Trigger) Grow(room int64) {
	z := &t.sizing
	t.mu.Lock()
	d, took := z.strained, z.took
	z.strained = demand{}
	t.mu.Unlock()
	if d.done == 0 || z.settled {
		return
	}
	s := t.setup.Load()
	rate := float64(d.done) / max(took.Seconds(), 1e-6)
	last := z.trial
	z.trial = (trial{})
	z.quiet = 0
	if rate < worthwhile*last.rate {
		z.settled = true
		t.resize(last.before, "the last step did not raise the rate")
		return
	}
	size := d.bytes/d.done + itemBytes
	fits := int(min(room, mostHeld) / size)
	next, reason, doubtful := s.tuned, "", true
	if most := mostThreads * 4 * t.env.Budget.Size(); d.lacksThreads() && s.Threads == 0 {
		if threads := min(2*s.sizes.Threads, most, fits/5, cmp.Or(s.Cache, most)); threads > s.sizes.Threads {
			next.Threads, reason = threads, "its instances wait, and leave the CPUs idle"
		}
	} else if d.lacksWindow(int64(s.window)) && !s.Volatile {
		next = s.widened(fits)
		reason = "its messages wait for syncs and confirmations"
		doubtful = took/time.Duration(d.done)*time.Duration(s.window) > slowTurn
	}
	if !t.resize(next, fmt.Sprintf("%s, at %.0f a second", reason, rate)) {
		return
	}
	z.held = size * int64(t.Sizes().Cache)
	if doubtful {
		z.trial = trial{rate, s.tuned}
	}
}

// widened returns tuned sizes with up to four times the ack queue, and a cache
// that holds two windows: one under way, and one that the next sync lets in.
func (s *setup) widened(fits int) Sizes {
	next, now := s.tuned, s.sizes
	acks := min(4*now.AckQueue, mostAckQueue, cmp.Or(s.Cache, fits/2)-now.Threads)
	if s.AckQueue != 0 || 2*acks < 3*now.AckQueue { // too small a step to be worth more repeats
		acks = now.AckQueue
	} else {
		next.AckQueue = acks
		next.Refill = max(now.Refill, acks/4)
	}
	if cache := min(2*(now.Threads+acks), fits); 2*cache >= 3*now.Cache {
		next.Cache = cache
	}
	return next
}

// Relax ends an interval. After enough quiet ones it brings back the defaults, and
// with them their tighter crash bounds.
func (t *Trigger) Relax() {
	z := &t.sizing
	t.mu.Lock()
	peak := z.peak
	z.peak = 0
	t.mu.Unlock()
	s := t.setup.Load()
	z.quiet++
	// The cheap test is first, since an idle appliance comes here for each process.
	if s.tuned == (Sizes{}) && !z.settled || peak >= t.newSetup(s.process, s.plan, Sizes{}).sizes.Threads {
		z.quiet = 0
	}
	if z.quiet >= firstQuiet<<z.rest {
		z.held = 0
		z.trial = trial{}
		z.settled = false
		z.quiet = 0
		z.rest = min(z.rest+1, 10)
		t.resize(Sizes{}, "the load has gone")
	}
}

// resize puts tuned sizes in force, and reports whether that changes anything.
func (t *Trigger) resize(tuned Sizes, reason string) bool {
	s := t.setup.Load()
	if t.newSetup(s.process, s.plan, tuned).sizes == s.sizes {
		return false
	}
	now := t.Retune(tuned)
	t.mu.Lock()
	t.sizing.demand, t.sizing.strained = demand{}, demand{}
	t.mu.Unlock()
	bounds := now.Bounds()
	t.log.Info().Str("reason", reason).
		Int("threads", now.Threads).Int("cache", now.Cache).Int("refill", now.Refill).Int("ack_queue", now.AckQueue).
		Int("crash_redelivers", bounds.Redelivered).Int("crash_repeats", bounds.Repeated).Msg("tuned the trigger")
	return true
}
