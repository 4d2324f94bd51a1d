package optimize

import (
	"errors"
	"slices"

	"github.com/sluice/sluice/appliance/internal/flow/plan"
	"github.com/sluice/sluice/appliance/internal/flow/process"
	"github.com/sluice/sluice/appliance/internal/mapping/xslt"
)

// madeXML stands for the schema that any well-formed result of a stylesheet passes.
const madeXML = "\x00xml"

// skipTranslations stops running a stylesheet whose result nothing reads, if it
// could not fail. The step stays to read its input, unless that cannot fail either.
func skipTranslations(r *rewriter) {
	for s := range r.translations {
		if found, err := r.studyAsCalled(s); err == nil {
			s.WellFormed = found.OneRoot
		}
	}
	r.backward(func(step process.Step, at knowledge, needed process.Names) []process.Step {
		s, ok := step.(*process.Translate)
		if !ok || needed.Has(s.As) {
			return keep(step)
		}
		written := *s
		written.Skip = false
		switch what, obstacle := process.Summary(&written), r.mayFail(s); {
		case obstacle != "":
			r.decline(s.Pos, "skip "+what, "nothing reads its result, but %s", obstacle)
		case at.hasPassed(s.In, madeXML) && !hasVarying(s):
			r.apply(s.Pos, "drop "+what, "nothing reads its result, the stylesheet cannot fail, and $%s is well-formed", s.In)
			return nil
		case !s.Skip:
			r.apply(s.Pos, "skip "+what, "nothing reads its result, and the stylesheet cannot fail; its input is still checked")
			s.Skip = true
		}
		return keep(step)
	})
}

func (r *rewriter) mayFail(s *process.Translate) string {
	if s.TakesBytes {
		return "an operator can fail"
	}
	if s.Exchange != "" {
		return "it also sets $" + s.Exchange
	}
	found, err := r.studyAsCalled(s)
	if err != nil {
		return err.Error()
	}
	return found.MayFail
}

func hasVarying(s *process.Translate) bool {
	return slices.ContainsFunc(s.Params, func(p process.Param) bool {
		_, constant := p.Constant()
		return !constant
	})
}

// translations yields the steps that run a stylesheet.
func (r *rewriter) translations(yield func(*process.Translate) bool) {
	for step := range process.All(slices.Concat(r.process.Steps, r.process.OnError)) {
		if s, ok := step.(*process.Translate); ok && !s.TakesBytes && !yield(s) {
			return
		}
	}
}

// Studies remembers what the compiler has said of each stylesheet.
type Studies map[string]studied

// studied is what the compiler has said of a stylesheet.
type studied struct {
	found *xslt.Study
	err   error
}

// study asks the compiler about a step's stylesheet, as it would be with this fit.
func (r *rewriter) study(s *process.Translate, fit process.Fit) (*xslt.Study, error) {
	if r.options.Read == nil {
		return nil, errors.New("the source of the stylesheet is not at hand")
	}
	fitted := *s
	fitted.Fit = fit
	special := plan.SpecialOf(&fitted)
	special.DropIdle = false // which changes no answer
	key := s.File + "\x00" + special.Key()
	known, ok := r.options.Studies[key]
	if !ok {
		known.found, known.err = xslt.Examine(s.File, xslt.Files{Module: r.options.Read, Data: r.options.Read}, special)
		r.options.Studies[key] = known
	}
	return known.found, known.err
}

// studyAsCalled gives what holds with the step's parameters, folded in or not.
func (r *rewriter) studyAsCalled(s *process.Translate) (*xslt.Study, error) {
	return r.study(s, process.Fit{Folds: true})
}
