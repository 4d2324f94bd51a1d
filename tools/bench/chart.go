package main

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/tools/internal/measure"
	"github.com/sluice/sluice/tools/internal/svg"
)

// chartRow has each version's time for one size of message.
type chartRow struct {
	label string
	times []time.Duration
}

// chart draws a group of bars for each row, to the scale of the row's first time.
func chart(versions []version, rows []chartRow) []byte {
	const width, top, left, longest, bar, gap = 640, 44, 160, 350, 22, 18
	group := len(versions)*bar + gap
	c := svg.New(width, top+len(rows)*group, "CPU time per instance at each level of optimization")
	c.Text(12, 24, svg.Heading, "CPU time per instance; shorter is better, and each size has its own scale")
	for i, row := range rows {
		c.Text(12, top+i*group+svg.Baseline, svg.Heading, row.label)
		for j, v := range versions {
			y := top + i*group + j*bar
			c.Text(left-8, y+svg.Baseline, svg.Label, v.name)
			figure := fmt.Sprintf("%.0f µs, %.2f×", measure.Micros(row.times[j]), ratio(row.times[0], row.times[j]))
			c.Bar(left, y, int(longest*ratio(row.times[j], row.times[0])), v.name == "full", figure)
		}
	}
	return c.End()
}
