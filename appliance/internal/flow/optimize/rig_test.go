package optimize_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/adapter/all"
	"github.com/sluice/sluice/appliance/internal/flow/monitor"
	"github.com/sluice/sluice/appliance/internal/flow/optimize"
	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/plan/rehearsal"
	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/message"
	"github.com/sluice/sluice/appliance/internal/site"
)

// rig is a copy of testdata/site whose processes can be replaced.
type rig struct {
	testing.TB
	dir     string
	set     *plan.Set
	studies optimize.Studies
	// exact also writes down ids, keys, steps and counts.
	exact bool

	mu sync.Mutex
	// atOnce are the invokes and log lines of an instance, which lanes make in any order.
	atOnce []string
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir(), studies: optimize.Studies{}}
	r.must(os.CopyFS(r.dir, os.DirFS("testdata/site")))
	var d site.Decoder
	s := site.Load(&d, r.dir, site.Options{Kinds: all.Kinds()})
	r.must(d.Err())
	r.set = plan.NewSet(s, plan.Options{Kinds: all.Kinds(), Rehearse: true, Log: zerolog.New(r)})
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	if r.set != nil {
		r.set.Close()
		r.set = nil
	}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// load checks processes, given by name.
func (r *rig) load(texts map[string]string) map[string]*process.Process {
	dir := filepath.Join(r.dir, "processes")
	r.must(os.RemoveAll(dir))
	r.must(os.Mkdir(dir, 0o755))
	for name, text := range texts {
		r.must(os.WriteFile(filepath.Join(dir, name+".yaml"), []byte(text), 0o644))
	}
	var d site.Decoder
	processes := map[string]*process.Process{}
	for _, p := range r.set.Read(r.Context(), &d, nil) {
		processes[p.Name] = p
	}
	r.must(d.Err())
	return processes
}

func (r *rig) compile(p *process.Process) *plan.Plan {
	var d site.Decoder
	compiled := r.set.Compile(r.Context(), &d, p)
	r.must(d.Err())
	return compiled
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.atOnce = append(r.atOnce, strings.TrimSpace(string(line)))
	return len(line), nil
}

// invoke gives a request back, unless its path is "reject" or "down".
func (r *rig) invoke(_ context.Context, s *message.Send) (message.Response, error) {
	_, _ = fmt.Fprintf(r, "invoke %s %s", s.Target, s.Body)
	if r.exact {
		_, _ = fmt.Fprintf(r, "key %s %s", s.Step, s.Key)
	}
	if s.Target == "down" {
		return message.Response{}, message.Faultf(message.Unreachable, "the API is down")
	}
	if s.Target == "reject" {
		return message.Response{}, message.Faultf(message.Rejected, "the API says no")
	}
	return message.Response{Body: s.Body}, nil
}

// play runs the inputs in order, and writes down all that can be seen from outside.
func (r *rig) play(next func() *plan.Plan, inputs []string) string {
	var out strings.Builder
	say := func(words ...any) {
		fmt.Fprintln(&out, strings.ReplaceAll(strings.TrimSpace(fmt.Sprintln(words...)), "\n", `\n`))
	}
	stage := rehearsal.Stage{Plan: next, Invoke: r.invoke, Report: func(o *plan.Outcome) {
		slices.Sort(r.atOnce)
		for _, line := range r.atOnce {
			say(" ", line)
		}
		r.atOnce = nil
		for _, s := range o.Sends {
			say("send", s.Target, s.ContentType, string(s.Body))
		}
		if o.Reply != nil {
			say("reply", o.Reply.ContentType, string(o.Reply.Body))
		}
		for _, c := range o.Changes {
			say("change", fmt.Sprintf("%q %q", c.Key, c.Value))
		}
		for _, part := range o.Failed {
			say("dead", string(part.Body), part.Fault)
		}
		if o.Fault != nil {
			say("fault", o.Fault, string(o.Fault.Body))
		}
		if !r.exact {
			return
		}
		say(o.Tally, o.Seen)
		for _, s := range o.Sends {
			say(s.Step, s.Alert)
		}
		for _, part := range o.Failed {
			say(part.ID)
		}
	}}
	now := time.Unix(2e9, 0)
	for _, input := range inputs {
		say("input", input)
		stage.Feed(r.Context(), &plan.Input{Body: []byte(input), Meta: message.Meta{ID: "m1", Topic: "a/b", Time: now}})
		if r.exact { // so that windows close and keys fall silent
			now = now.Add(700 * time.Millisecond)
			stage.Advance(r.Context(), now)
		}
	}
	return out.String()
}

func (r *rig) run(p *process.Process, inputs []string) string {
	compiled := r.compile(p)
	return r.play(func() *plan.Plan { return compiled }, inputs)
}

// tune returns what the workload passes make of a process that gets these inputs over and over.
func (r *rig) tune(p *process.Process, inputs []string) *optimize.Result {
	tuner := optimize.NewTuner(r.Context(), r.set, r.compile(p), zerolog.Nop())
	if tuner == nil {
		return &optimize.Result{Process: p, Notes: optimize.Blocked(p)}
	}
	r.play(tuner.Next, slices.Repeat(inputs, monitor.Eager/len(inputs)))
	tuner.Analyze(r.Context())
	return tuner.Result()
}
