package optimize

import (
	"context"

	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/site"
)

// Plan returns the plan that the rule passes make of one as it was written.
func Plan(ctx context.Context, set *plan.Set, written *plan.Plan) *plan.Plan {
	return Rules(written.Process, Options{Read: set.Source}).compile(ctx, set, written)
}

// compile makes a plan of the result. Since both do the same, the plan that it
// came from stands in if nothing has changed or it cannot be compiled.
func (r *Result) compile(ctx context.Context, set *plan.Set, from *plan.Plan) *plan.Plan {
	if !r.Changed() {
		return from
	}
	var d site.Decoder
	if compiled := set.Compile(ctx, &d, r.Process); d.Faults() == 0 {
		return compiled
	}
	return from
}
