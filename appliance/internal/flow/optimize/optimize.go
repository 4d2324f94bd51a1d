// Package optimize rewrites a process's tree into one that costs less to run.
// The rewritten process gives the same sends, replies, invokes, durable changes
// and faults for every input, short of a limit on resources; a rewrite that
// cannot be proven to is declined, and either way a Note says why.
package optimize

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/appliance/internal/diag"
	"github.com/sluice/sluice/appliance/internal/flow/process"
)

// Options say how a process is rewritten.
type Options struct {
	// Read reads a stylesheet, to study it. With nil, each runs as it is written.
	Read func(name string) ([]byte, error)
	// Studies, unless nil, is shared by runs that read the same files, one run at a time.
	Studies Studies
	// Skip names passes that are not to run.
	Skip []string
	// Model says what pays. Its zero value assumes a usual message.
	Model Model
}

// Note is one rewrite, or one that was declined.
type Note struct {
	Pass string
	Pos  diag.Pos
	// What is the rewrite. Why is its reason, or what blocked it.
	What, Why string
	Declined  bool
}

// Result is a rewritten copy of a process, and how it came about.
type Result struct {
	Process *process.Process
	Notes   []Note
}

// Changed reports whether anything was rewritten.
func (r *Result) Changed() bool {
	return slices.ContainsFunc(r.Notes, func(n Note) bool { return !n.Declined })
}

// pass is one kind of rewrite. Each is right by itself, in any order.
type pass struct {
	name string
	run  func(*rewriter)
}

// rules is in the order that needs the fewest rounds.
func rules() []pass {
	return []pass{
		{"unreachable-steps", dropUnreachable},
		{"impossible-paths", dropImpossiblePaths},
		{"inline-calls", inlineCalls},
		{"redundant-validations", dropValidations},
		{"unused-translations", skipTranslations},
		{"unused-assignments", dropAssignments},
		{"unused-variables", dropVariables},
		{"empty-paths", dropEmptyPaths},
		{"shared-lanes", shareLanes},
	}
}

// finishing runs once, after the rules: it marks steps that those would rebuild.
func finishing() []pass {
	return []pass{
		{passMerged, mergeTranslations},
		{passStaticMessages, reuseMessages},
	}
}

// passStaticMessages needs no measurement, but counts among the workload passes.
const passStaticMessages = "static-messages"

// The passes that go by what the monitor has seen.
const (
	passSwitchOrder = "switch-order"
	passLaneOrder   = "lane-order"
)

// Passes names the passes that need no measurements.
func Passes() (names []string) {
	for _, p := range slices.Concat(rules(), finishing(), fittings()) {
		names = append(names, p.name)
	}
	return names
}

// maxRounds bounds the work on a vast process. Stopping early costs only speed.
const maxRounds = 32

// Rules runs the rule passes over a copy of p until none changes it.
func Rules(p *process.Process, o Options) *Result {
	r := newRewriter(p, o)
	r.settle(rules())
	r.rewriteCallees(map[*process.Process]*process.Process{})
	r.run(finishing())
	r.run(fittings())
	return r.result()
}

func newRewriter(p *process.Process, o Options) *rewriter {
	if o.Studies == nil {
		o.Studies = Studies{}
	}
	return &rewriter{process: p.Clone(), options: o}
}

func (r *rewriter) settle(passes []pass) {
	for range maxRounds {
		before := len(r.applied)
		r.declined = nil // a later round may allow what an earlier one could not
		r.run(passes)
		if len(r.applied) == before {
			break
		}
	}
}

func (r *rewriter) run(passes []pass) {
	for _, pass := range passes {
		if !slices.Contains(r.options.Skip, pass.name) {
			r.pass = pass.name
			pass.run(r)
		}
	}
}

// rewriter is the state of the passes over one process.
type rewriter struct {
	process           *process.Process
	options           Options
	pass              string
	applied, declined []Note
	variants          int
	inlined           int
	// returned are the variables that are read once the steps have ended.
	returned process.Names
}

func (r *rewriter) apply(pos diag.Pos, what, why string, args ...any) {
	r.applied = append(r.applied, Note{r.pass, pos, what, fmt.Sprintf(why, args...), false})
}

func (r *rewriter) decline(pos diag.Pos, what, why string, args ...any) {
	r.declined = append(r.declined, Note{r.pass, pos, what, fmt.Sprintf(why, args...), true})
}

// result says each thing once, though steps that were copied have it said again.
func (r *rewriter) result() *Result {
	result := &Result{Process: r.process}
	seen := map[Note]bool{}
	for _, n := range slices.Concat(r.applied, r.declined) {
		if !seen[n] {
			seen[n] = true
			result.Notes = append(result.Notes, n)
		}
	}
	return result
}
