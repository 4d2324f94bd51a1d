package trigger

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/appliance/internal/delivery/store"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/wire"
)

// worker is one of a trigger's threads, and the host of the instance that it runs.
type worker struct {
	t    *Trigger
	wake chan struct{}
	// ctx is that of its instances, and interrupt ends it.
	ctx       context.Context
	interrupt context.CancelFunc

	it    *item
	input plan.Input
	usage usage
	// large reads the input if that is on disk, under the reference.
	large     message.Large
	reference []byte
	// slots counts those that the instance holds, and pauses how often it let go.
	slots, pauses atomic.Int32
	// failures holds the instance's invokes that are to be made again, by their
	// steps. It and the last of them are under the trigger's lock.
	failures    map[string]failure
	lastFailure failure
	// isolation is set while the item is a suspect.
	isolation *isolation
}

// work runs instances while there are any, holding on to its slot between them,
// and then waits to be woken, unless enough others do.
func (w *worker) work() {
	t := w.t
	w.newContext()
	defer func() { w.interrupt() }()
	for awake := true; awake; _, awake = <-w.wake {
		t.env.Budget.Acquire(t.setup.Load().Priority)
		since := time.Now()
		t.mu.Lock()
		t.searching = false
		t.computing++
		for {
			tried := t.refill()
			if it := t.start(); it != nil {
				t.wakeWorker()
				t.mu.Unlock()
				w.serve(it, &since)
			} else if !tried {
				break
			}
		}
		t.computing--
		// So many serve all that computes. Those that a burst of waiting instances
		// called up would otherwise keep their stacks for good.
		leaving := t.stopping || len(t.idle) > t.env.Budget.Size()
		if !leaving {
			t.idle = append(t.idle, w)
		}
		t.noteIdle()
		if t.starved() {
			t.env.Store.Flush()
		}
		t.mu.Unlock()
		t.env.Budget.Release()
		if leaving {
			return
		}
	}
}

// serve takes an item as far as it can go now. It returns with the trigger's lock.
func (w *worker) serve(it *item, since *time.Time) {
	t, s := w.t, it.setup
	var began time.Time
	if it.arrival%8 == 1 || it.answer != nil || store.BodySize(it.body) > 64<<10 {
		began = time.Now()
	}
	w.it = it
	w.slots.Store(1)
	w.pauses.Store(0)
	clear(w.failures)
	w.lastFailure = failure{}
	verdict := w.judge(it)
	w.it = nil
	w.input = plan.Input{}
	w.large = nil
	switch {
	case w.isolation != nil:
		w.finishIsolated(it, verdict)
	case verdict == finished:
		it.ship()
	}
	var took time.Duration
	if !began.IsZero() && w.pauses.Load() == 0 {
		took = max(1, time.Since(began))
	}

	t.mu.Lock()
	if took > 0 {
		t.cost += (took-t.cost)/4 + 1
	}
	t.running--
	s.users--
	if len(t.retiring) > 0 {
		t.retire()
	}
	t.conclude(it, verdict)
	if t.env.Budget.waiting.Load() > 0 {
		t.mu.Unlock()
		t.env.Budget.yield(s.Priority, since)
		t.mu.Lock()
	}
}

// judge runs an item. A panic costs that one message, and not the appliance.
func (w *worker) judge(it *item) (v verdict) {
	defer func() {
		if cause := recover(); cause != nil {
			w.t.log.Error().Str("id", it.meta.ID).Bytes("stack", debug.Stack()).Msgf("an instance panicked: %v", cause)
			for w.slots.Load() < 1 {
				w.Resume()
			}
			it.discard()
			it.dropUnsealed()
			v = it.fail(&message.Fault{Name: message.Panic, Detail: fmt.Sprint("a fault in Sluice itself: ", cause)})
		}
	}()
	return w.attempt(it)
}

// refuel is called while a translation runs for long. It lets other instances
// start on a free slot, or take this one.
func (w *worker) refuel() {
	if w.isolation != nil {
		w.letOthersRun()
		return
	}
	t := w.t
	t.mu.Lock()
	t.cost = max(t.cost, slice)
	t.wakeWorker()
	t.mu.Unlock()
	t.env.Budget.yield(w.it.setup.Priority, new(time.Time))
}

// TryLock implements plan.Host.
func (w *worker) TryLock(name string) bool { return w.t.tryLock(w.it, keyState+name) }

// Lock implements plan.Host.
func (w *worker) Lock(ctx context.Context, name string) error {
	return w.t.lock(ctx, w.it, keyState+name)
}

// Load implements plan.Host.
func (w *worker) Load(key string) ([]byte, error) { return loadValue(w.t.values, key) }

// LoadValue returns a durable value of a process, as its plan would get it.
func LoadValue(s *store.Store, process, key string) ([]byte, error) {
	return loadValue(s.Space(valuesPrefix+process, s.Account(process)), key)
}

func loadValue(values *store.Space, key string) ([]byte, error) {
	value, err := values.Get(keyState + key)
	if value == nil {
		return nil, err
	}
	r := wire.Read(value)
	r.Int64() // its timer
	return r.Rest(), r.Err()
}

// Pause implements plan.Host.
func (w *worker) Pause() {
	t := w.t
	w.pauses.Add(1)
	w.slots.Add(-1)
	if w.isolation != nil {
		w.isolation.pause()
	} else {
		t.env.Budget.Release()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.computing--
	t.notePause()
	t.wakeWorker()
}

// Resume implements plan.Host.
func (w *worker) Resume() {
	t := w.t
	if w.isolation != nil {
		w.isolation.resume()
	} else {
		t.env.Budget.Acquire(w.it.setup.Priority)
	}
	w.slots.Add(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.computing++
}
