package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

const watchEvery = time.Second

type statusOptions struct {
	maxLag time.Duration
	noRows bool
	// instances gives each instance a line of its own in the table.
	instances bool
}

type statusCommand struct {
	statusOptions
	partition string
	watch     bool
}

func newStatusCommand() *cobra.Command {
	s := &statusCommand{statusOptions: statusOptions{maxLag: admin.DefaultMaxLag}}
	cmd := &cobra.Command{
		Use:   "status [VIEW...]",
		Short: "Show each view's state, mode, rows, lag and error",
		Long: `Show whether an engine runs, and each view's state, mode, rows, lag and error.
A template has one line for all its instances; name it to see each.

The exit code is 3 if a view needs attention, and 5 if no engine runs.`,
		Example: `  actorview status
  actorview status revenue
  actorview status --partition acme --json
  actorview status --watch`,
	}
	registerPartition(cmd, &s.partition)
	cmd.Flags().BoolVarP(&s.watch, "watch", "w", false, "show it again each second, until interrupted")
	cmd.Flags().Var(durationValue(&s.maxLag, s.maxLag), "max-lag", "the lag from which a view is late")
	cmd.Flags().BoolVar(&s.noRows, "no-rows", false, "do not count rows, which scans an index of each target")
	return operate(cmd, s.run)
}

func (s *statusCommand) run(ctx context.Context, o *operator, names []string) error {
	s.instances = len(names) > 0
	for {
		started := time.Now()
		report, err := s.look(ctx, o, names)
		switch {
		case s.watch && ctx.Err() != nil:
			return nil
		case s.watch && server.IsPassing(err):
			o.note("cannot read the status, and trying again: %v", err)
		case err != nil:
			return err
		default:
			if err := cmp.Or(s.show(o, report), o.flush()); err != nil || !s.watch {
				return cmp.Or(err, report.exit())
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(watchEvery, 2*time.Since(started))): // A costly look takes at most a third of the time.
		}
	}
}

func (s *statusCommand) look(ctx context.Context, o *operator, names []string) (*statusReport, error) {
	survey, views, err := o.selected(ctx, names, s.partition)
	if err != nil {
		return nil, err
	}
	report, err := o.report(ctx, survey, views, s.statusOptions)
	if err != nil || len(names) > 0 || s.partition != "" {
		return report, err
	}
	subscribables, err := o.Subscribables(ctx, survey.Graph)
	for _, sub := range subscribables {
		described := subscribableJSON{Name: sub.ID.String(), Target: sub.Target, State: admin.OK}
		if sub.Fault != nil {
			described.State, described.Detail = admin.Errored, sub.Fault.Error()
		}
		report.Subscribables = append(report.Subscribables, described)
	}
	return report, err
}

type statusReport struct {
	Engine        admin.Engine       `json:"engine"`
	Views         []healthJSON       `json:"views"`
	Subscribables []subscribableJSON `json:"subscribables,omitempty"`

	now     time.Time
	health  []admin.Health
	options statusOptions
}

type healthJSON struct {
	viewJSON
	Target      string          `json:"target"`
	State       admin.Condition `json:"state"`
	Mode        view.Mode       `json:"mode,omitempty"`
	Rows        *int64          `json:"rows,omitempty"`
	LagSeconds  float64         `json:"lagSeconds"`
	CommittedAt time.Time       `json:"committedAt,omitzero"`
	Detail      string          `json:"detail,omitempty"`

	view *admin.View
	// isMember means that its template's line speaks for it.
	isMember bool
}

type subscribableJSON struct {
	Name   string          `json:"name"`
	Target string          `json:"target"`
	State  admin.Condition `json:"state"`
	Detail string          `json:"detail,omitempty"`
}

