package trigger

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"

	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/delivery/store/dead"
	"github.com/sluice/sluice/appliance/internal/message"
)

const (
	maxDeaths = 3
	// A suspect that computes for long takes turns with all others, of this length.
	isolationTurn = 100 * time.Millisecond
	// The completion of a suspect is isolated too if it has so many bytes, for at most commitWait.
	heavyCompletion = 256 << 10
	commitWait      = 30 * time.Second
)

// isolation runs a message that may have killed the last run. While it computes
// it has every slot, so if the appliance dies then, it alone is to blame. While
// it waits it has none, like any other.
type isolation struct {
	// Suspect is the count that a death now adds to, and counts are all of the message's.
	store.Suspect
	counts []store.Suspect
	budget *Budget

	mu    sync.Mutex
	lanes int
	since time.Time // when it took the slots
}

// isolate trades the worker's slot for all of them, or says that the item has
// had its chances.
func (w *worker) isolate(it *item) *message.Fault {
	suspect := cmp.Or(it.feed.queue, w.t.main.queue).Suspect(it.receipt)
	// An attempt that ends behind its serial key has run no step. It has a count of its own, which
	// it can clear, or chance deaths would add up for as long as the message waits.
	keying := suspect.Keying()
	counts := []store.Suspect{suspect, keying}
	if deaths := max(suspect.Deaths, keying.Deaths); deaths >= maxDeaths {
		it.affect().convicted = counts
		return message.Faultf(dead.Poison, "the appliance died %d times in a row while it ran this message alone", deaths)
	}
	if it.keying {
		suspect = keying
	}
	w.isolation = &isolation{Suspect: suspect, counts: counts, budget: w.t.env.Budget}
	w.t.env.Budget.Release()
	w.isolation.resume()
	w.pauses.Add(1) // its time says nothing about the usual cost
	return nil
}

func (iso *isolation) resume() {
	iso.mu.Lock()
	defer iso.mu.Unlock()
	iso.lanes++
	if iso.lanes == 1 {
		iso.budget.acquire(alone, iso.budget.Size())
		iso.Computing(true)
		iso.since = time.Now()
	}
}

func (iso *isolation) pause() {
	iso.mu.Lock()
	defer iso.mu.Unlock()
	iso.lanes--
	if iso.lanes == 0 {
		iso.Computing(false)
		iso.budget.release(iso.budget.Size())
	}
}

// letOthersRun rests a suspect that has computed for its turn while others wait.
func (w *worker) letOthersRun() {
	iso := w.isolation
	iso.mu.Lock()
	over := time.Since(iso.since) >= isolationTurn
	iso.mu.Unlock()
	if over {
		w.Pause()
		defer w.Resume()
		if iso.budget.Busy() {
			adapter.Sleep(w.t.ctx, isolationTurn)
		}
	}
}

// finishIsolated ends a suspect's attempt. Committing many sends may be what
// kills the appliance, so the suspect stays alone until they are durable.
func (w *worker) finishIsolated(it *item, v verdict) {
	if v == finished && it.completionBytes() >= heavyCompletion {
		it.closed = make(chan struct{})
		it.ship()
		w.awaitAlone(it.closed)
		w.endIsolation(it, true)
		return
	}
	w.endIsolation(it, v != behindKey)
	if v == finished {
		it.ship()
	}
}

// awaitAlone waits for a suspect's commit, with all the slots.
func (w *worker) awaitAlone(committed <-chan struct{}) {
	limited, cancel := context.WithTimeout(w.t.ctx, commitWait)
	defer cancel()
	select {
	case <-committed:
	case <-limited.Done():
	}
}

func (it *item) completionBytes() (total int) {
	for i := range it.sends {
		total += len(it.sends[i].Body) + len(it.sends[i].Sender) + itemBytes
	}
	return total
}

// endIsolation leaves the worker with one slot again. A message that has run is acquitted,
// and one that waits for its key is acquitted of that attempt.
func (w *worker) endIsolation(it *item, ran bool) {
	iso := w.isolation
	w.isolation, it.suspect = nil, !ran
	iso.Computing(false)
	iso.budget.release(iso.budget.Size() - 1)
	for _, count := range iso.counts {
		if count.Deaths > 0 && (ran || count == iso.Suspect) {
			tx := w.t.env.Store.Begin()
			count.Forget(tx)
			tx.End(nil)
		}
	}
}
