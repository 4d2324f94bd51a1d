package main

import (
	"fmt"
	"time"
)

// chartRow has each version's time for one size of message.
type chartRow struct {
	label string
	times []time.Duration
}

// chart draws a group of bars for each row, to the scale of the row's first time.
func chart(versions []version, rows []chartRow) []byte {
	const width, top, left, longest, bar, gap = 640, 44, 160, 350, 20, 18
	group := len(versions)*bar + gap
	height := top + len(rows)*group
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" font-family="sans-serif" font-size="13" fill="#222">
<title>CPU time per instance at each level of optimization</title>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="12" y="24" font-weight="bold">CPU time per instance; shorter is better, and each size has its own scale</text>
`, width, height)
	for i, row := range rows {
		y := top + i*group
		svg = fmt.Appendf(svg, "<text x=\"12\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y+13, row.label)
		for j, v := range versions {
			colour := "#9aa5b1"
			if v.name == "full" {
				colour = "#1769aa"
			}
			length := int(longest * ratio(row.times[j], row.times[0]))
			svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`,
				left-8, y+13, v.name, left, y, length, bar-4, colour)
			svg = fmt.Appendf(svg, "<text x=\"%d\" y=\"%d\">%.0f µs, %.2f×</text>\n", left+length+6, y+13, micros(row.times[j]), ratio(row.times[0], row.times[j]))
			y += bar
		}
	}
	return append(svg, "</svg>\n"...)
}