func (o *operator) report(ctx context.Context, survey *admin.Survey, views []*admin.View, options statusOptions) (_ *statusReport, err error) {
	r := &statusReport{Engine: survey.Engine, Views: []healthJSON{}, now: survey.Now, options: options}
	r.health = o.Health(ctx, survey, views, options.maxLag)
	var rows map[view.ID]int64
	if !options.noRows {
		if rows, err = o.CountRows(ctx, views); err != nil {
			return nil, err
		}
	}
	for _, group := range r.health {
		for i, h := range append([]admin.Health{group}, group.Members...) {
			described := healthJSON{
				viewJSON: identify(h.View), Target: h.Target, State: h.Condition, Mode: h.Status.Mode,
				LagSeconds: h.Lag.Round(time.Millisecond).Seconds(), Detail: h.Detail, view: h.View, isMember: i > 0,
			}
			if rows != nil {
				described.Rows = new(rows[h.ID])
			}
			if h.Status.At > 0 {
				described.CommittedAt = time.UnixMilli(int64(h.Status.At)).UTC()
			}
			r.Views = append(r.Views, described)
		}
	}
	return r, nil
}

func (r *statusReport) exit() error {
	switch {
	case !r.Engine.Running:
		return exitQuietly(exitNoEngine)
	case slices.ContainsFunc(r.health, func(h admin.Health) bool { return h.Condition.NeedsAttention() }),
		slices.ContainsFunc(r.Subscribables, func(s subscribableJSON) bool { return s.State.NeedsAttention() }):
		return exitQuietly(exitAttention)
	}
	return nil
}

func (r *statusReport) rows() [][]string {
	rows := [][]string{{"VIEW", "PARTITION", "STATE", "MODE", "ROWS", "LAG", "DETAIL"}}
	for _, h := range r.Views {
		if h.isMember && !r.options.instances {
			continue
		}
		counted, lag := "-", "-"
		if h.Rows != nil {
			counted = humanize.Comma(*h.Rows)
		}
		if h.LagSeconds > 0 || h.State == admin.OK || h.State == admin.Stopped {
			lag = (time.Duration(math.Ceil(h.LagSeconds)) * time.Second).String()
		}
		rows = append(rows, []string{h.Name, partitionCell(h.view), string(h.State), cmp.Or(string(h.Mode), "-"), counted, lag, h.Detail})
	}
	return rows
}

func (r *statusReport) engineLine() string {
	var processes []string
	for _, p := range r.Engine.Processes {
		if processes = append(processes, fmt.Sprintf("%s (pid %d)", p.Host, p.PID)); p.Silent {
			processes[len(processes)-1] += ", which is silent"
		}
	}
	switch {
	case r.Engine.Running:
		return "Engine: running on " + strings.Join(processes, "; ")
	case r.Engine.LastSeen.IsZero():
		return "Engine: none has run on this database; start one with 'actorview run'"
	}
	return fmt.Sprintf("Engine: STOPPED, last seen %s ago; start one with 'actorview run'", r.now.Sub(r.Engine.LastSeen).Round(time.Second))
}

func (s *statusCommand) show(o *operator, r *statusReport) error {
	if o.json {
		return o.encode(r)
	}
	rows, hidden := r.rows(), 0
	if _, height, err := term.GetSize(int(os.Stdout.Fd())); s.watch && err == nil {
		const home, otherLines = "\x1b[H\x1b[2J", 5
		_, _ = o.out.WriteString(home)
		if hidden = len(rows) - max(2, height-otherLines); hidden > 0 {
			slices.SortStableFunc(rows[1:], func(a, b []string) int { return calm(a) - calm(b) })
			rows = rows[:len(rows)-hidden]
		}
	}
	o.line("%s", r.engineLine())
	if o.line(""); len(r.Views) == 0 {
		o.line("There are no views here; define some with 'actorview apply FILE'.")
	} else {
		o.table(rows)
	}
	if hidden > 0 {
		o.line("and %d more", hidden)
	} else if len(r.Subscribables) > 0 {
		rows := [][]string{{"SUBSCRIBABLE", "TARGET", "STATE", "DETAIL"}}
		for _, sub := range r.Subscribables {
			rows = append(rows, []string{sub.Name, sub.Target, string(sub.State), sub.Detail})
		}
		o.line("")
		o.table(rows)
	}
	return nil
}

// calm sorts the rows that need attention first, when not all fit on the screen.
func calm(row []string) int {
	const stateColumn = 2
	if admin.Condition(row[stateColumn]).NeedsAttention() {
		return 0
	}
	return 1
}
