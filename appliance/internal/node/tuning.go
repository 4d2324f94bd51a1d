package node

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/appliance/internal/optimize"
	"github.com/sluice/sluice/appliance/internal/plan"
	"github.com/sluice/sluice/appliance/internal/site"
	"github.com/sluice/sluice/appliance/internal/trigger"
)

type optimizerConfig struct {
	monitors bool
	interval time.Duration
}

var optimizerSection = site.Section[optimizerConfig]{Key: "optimizer", Doc: "How plans follow the messages that come.", Type: func() site.Type[optimizerConfig] {
	return site.Object("optimizer", "How plans follow the messages that come.",
		site.Set("monitor", site.Choice("empty", "transient"), func(c *optimizerConfig, level string) { c.monitors = level == "transient" },
			"With `transient`, a sample of the instances is measured in memory. With `empty` none is, and only the rule passes apply.").Default("transient"),
		site.Key("analysis_interval", site.Positive(site.Duration()), func(c *optimizerConfig) *time.Duration { return &c.interval },
			"How often the measurements are analyzed, and a better plan swapped in. The default is 30s."),
	)
}}

func optimizerOf(s *site.Site) optimizerConfig {
	c, given := optimizerSection.Lookup(s)
	return optimizerConfig{c.monitors || !given, cmp.Or(c.interval, 30*time.Second)}
}

// tuned returns what a trigger runs for a plan: a tuner, if there is anything to tune.
func (n *Node) tuned(set *plan.Set, p *plan.Plan) trigger.Plan {
	if optimizerOf(n.site).monitors {
		if tuner := optimize.NewTuner(n.ctx, set, p, n.log); tuner != nil {
			return tuner
		}
	}
	return p
}

// analyzeEvery has each tuner look at its measurements, one at a time. It rests
// for 19 times as long as it has worked, which holds it to 5% of one thread.
func (n *Node) analyzeEvery(interval time.Duration) {
	for rest := interval; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-time.After(rest):
		}
		start := time.Now()
		for _, t := range n.Triggers() {
			_, running := t.Process()
			if tuner, ok := running.(*optimize.Tuner); ok {
				tuner.Analyze(n.ctx)
			}
		}
		rest = max(interval, 19*time.Since(start))
	}
}
