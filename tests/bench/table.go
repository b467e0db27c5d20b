package main

import (
	"fmt"
	"io"
	"os"
	"time"
)

// table gathers the results.
type table struct {
	rows   []string
	curves []curve
}

// goal is a bound on a ratio. The zero goal is none.
type goal struct{ most, least float64 }

func atMost(ratio float64) goal  { return goal{most: ratio} }
func atLeast(ratio float64) goal { return goal{least: ratio} }

func (g goal) judge(ratio float64) string {
	verdict := "met"
	if g.most > 0 && ratio > g.most || ratio < g.least {
		verdict = "MISSED"
	}
	switch {
	case g.most > 0:
		return fmt.Sprintf("≤ %g, %s", g.most, verdict)
	case g.least > 0:
		return fmt.Sprintf("≥ %g, %s", g.least, verdict)
	}
	return ""
}

// add records a ratio, and shows it at once, since a whole run takes minutes.
func (t *table) add(work string, through via, measure, figures string, ratio float64, g goal) {
	row := fmt.Sprintf("| %s | %s | %s | %s | %.3g | %s |", work, through, measure, figures, ratio, g.judge(ratio))
	t.rows = append(t.rows, row)
	fmt.Fprintln(os.Stderr, row)
}

// times records the ratio of two durations.
func (t *table) times(work string, through via, measure string, a, b time.Duration, g goal) {
	t.add(work, through, measure, brief(a)+" / "+brief(b), float64(a)/float64(b), g)
}

func brief(d time.Duration) string {
	if d >= time.Second {
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
	return fmt.Sprintf("%.3g ms", d.Seconds()*1000)
}

func (t *table) print(w io.Writer) {
	fmt.Fprintln(w, "| Work | Via | Measure | Figures | Ratio | Goal |\n|---|---|---|---|---|---|")
	for _, row := range t.rows {
		fmt.Fprintln(w, row)
	}
}
