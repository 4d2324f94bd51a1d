package optimize

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/monitor"
	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/process"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Tuner runs a process, and swaps its plan for one that suits the messages that
// come. A sample of the instances runs on a metered plan that is never swapped,
// so what is measured does not depend on what was decided before.
type Tuner struct {
	set *plan.Set
	log zerolog.Logger
	// base is the process that each new plan is made from.
	base    *process.Process
	knobs   []*knob
	blocked []Note

	sampler monitor.Sampler
	metered *plan.Plan
	current atomic.Pointer[plan.Plan]
}

// knob is a switch or a fork that can be tuned.
type knob struct {
	step   process.Step
	meters []monitor.Meter
	tuning tuning
	// last explains its present setting, unless that is as written.
	last *Note
}

// tuning is the setting of one knob.
type tuning interface {
	// revise changes the setting if another is better by a margin, and says so.
	revise(readings []monitor.Reading) *Note
	// apply rewrites a copy of the knob's step.
	apply(r *rewriter, step process.Step) []process.Step
}

// minRuns is the fewest runs of a knob from which anything is concluded.
const minRuns = 32

// NewTuner returns a tuner that starts from a plan, or nil if it has nothing to tune.
func NewTuner(ctx context.Context, set *plan.Set, from *plan.Plan, log zerolog.Logger) *Tuner {
	r := &rewriter{process: from.Process.Clone(), pass: passSwitchOrder}
	t := &Tuner{set: set, log: log, base: r.process, knobs: r.knobs()}
	if t.blocked = r.declined; len(t.knobs) == 0 {
		return nil
	}
	var d site.Decoder
	t.current.Store(from)
	t.metered = set.CompileMetered(ctx, &d, t.base, func(step process.Step, block int) func(time.Duration) {
		if i := slices.IndexFunc(t.knobs, func(k *knob) bool { return k.step == step }); i >= 0 {
			return t.knobs[i].meters[block].Record
		}
		return nil
	})
	if d.Faults() > 0 {
		return nil
	}
	return t
}

// Blocked says which switches of a process no tuner could reorder, and why.
func Blocked(p *process.Process) []Note {
	r := &rewriter{process: p.Clone(), pass: passSwitchOrder}
	r.knobs()
	return r.result().Notes
}

func (r *rewriter) knobs() (knobs []*knob) {
	r.forward(func(step process.Step, at place) []process.Step {
		switch s := step.(type) {
		case *process.Switch:
			if t := r.switchTuning(s, at); t != nil {
				knobs = append(knobs, &knob{step: s, meters: make([]monitor.Meter, len(s.Paths)+1), tuning: t})
			}
		case *process.Fork:
			if t := newLaneTuning(s); t != nil {
				knobs = append(knobs, &knob{step: s, meters: make([]monitor.Meter, len(s.Lanes)), tuning: t})
			}
		}
		return keep(step)
	})
	return knobs
}

// Next returns the plan for the next instance.
func (t *Tuner) Next() *plan.Plan {
	if t.sampler.Take() {
		return t.metered
	}
	return t.current.Load()
}

// Run runs one instance, which finishes on the plan that it starts with.
func (t *Tuner) Run(ctx context.Context, host plan.Host, in *plan.Input) *plan.Outcome {
	return t.Next().Run(ctx, host, in)
}

// Keys evaluates the trigger's keys, which no rewrite touches.
func (t *Tuner) Keys(in *plan.Input) (plan.Keys, *plan.Fault) { return t.metered.Keys(in) }

// ByCount is Next for one goroutine that has no clock to go by. It analyzes as
// soon as enough is measured, and then after each 1,024 instances.
func (t *Tuner) ByCount(ctx context.Context) func() *plan.Plan {
	count := 0
	return func() *plan.Plan {
		if count%1024 == monitor.Eager {
			t.Analyze(ctx)
		}
		count++
		return t.Next()
	}
}

// Analyze looks at what was measured since the last time, and reports whether it
// has swapped the plan. Instances may run meanwhile, but no other Analyze or Result.
func (t *Tuner) Analyze(ctx context.Context) bool {
	var reasons []string
	for _, k := range t.knobs {
		if n := k.revise(); n != nil {
			k.last, reasons = n, append(reasons, lineOf(n.Pos)+": "+n.What+": "+n.Why)
		}
	}
	t.sampler.Restart()
	if reasons == nil {
		return false
	}
	t.current.Store(t.Result().compile(ctx, t.set, t.current.Load()))
	t.log.Info().Str("process", t.base.Name).Str("reason", strings.Join(reasons, "; ")).Msg("plan swapped")
	return true
}

// revise lets too few runs count towards the next analysis.
func (k *knob) revise() *Note {
	readings, runs := make([]monitor.Reading, len(k.meters)), 0
	for i := range readings {
		readings[i] = k.meters[i].Read()
		runs += readings[i].Runs
	}
	if _, forks := k.step.(*process.Fork); forks {
		runs /= len(readings)
	}
	if runs < minRuns {
		return nil
	}
	for i := range k.meters {
		k.meters[i].Reset()
	}
	return k.tuning.revise(readings)
}

// Result returns the process with each knob as it is now set.
func (t *Tuner) Result() *Result {
	r := &rewriter{process: t.base.Clone(), declined: t.blocked}
	steps := func(p *process.Process) []process.Step {
		return slices.Collect(process.All(slices.Concat(p.Steps, p.OnError)))
	}
	originals, copies := steps(t.base), steps(r.process)
	set := map[process.Step]*knob{}
	for _, k := range t.knobs {
		if k.last != nil {
			set[copies[slices.Index(originals, k.step)]], r.applied = k, append(r.applied, *k.last)
		}
	}
	r.forward(func(step process.Step, _ place) []process.Step {
		if k := set[step]; k != nil {
			return k.tuning.apply(r, step)
		}
		return keep(step)
	})
	return r.result()
}
