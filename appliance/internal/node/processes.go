package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/optimize"
	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/process"
	"github.com/sluice/sluice/appliance/internal/site"
	"github.com/sluice/sluice/appliance/internal/trigger"
)

var errStopped = errors.New("the appliance has stopped")

// Load reads, optimizes and compiles the processes in a folder, against this device's
// sluice.yaml. It logs warnings, and its error holds every fault. The caller
// hands the set to Activate, or closes it.
func (n *Node) Load(ctx context.Context, files site.Folder) (*plan.Set, error) {
	s := *n.site
	s.Files = files
	var d site.Decoder
	set := plan.Load(ctx, &d, &s, plan.Options{Kinds: SiteOptions().Kinds, Engine: n.engine, CacheDir: n.cacheDir(), Log: n.log})
	if err := d.Err(); err != nil {
		set.Close()
		return nil, err
	}
	for _, warning := range d.Warnings() {
		n.log.Warn().Msg(warning.Error())
	}
	for i, written := range set.Plans {
		if len(written.Process.Receives) > 0 {
			set.Plans[i] = optimize.Plan(ctx, set, written)
		}
	}
	return set, nil
}

// Reload activates the processes that the site's folder holds now. If they have
// a fault, those that are running go on.
func (n *Node) Reload(ctx context.Context) error {
	set, err := n.Load(ctx, n.site.Files)
	if err != nil {
		return err
	}
	return n.Activate(set)
}

// Activate replaces all processes while traffic flows, and takes over the set.
// Instances under way finish on their old plans. Sources are restarted only on
// the connections where a receive entry has changed. A process that is gone
// leaves its messages in the store, and its sends are still delivered.
//
// If a new source cannot be made, the error says so and the old processes run again.
func (n *Node) Activate(set *plan.Set) error {
	n.changing.Lock()
	defer n.changing.Unlock()
	if n.stopped {
		set.Close()
		return errStopped
	}
	old, first := n.set, n.set == nil
	retired, err := n.switchTo(set, first)
	if err != nil && !first {
		more, again := n.switchTo(old, false)
		retired, err = append(retired, more...), errors.Join(err, again)
		set, old = old, set
	}
	if n.set = set; first && err == nil {
		n.dispatcher.Start()
		n.warnOfLeftovers()
	}
	if old != nil {
		n.chores.Go(func() {
			defer old.Close()
			for _, done := range retired {
				select {
				case <-done:
				case <-n.ctx.Done():
				}
			}
		})
	}
	return err
}

// switchTo makes the triggers and sources those of a set. It returns what to
// wait for before the old plans are closed.
func (n *Node) switchTo(set *plan.Set, first bool) (retired []<-chan struct{}, err error) {
	plans := map[string]*plan.Plan{}
	for _, p := range set.Plans {
		if len(p.Process.Receives) > 0 {
			plans[p.Process.Name] = p
		}
	}
	ctx, cancel := context.WithTimeout(n.ctx, drainTime(n.site))
	defer cancel()
	stale := n.staleSources(plans)
	stopSources(ctx, stale)
	gone := slices.DeleteFunc(stale, func(r *running) bool { return plans[r.name] != nil })
	stopTriggers(ctx, gone)

	n.mu.Lock()
	for _, r := range gone {
		delete(n.processes, r.name)
	}
	var added []*running
	for name, p := range plans {
		if r := n.processes[name]; r != nil {
			retired = append(retired, r.trigger.Replace(p.Process, n.tuned(set, p)))
			continue
		}
		env := trigger.Env{Store: n.store, Dispatcher: n.dispatcher, Budget: n.budget, Log: n.log}
		n.processes[name] = &running{name: name, trigger: trigger.New(env, p.Process, n.tuned(set, p))}
		added = append(added, n.processes[name])
	}
	n.mu.Unlock()

	if err = n.startSources(first); err != nil && first {
		return nil, err
	}
	for _, p := range plans {
		sent, _ := receiversOf(p.Process)
		for _, name := range sent {
			n.dispatcher.Connect(name)
		}
	}
	n.startTriggers(added)
	return retired, err
}

func (n *Node) startTriggers(added []*running) {
	for _, r := range added {
		if paused, _ := n.paused.Get(r.name); paused != nil {
			r.trigger.Pause()
			n.log.Warn().Str("process", r.name).Msg(`the process is paused; "sluice resume" sets it going`)
		}
		r.trigger.Start()
	}
}

// receiversOf returns the connections that a process can send to and invoke.
func receiversOf(p *process.Process) (sent, invoked []string) {
	for step := range process.Reachable(slices.Concat(p.Steps, p.OnError)) {
		switch step := step.(type) {
		case *process.Send:
			sent = append(sent, step.To)
		case *process.Invoke:
			invoked = append(invoked, step.To)
		}
	}
	return sent, invoked
}

func (n *Node) warnOfLeftovers() {
	for _, name := range trigger.Known(n.store) {
		if _, err := n.Trigger(name); err == nil {
			continue
		}
		if s := trigger.Stored(n.store, name); s.Queued+s.Parked+s.Joining > 0 {
			n.log.Warn().Str("process", name).Int64("messages", s.Queued+s.Parked+s.Joining).Msg("the store holds messages for a process that is gone; they wait for its return")
		}
	}
}

// running returns the processes, by name.
func (n *Node) running() (all []*running) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(n.processes)) {
		all = append(all, n.processes[name])
	}
	return all
}

// Triggers returns those of the running processes, by name.
func (n *Node) Triggers() (triggers []*trigger.Trigger) {
	for _, r := range n.running() {
		triggers = append(triggers, r.trigger)
	}
	return triggers
}

// Trigger returns a running process's trigger, through which its plan is
// swapped and its sizes are tuned.
func (n *Node) Trigger(name string) (*trigger.Trigger, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r := n.processes[name]; r != nil {
		return r.trigger, nil
	}
	return nil, fmt.Errorf("no running process %q%s", name, diag.Suggest(name, slices.Collect(maps.Keys(n.processes))))
}

// Pausing says whether a process is to be paused or resumed.
type Pausing struct {
	Process string `json:"process"`
	Paused  bool   `json:"paused"`
}

// SetPaused pauses or resumes a process, and a restart does not undo it. While
// it is paused its guaranteed messages are stored, and its outbox drains.
func (n *Node) SetPaused(ctx context.Context, p Pausing) (Pausing, error) {
	t, err := n.Trigger(p.Process)
	if err != nil {
		return p, err
	}
	var mark []byte
	if p.Paused {
		mark = []byte{1}
		t.Pause()
	} else {
		t.Resume()
	}
	if err := n.paused.Put(ctx, p.Process, mark); err != nil {
		return p, fmt.Errorf("the change is in effect, but is not stored yet: %w", err)
	}
	return p, nil
}
