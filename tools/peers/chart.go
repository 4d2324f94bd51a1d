package main

import (
	"bytes"
	"fmt"
)

// The chart's measures, in pixels.
const (
	labelWidth, panelWidth, barWidth = 90, 240, 180
	topMargin, rowHeight             = 58, 26
)

// chart draws Sluice with guaranteed delivery beside each peer in whichever of
// its modes does best on that panel.
func chart(results []result) []byte {
	products := []struct{ id, label string }{{"sluice", "Sluice"}, {"node-red", "Node-RED"}, {"bento", "Bento"}, {"telegraf", "Telegraf"}}
	panels := []struct {
		title, unit, job string
		figure           func(result) float64
	}{
		{"A JSON reading", "µs of CPU per message", "reading", cpuOf},
		{"An XML order", "µs of CPU per message", "order", cpuOf},
		{"Memory under load", "MiB of RSS, with orders", "order", func(r result) float64 { return mib(r.peakRSS) }},
	}
	width, height := labelWidth+len(panels)*panelWidth, topMargin+len(products)*rowHeight+32
	var svg bytes.Buffer
	text := func(x, y int, style, words string) {
		fmt.Fprintf(&svg, "<text x=\"%d\" y=\"%d\" %s>%s</text>\n", x, y, style, words)
	}
	const dark, pale = `fill="#1f2328"`, `fill="#59636e" font-size="12"`
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" role="img">
<title>CPU per message and memory of Sluice and its peers</title>
<rect width="100%%" height="100%%" rx="6" fill="#fff"/>
`, width, height)
	for row, p := range products {
		text(12, topMargin+row*rowHeight+14, dark, p.label)
	}
	for column, panel := range panels {
		x := labelWidth + column*panelWidth
		text(x, 24, dark+` font-weight="bold"`, panel.title)
		text(x, 42, pale, panel.unit)
		figures, most := make([]float64, len(products)), 0.0
		for row, p := range products {
			match := func(e entrant) bool { return e.product == p.id && (e.isPeer() || e.mode == "guaranteed") }
			if r, ok := best(results, panel.job, match, panel.figure); ok {
				figures[row], most = panel.figure(r), max(most, panel.figure(r))
			}
		}
		for row, figure := range figures {
			if figure == 0 {
				continue
			}
			y, length, colour := topMargin+row*rowHeight, max(1, int(figure/most*barWidth)), "#afb8c1"
			if row == 0 {
				colour = "#0969da"
			}
			fmt.Fprintf(&svg, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"18\" fill=\"%s\"/>\n", x, y, length, colour)
			text(x+length+6, y+14, dark, fmt.Sprintf("%.0f", figure))
		}
	}
	text(12, height-12, pale, "Shorter is better. MQTT at QoS 1 in and out. Sluice syncs every message to disk; each peer is shown in its best mode.")
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
