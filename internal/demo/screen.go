package demo

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// A style is the parameter of an ANSI escape that sets how text looks.
type style string

const (
	bold  style = "1"
	faint style = "2"
	red   style = "31"
	green style = "32"
)

var shopStyles = []style{"33", "36", "35"}

// A screen writes the demo's lines, all within 80 columns.
type screen struct {
	out   io.Writer
	color bool
}

func (s screen) printf(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format, args...) // a closed output must not stop the cleanup
}

func (s screen) styled(look style, text string) string {
	if !s.color {
		return text
	}
	return "\x1b[" + string(look) + "m" + text + "\x1b[0m"
}

func (s screen) introduce(shops []*shop, pageURL string) {
	s.printf("\n%d shops share one collection, with %s orders each. Every shop has these views:\n\n",
		len(shops), humanize.Comma(pastOrders))
	for _, r := range reports {
		s.printf("  %-6s → %s  %s\n", r.source, s.styled(bold, fmt.Sprintf("%-6s", r.name)), r.summary)
	}
	s.printf("\nA page follows them live at %s (see --duration).\n", s.styled(bold, pageURL))
}

func (s screen) built(views int, took time.Duration) {
	s.printf("\nBuilt %d views in %s. Orders now arrive; lag runs from the start of a write\nuntil a reader sees the changed row.\n\n",
		views, millis(took))
	s.printf("%s\n", s.styled(bold, fmt.Sprintf("%-6s  %-19s  %13s %8s  %-19s %8s", "shop", "write", "sales: units", "lag", "totals: revenue", "lag")))
}

func (s screen) outcome(shop string, o outcome) {
	direction, delta := green, o.totals.after.Cents-o.totals.before.Cents
	if delta < 0 {
		direction = red
	}
	s.printf("%s  %-6s %-12s  %5d → %s %s  %s %s %s\n",
		s.styled(shopStyles[o.shop%len(shopStyles)], fmt.Sprintf("%-6s", shop)),
		o.change.verb, o.change.detail,
		o.sales.before.Units,
		s.styled(direction, fmt.Sprintf("%5d", o.sales.after.Units)),
		s.styled(faint, fmt.Sprintf("%8s", millis(o.sales.lag))),
		fmt.Sprintf("%11s", dollars(o.totals.after.Cents)),
		s.styled(direction, fmt.Sprintf("%+7.2f", float64(delta)/100)),
		s.styled(faint, fmt.Sprintf("%8s", millis(o.totals.lag))),
	)
}

func (s screen) conclude(outcomes []outcome, views int) {
	var salesLags, totalsLags []time.Duration
	for _, o := range outcomes {
		salesLags, totalsLags = append(salesLags, o.sales.lag), append(totalsLags, o.totals.lag)
	}
	s.printf("\nMedian lag over %s: %s to sales, %s to totals.\n",
		english.Plural(len(outcomes), "write", ""), millis(median(salesLags)), millis(median(totalsLags)))
	s.printf("%s\n\n", s.styled(green, fmt.Sprintf("All %d views equal their pipelines, run afresh by the server.", views)))
}

func median(lags []time.Duration) time.Duration {
	slices.Sort(lags)
	return lags[len(lags)/2]
}

func millis(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprintf("%d ms", d.Milliseconds())
	}
	return fmt.Sprintf("%.1f ms", d.Seconds()*1000)
}

func dollars(cents int64) string {
	return fmt.Sprintf("$%s.%02d", humanize.Comma(cents/100), cents%100)
}
