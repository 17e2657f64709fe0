package main

import (
	"fmt"
	"slices"
)

// draw gives each comparison with the kubelet a pair of bars, scaled to the longer.
func draw(rows []row) []byte {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.Against != "kubelet" })
	const left, width, top, pitch, grey, blue = 200, 440, 40, 36, "#a8b0b8", "#1f6feb"
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="720" height="%d"
  font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="22"><tspan fill="%s">■</tspan> kubelet <tspan fill="%s">■</tspan> kernlet (less is better)</text>
`, top+pitch*len(rows), left, grey, blue)
	for i, row := range rows {
		y := top + pitch*i
		svg = fmt.Appendf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+17, row.Figure)
		for j, value := range []float64{row.Other, row.Kernlet} {
			length := max(value/max(row.Other, row.Kernlet)*width, 1)
			svg = fmt.Appendf(svg, `<rect x="%d" y="%d" width="%.1f" height="12" fill="%s"/>`,
				left, y+14*j, length, []string{grey, blue}[j])
			svg = fmt.Appendf(svg, `<text x="%.1f" y="%d">%.1f</text>`+"\n", left+length+5, y+14*j+10, value)
		}
	}
	return append(svg, "</svg>"...)
}
