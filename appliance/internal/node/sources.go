package node

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/appliance/internal/adapter"
	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/process"
	"github.com/sluice/sluice/appliance/internal/trigger"
)

// running is a process with its trigger and sources. But for the trigger it
// changes only under the node's changing.
type running struct {
	name    string
	trigger *trigger.Trigger
	held    bool // it is a holder
	wanted  []subscription
	// subscribed is what the sources were made from, or nil if they are stopped.
	subscribed []subscription
	stop       context.CancelFunc
	sources    sync.WaitGroup
	// broken is set once a source has given up, so that a reload starts it again.
	broken atomic.Bool
	// start is how the sources' last start went.
	start atomic.Pointer[launch]
}

// launch counts the sources of a process that are not ready yet, and has the
// error of one that never will be.
type launch struct {
	unready atomic.Int32
	failure atomic.Pointer[error]
}

// AwaitSources waits a little for the sources of new processes, and returns the
// error of one that has given up. One whose broker is down has not.
func (n *Node) AwaitSources(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, r := range n.running() {
		for s := r.start.Load(); s != nil && s.unready.Load() > 0; {
			if failure := s.failure.Load(); failure != nil {
				return *failure
			}
			if !adapter.Sleep(ctx, 2*time.Millisecond) {
				break
			}
		}
	}
	return nil
}

// subscription is all that a source and its inbox depend on.
type subscription struct {
	from, as string
	who      adapter.Subscriber
	options  any
	entry    int // its place among the process's receive entries
}

func (s subscription) sharesSession(other subscription) bool {
	return s.from == other.from && s.who.Process == other.who.Process
}

func subscriptions(p *process.Process) (all []subscription) {
	for i, r := range p.Receives {
		who := adapter.Subscriber{Process: p.Name, Replies: p.Replies}
		if join := p.Trigger.Join; join != nil && join.Mode == process.JoinAll {
			// Apart, so that pausing one part's source does not hold up the other's.
			who.Process += "." + r.As
		}
		all = append(all, subscription{r.From, r.As, who, r.Options, i})
	}
	return all
}

// fits reports whether the trigger can stay for its part in a cast.
func (r *running) fits(cast map[string]role) bool {
	next, ok := cast[r.name]
	return ok && r.held == (next.plan == nil)
}

// staleSources returns the processes whose sources must stop for a change.
// Sources may share a session, so that is all on a connection where one changes.
func (n *Node) staleSources(cast map[string]role) (stale []*running) {
	touched := map[string]bool{}
	touch := func(subscribed []subscription) {
		for _, s := range subscribed {
			touched[s.from] = s.from != "" // each schedule is on its own
		}
	}
	wanted := map[string][]subscription{}
	for name, r := range cast {
		wanted[name] = r.subscribed
	}
	kept := slices.DeleteFunc(n.running(), func(r *running) bool {
		if r.subscribed != nil && !r.broken.Load() && r.fits(cast) && reflect.DeepEqual(r.subscribed, wanted[r.name]) {
			delete(wanted, r.name)
			return false
		}
		touch(r.subscribed)
		stale = append(stale, r)
		return true
	})
	for _, subscribed := range wanted {
		touch(subscribed)
	}
	for before := -1; before != len(stale); {
		before = len(stale)
		kept = slices.DeleteFunc(kept, func(r *running) bool {
			shares := slices.ContainsFunc(r.subscribed, func(s subscription) bool { return touched[s.from] })
			if shares {
				touch(r.subscribed)
				stale = append(stale, r)
			}
			return shares
		})
	}
	return stale
}

// stopSources stops sources, and waits until they have passed on their last
// acknowledgements and replies, or ctx ends.
func stopSources(ctx context.Context, all []*running) {
	for _, r := range all {
		if r.subscribed != nil {
			r.stop()
			r.subscribed = nil
		}
	}
	returned := make(chan struct{})
	go func(all []*running) {
		for _, r := range all {
			r.sources.Wait()
		}
		close(returned)
	}(slices.Clone(all))
	select {
	case <-returned:
	case <-ctx.Done():
	}
}

func stopTriggers(ctx context.Context, all []*running) {
	var stopping sync.WaitGroup
	for _, r := range all {
		stopping.Go(func() { r.trigger.Stop(ctx) })
	}
	stopping.Wait()
}

// startSources starts those of every process that has none running. All are
// made before any runs, since they may share a session. If one cannot be made,
// the others run only to end at once, which frees what they share.
func (n *Node) startSources(first bool) (err error) {
	if n.parent != nil {
		return nil // a partition is fed by the cluster
	}
	var launches []func()
	var stops []context.CancelFunc
	var unready atomic.Int32
	ready := func() {
		if unready.Add(-1) == 0 && first {
			close(n.ready)
		}
	}
	unready.Add(1)
	for _, r := range n.running() {
		if r.subscribed != nil || len(r.wanted) == 0 {
			continue
		}
		p, _ := r.trigger.Process()
		ctx, stop := context.WithCancel(n.ctx)
		r.subscribed, r.stop, stops = r.wanted, stop, append(stops, stop)
		r.broken.Store(false)
		began := new(launch)
		r.start.Store(began)
		for _, s := range r.subscribed {
			i := s.entry
			source, inbox, failure := n.source(r.trigger, s, sync.OnceFunc(func() { began.unready.Add(-1); ready() }))
			if failure != nil {
				err = errors.Join(err, &diag.Error{Pos: p.Receives[i].Pos, Err: failure})
				continue
			}
			unready.Add(1)
			began.unready.Add(1)
			launches = append(launches, func() {
				r.sources.Go(func() { n.sourceEnded(ctx, r, p.Receives[i].Pos, source.Run(ctx, inbox)) })
			})
		}
		defer func() { r.broken.CompareAndSwap(false, err != nil) }()
	}
	for i := 0; i < len(stops) && err != nil; i++ {
		stops[i]()
	}
	for _, run := range launches {
		run()
	}
	if err == nil {
		ready()
	}
	return err
}

func (n *Node) sourceEnded(ctx context.Context, r *running, pos diag.Pos, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	r.broken.Store(true)
	err = diag.Errorf(pos, "the process %s cannot receive: %w", r.name, err)
	r.start.Load().failure.Store(&err)
	select {
	case <-n.ready:
		n.log.Error().Str("process", r.name).Msg(err.Error())
	default:
		select {
		case n.failed <- err:
		default:
		}
	}
}
