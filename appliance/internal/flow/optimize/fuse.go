package optimize

import (
	"context"
	"fmt"
	"slices"

	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt"
)

// mostFusedRuns bounds the fused stylesheets that run in place of one translation, since each does some of its work.
const mostFusedRuns = 2

// fuseStylesheets compiles a stylesheet into each that reads its result, so that the message between them is never made.
func fuseStylesheets(r *rewriter) {
	for _, o := range follow(r.process) {
		first := o.maker
		if first == nil || first.Skip || len(o.translated) == 0 {
			continue
		}
		var files []string
		for _, second := range o.translated {
			files = append(files, second.File)
		}
		what := fmt.Sprintf("fuse %s with %s", first.File, few(files, " and "))
		if obstacle := r.obstacleToFusing(o); obstacle != "" {
			r.decline(first.Pos, what, "%s", obstacle)
			continue
		}
		r.applied = slices.DeleteFunc(r.applied, func(n Note) bool { return n.Pass == passMerged && n.Pos == first.Pos })
		r.apply(first.Pos, what, "the stylesheets cannot fail and nothing else reads the message between them, so it is never made")
		first.Deferred = true
		for _, second := range o.translated {
			second.Fuses = append(slices.Clip(second.Fuses), first)
		}
	}
}

// obstacleToFusing says why a translation's result must be made, or gives "".
func (r *rewriter) obstacleToFusing(o *origin) string {
	switch first := o.maker; {
	case r.options.Read == nil:
		return "the sources of the stylesheets are not at hand"
	case o.examined != "":
		return o.examined
	case o.repeated:
		return "only one of them is in a loop"
	case mostRuns(r.process.Steps, o.translated)+mostRuns(r.process.OnError, o.translated) > mostFusedRuns:
		return fmt.Sprintf("more than %d translations read the message between them", mostFusedRuns)
	case first.Fuses != nil:
		return "the first is fused with the one before it"
	case hasVarying(first) || first.Exchange != "":
		return "the first has a parameter that varies, or sets headers"
	}
	for _, second := range o.translated {
		switch {
		case second == o.maker || second.Deferred:
			return "the second is fused with the one after it"
		case hasVarying(second) || second.Exchange != "":
			return "the second has a parameter that varies, or sets headers"
		case second.Skip || second.Makes != nil:
			return "the second is skipped, or makes only a part of its result"
		}
		if err := r.tryFusing(plan.StageOf(o.maker), plan.StageOf(second)); err != nil {
			return err.Error()
		}
	}
	return ""
}

func (r *rewriter) tryFusing(first, second xslt.Stage) error {
	key := first.Key() + "\x00" + second.Key()
	known, ok := r.options.Studies[key]
	if !ok {
		_, known.err = xslt.CompileFused(context.Background(), first, second, xslt.Files{Module: r.options.Read, Data: r.options.Read})
		r.options.Studies[key] = known
	}
	return known.err
}

// mostRuns counts how many of some translations one way through the steps may pass.
func mostRuns(steps []process.Step, translations []*process.Translate) (runs int) {
	for _, step := range steps {
		if s, ok := step.(*process.Translate); ok && slices.Contains(translations, s) {
			runs++
		}
		_, chooses := step.(*process.Switch)
		inside := 0
		for _, block := range process.Blocks(step) {
			if chooses {
				inside = max(inside, mostRuns(*block, translations))
			} else {
				inside += mostRuns(*block, translations)
			}
		}
		runs += inside
	}
	return runs
}
