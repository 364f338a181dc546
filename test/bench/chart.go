package main

import (
	"bytes"
	"fmt"
	"html"
	"math"
)

var peerTitles = map[string]string{
	"subscription": "Against a PostgreSQL subscription",
	"pgcopydb":     "Against pgcopydb",
	"replica":      "Against a MySQL replica",
	"Debezium":     "Against Debezium and its JDBC sink",
}

// The chart has no background, so its colours are those that can be read on white and on black.
const ink, faster, slower = "#737d88", "#2f81f7", "#d1690a"

// chart draws each ratio as a bar from 1 on a logarithmic axis, so that twice and half the speed are equally long.
func chart(standings []standing) []byte {
	const (
		width, plotLeft, plotRight = 800, 310, 740
		plotTop, rowHeight         = 58, 25
	)
	lowest, highest := 0.0, 1.0 // powers of two
	for _, s := range standings {
		power := math.Log2(s.result.mean().ratio())
		lowest, highest = min(lowest, math.Floor(power)), max(highest, math.Ceil(power))
	}
	x := func(power float64) float64 { return plotLeft + (power-lowest)/(highest-lowest)*(plotRight-plotLeft) }

	var rows bytes.Buffer
	y := plotTop
	for i, s := range standings {
		if i == 0 || s.peer != standings[i-1].peer {
			y += rowHeight
			fmt.Fprintf(&rows, "<text x=\"0\" y=\"%d\" font-weight=\"bold\">%s</text>\n", y, html.EscapeString(peerTitles[s.peer]))
		}
		y += rowHeight
		ratio := s.result.mean().ratio()
		left, right, colour := x(0), x(math.Log2(ratio)), faster
		if ratio < 1 {
			left, right, colour = right, left, slower
		}
		fmt.Fprintf(&rows, "<text x=\"14\" y=\"%d\">%s</text>\n", y, html.EscapeString(s.label))
		fmt.Fprintf(&rows, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=\"%s\"/>\n", left, y-13, right-left, colour)
		fmt.Fprintf(&rows, "<text x=\"%.1f\" y=\"%d\" font-weight=\"bold\" fill=\"%s\">%.2f×</text>\n", right+6, y, colour, ratio)
	}

	const title = "Baton's speed, as a multiple of each peer's"
	var svg bytes.Buffer
	fmt.Fprintf(&svg, "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %[1]d %[2]d\" role=\"img\" "+
		"font-family=\"system-ui, sans-serif\" font-size=\"14\" fill=\"%s\">\n", width, y+16, ink)
	fmt.Fprintf(&svg, "<title>%s</title>\n<text x=\"0\" y=\"20\" font-size=\"17\" font-weight=\"bold\">%[1]s</text>\n", title)
	for power := lowest; power <= highest; power++ {
		label, opacity := fmt.Sprintf("%g×", math.Exp2(power)), 0.25
		if power == 0 {
			label, opacity = "equal", 1
		}
		fmt.Fprintf(&svg, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%s</text>\n", x(power), plotTop-6, label)
		fmt.Fprintf(&svg, "<path d=\"M%.1f %dV%d\" stroke=\"%s\" stroke-opacity=\"%g\"/>\n", x(power), plotTop, y+10, ink, opacity)
	}
	return append(append(svg.Bytes(), rows.Bytes()...), "</svg>\n"...)
}
