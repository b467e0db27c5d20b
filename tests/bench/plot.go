package main

import (
	"bytes"
	"fmt"
	"math"
	"time"
)

// curve is a time for each number of orders.
type curve struct {
	name   string
	orders []int
	times  []time.Duration
}

func (t *table) point(name string, orders int, took time.Duration) {
	for i := range t.curves {
		if c := &t.curves[i]; c.name == name {
			c.orders, c.times = append(c.orders, orders), append(c.times, took)
			return
		}
	}
	t.curves = append(t.curves, curve{name, []int{orders}, []time.Duration{took}})
}

// plot draws the curves as SVG, on logarithmic axes.
func (t *table) plot() []byte {
	x := func(orders int) float64 { return 90 + 400*math.Log10(float64(orders)/100_000) }
	y := func(d time.Duration) float64 { return 320 - 70*math.Log10(d.Seconds()*1000) }
	var svg bytes.Buffer
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 370" font-family="sans-serif" font-size="13">` + "\n")
	svg.WriteString(`<rect width="700" height="370" fill="white"/><text x="70" y="20">Median time from a write until a reader sees it</text>` + "\n")
	for d := time.Millisecond; d <= 10*time.Second; d *= 10 {
		fmt.Fprintf(&svg, `<path d="M70 %.0fH510" stroke="#ddd"/><text x="64" y="%.0f" text-anchor="end">%s</text>`+"\n", y(d), y(d)+4, d)
	}
	colours := []string{"#c0392b", "#777", "#1f6fb2", "#1e8449"}
	for i, c := range t.curves {
		colour, points := colours[i%len(colours)], ""
		for j, orders := range c.orders {
			points += fmt.Sprintf("%.0f,%.0f ", x(orders), y(c.times[j]))
			fmt.Fprintf(&svg, `<circle cx="%.0f" cy="%.0f" r="3" fill="%s"/>`+"\n", x(orders), y(c.times[j]), colour)
			if i == 0 {
				fmt.Fprintf(&svg, `<text x="%.0f" y="345" text-anchor="middle">%dk orders</text>`+"\n", x(orders), orders/1000)
			}
		}
		fmt.Fprintf(&svg, `<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>`+"\n", points, colour)
		fmt.Fprintf(&svg, `<text x="530" y="%d" fill="%s">%s</text>`+"\n", 60+20*i, colour, c.name)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
