package trigger

import (
	"strconv"
	"sync"
	"time"

	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/store/dead"
)

const (
	maxDeaths = 3
	// A suspect that waits longer than this lets the others compute meanwhile.
	isolationGrace = 20 * time.Millisecond
)

// isolation runs a message that may have killed the last run. While it computes
// it has every slot, and the store says that it has died once more; so if the
// appliance dies, that is already counted, and against the right message.
type isolation struct {
	t        *Trigger
	key      string
	deaths   byte
	priority int

	mu        sync.Mutex
	lanes     int
	exclusive bool
	grace     *time.Timer
}

// isolate trades the worker's slot for all of them, or says that the item has
// had its chances.
func (w *worker) isolate(it *item) *plan.Fault {
	t := w.t
	iso := &isolation{t: t, key: it.feed.queue.Name() + "/" + strconv.FormatUint(it.receipt.Seq, 10), priority: it.setup.Priority}
	if value, _ := t.suspects.Get(iso.key); len(value) == 1 { // unreadable counts as none
		iso.deaths = value[0]
	}
	if iso.deaths >= maxDeaths {
		it.write(t.suspects, iso.key, nil)
		return plan.Faultf(dead.Poison, "the appliance died %d times in a row while it ran this message alone", iso.deaths)
	}
	t.env.Budget.Release()
	iso.resume()
	w.isolation = iso
	w.pauses.Add(1) // its time says nothing about the usual cost
	return nil
}

func (iso *isolation) resume() {
	iso.mu.Lock()
	defer iso.mu.Unlock()
	if iso.lanes++; iso.exclusive {
		return
	}
	t := iso.t
	t.env.Budget.acquire(alone, t.env.Budget.Size())
	iso.exclusive = true
	_ = t.suspects.Put(t.ctx, iso.key, []byte{iso.deaths + 1}) // only a stop ends the wait, and then the run too
}

func (iso *isolation) pause() {
	iso.mu.Lock()
	defer iso.mu.Unlock()
	if iso.lanes--; iso.lanes > 0 {
		return
	}
	if iso.grace != nil {
		iso.grace.Reset(isolationGrace)
		return
	}
	iso.grace = time.AfterFunc(isolationGrace, func() {
		iso.mu.Lock()
		defer iso.mu.Unlock()
		if iso.lanes == 0 && iso.exclusive {
			iso.leave(iso.deaths)
		}
	})
}

// leave takes back the death that was counted in advance, and gives back the
// slots. It need not wait: the next suspect's count is synced after this.
func (iso *isolation) leave(deaths byte) {
	t := iso.t
	tx := t.env.Store.Begin()
	if deaths > 0 {
		tx.Set(t.suspects, iso.key, []byte{deaths})
	} else {
		tx.Delete(t.suspects, iso.key)
	}
	tx.EndLazily(nil)
	iso.exclusive = false
	t.env.Budget.release(t.env.Budget.Size())
}

// end leaves the worker with one slot again. A message that has run is acquitted.
func (iso *isolation) end(ran bool) {
	iso.mu.Lock()
	if iso.grace != nil {
		iso.grace.Stop()
	}
	if ran {
		iso.deaths = 0
	}
	iso.leave(iso.deaths)
	iso.mu.Unlock()
	iso.t.env.Budget.Acquire(iso.priority)
}
