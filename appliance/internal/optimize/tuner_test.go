package optimize_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/sluice/sluice/appliance/internal/optimize"
	"github.com/sluice/sluice/appliance/internal/process"
)

func wideSwitch(operand string, paths int) string {
	text := "steps:\n  - switch:\n"
	for i := range paths {
		text += fmt.Sprintf("      - {when: %s = 'k%d', steps: [{send: {to: mq, topic: t%[2]d}}]}\n", operand, i)
	}
	return text
}

func TestPlanFollowsTheMixAndThenRests(t *testing.T) {
	const paths = 12
	r := newRig(t)
	p := r.load(map[string]string{"p": wideSwitch("/m/y", paths)})["p"]
	tuner, random := optimize.NewTuner(t.Context(), r.set, r.compile(p), zerolog.Nop()), rand.New(rand.NewPCG(1, 2))
	// interval feeds messages of which nine in ten take one path, or all take any.
	interval := func(common int) bool {
		inputs := make([]string, 300)
		for i := range inputs {
			k := random.IntN(paths)
			if common >= 0 && random.IntN(10) > 0 {
				k = common
			}
			inputs[i] = fmt.Sprintf("<m><y>k%d</y></m>", k)
		}
		if r.play(tuner.Next, inputs) != r.run(p, inputs) {
			t.Fatal("the tuned plan gives other results")
		}
		return tuner.Analyze(t.Context())
	}
	for _, common := range []int{11, 9} {
		if !interval(common) {
			t.Fatalf("no swap for path %d", common)
		}
		steps := tuner.Result().Process.Steps
		if order := steps[len(steps)-1].(*process.Switch).Order; order[0] != common {
			t.Errorf("the order is %v, want %d first", order, common)
		}
		for range 10 {
			if interval(common) {
				t.Error("a steady mix got another swap")
			}
		}
	}
	for range 20 {
		if interval(-1) {
			t.Error("an even mix got a swap")
		}
	}
}

func TestLongLaneStartsFirst(t *testing.T) {
	r := newRig(t)
	p := r.load(map[string]string{"p": `
steps:
  - fork:
      - steps: [{invoke: {to: api, path: echo}, as: a}, {send: {to: mq, topic: waits}}]
      - steps: [{validate: {}, in: meta}, {send: {to: mq, topic: short}}]
      - steps: [{foreach: {select: /m/x, steps: [{assign: {$n: count(/m/x)}}]}}, {send: {to: mq, topic: long}}]
`})["p"]
	inputs := []string{"<m>" + strings.Repeat("<x/>", 400) + "</m>"}
	tuned := r.tune(p, inputs).Process
	lanes := tuned.Steps[0].(*process.Fork).Lanes
	if lanes[0].Inline || lanes[2].Inline || lanes[2].Rank != 1 {
		t.Errorf("got\n%s", process.Outline(tuned.Steps))
	}
	if r.run(tuned, inputs) != r.run(p, inputs) {
		t.Error("the sends have changed")
	}
}

