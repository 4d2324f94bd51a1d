package optimize

import "github.com/sluice/sluice/appliance/internal/process"

// skipTranslations stops running a stylesheet whose result nothing reads, if it
// could not fail. The step stays to read its input, which can.
func skipTranslations(r *rewriter) {
	r.backward(func(step process.Step, _ place, needed process.Names) []process.Step {
		if s, ok := step.(*process.Translate); ok && !s.Skip && !needed.Has(s.As) {
			if obstacle := r.mayFail(s); obstacle != "" {
				r.decline(s.Pos, "skip "+process.Summary(s), "nothing reads its result, but %s", obstacle)
			} else {
				r.apply(s.Pos, "skip "+process.Summary(s), "nothing reads its result, and the stylesheet cannot fail; its input is still checked")
				s.Skip = true
			}
		}
		return keep(step)
	})
}

func (r *rewriter) mayFail(s *process.Translate) string {
	if s.TakesBytes {
		return "an operator can fail"
	}
	why, known := r.stylesheets[s.File]
	if !known {
		why = mayFail(s.File, r.options.Read)
		r.stylesheets[s.File] = why
	}
	return why
}
