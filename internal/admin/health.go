package admin

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// DefaultMaxLag is the lag from which a view is late.
const DefaultMaxLag = 10 * time.Second

// Condition is a view's state as an operator needs it.
type Condition string

// The conditions, from the best to the worst.
const (
	OK Condition = "ok"
	// Paused views, and those that read one, are left alone on purpose.
	Paused Condition = "paused"
	// Building views are having a new generation written.
	Building Condition = "building"
	// Pending views have yet to run with their present definition.
	Pending Condition = "pending"
	Late    Condition = "late"
	// Stopped views were well, but no engine keeps them.
	Stopped Condition = "stopped"
	Cycle   Condition = "cycle"
	Errored Condition = "errored"
)

var conditions = []Condition{OK, Paused, Building, Pending, Late, Stopped, Cycle, Errored}

// NeedsAttention is false for a view that is as it was asked to be.
func (c Condition) NeedsAttention() bool { return c != OK && c != Paused }

// Compare is positive if c is the worse.
func (c Condition) Compare(other Condition) int {
	return slices.Index(conditions, c) - slices.Index(conditions, other)
}

// Health is how a view is doing. A template's sums up its instances.
type Health struct {
	*View
	Condition Condition
	// Detail gives the cause of the condition.
	Detail string
	// Lag bounds the age of the oldest change that the view has yet to take in.
	// While an engine runs, one of a few seconds or less is zero.
	Lag time.Duration
	// Members are the instances of a template.
	Members []Health
}

// Health tells how some of a survey's views are doing.
func (a *Admin) Health(ctx context.Context, s *Survey, views []*View, maxLag time.Duration) []Health {
	meter := a.measureLags(ctx, s)
	all := make([]Health, len(views))
	for i, v := range views {
		all[i] = meter.health(v, maxLag)
	}
	return all
}

func (m *lagMeter) health(v *View, maxLag time.Duration) Health {
	h := Health{View: v, Lag: m.lag(v)}
	h.Condition, h.Detail = m.condition(v)
	for _, churn := range v.Churn {
		maxLag = max(maxLag, churn.Hold+DefaultMaxLag)
	}
	switch {
	case h.Condition != OK:
	case !m.Engine.Running:
		h.Condition = Stopped
	case h.Lag > maxLag:
		h.Condition = Late
	}
	counts := map[Condition]int{}
	worst := Health{Condition: h.Condition}
	for _, instance := range v.Instances {
		member := m.health(instance, maxLag)
		h.Members, h.Lag = append(h.Members, member), max(h.Lag, member.Lag)
		if counts[member.Condition]++; member.Condition.Compare(worst.Condition) > 0 {
			worst = member
		}
	}
	if worst.View != nil {
		h.Condition = worst.Condition
		h.Detail = fmt.Sprintf("%d of %d, such as %s", counts[worst.Condition], len(h.Members), PartitionText(worst.Partition))
		if worst.Detail != "" {
			h.Detail += ": " + worst.Detail
		}
	}
	return h
}

// serverPreamble comes before the cause in the server's errors, and tells nothing.
var serverPreamble = regexp.MustCompile(`(Plan)?Executor error during .*? :: caused by :: `)

// condition leaves the engine and the lag aside.
func (s *Survey) condition(v *View) (Condition, string) {
	switch status := v.Status; {
	case v.Fault != nil:
		return Errored, v.Fault.Error()
	case v.Cyclic:
		return Cycle, errCycle.Error()
	case v.Paused && !status.Paused && s.Engine.Running:
		return Pending, "it is about to be paused"
	case v.Paused:
		return Paused, ""
	case status.Lease != nil && status.Lease.Until.After(s.Now):
		return Building, "a new generation is being written"
	case status.State == view.StateErrored:
		return Errored, serverPreamble.ReplaceAllString(status.LastError, "")
	case status.State == "":
		return Pending, "its first run has not ended"
	case status.Paused || status.State == view.StateCycle:
		return Pending, "it has yet to run again"
	case !v.isBuilt():
		return Pending, "it has yet to run as now defined, unless the engine has other --shared-sources or options"
	case status.Mode == "":
		return Pending, "a refresh was asked for"
	}
	for _, upstream := range v.Reads {
		if condition, detail := s.condition(upstream); condition == Paused {
			return Paused, cmp.Or(detail, "it reads the paused view "+upstream.Label())
		}
	}
	return OK, ""
}

// CountRows counts the rows of the views and their instances, with one scan of
// an index for each target. A template has the sum of its instances.
func (a *Admin) CountRows(ctx context.Context, views []*View) (map[view.ID]int64, error) {
	// A few partitions are worth seeking in the index.
	const maxSought = 1000
	targets := map[string][]*View{}
	for _, v := range withInstances(views) {
		if v.Target != "" && !v.Status.Generation.IsZero() {
			targets[v.Target] = append(targets[v.Target], v)
		}
	}
	rows := map[view.ID]int64{}
	for _, target := range slices.Sorted(maps.Keys(targets)) {
		partitions, counts := bson.A{}, map[bson.ObjectID]int64{}
		for _, v := range targets[target] {
			partitions = append(partitions, v.Partition.Value())
		}
		sought := raw.D("$in", partitions)
		if len(partitions) > maxSought {
			sought = raw.D("$gte", bson.MinKey{})
		}
		err := server.Read{Collection: target, Pipeline: []bson.Raw{
			raw.Doc("$match", raw.D(a.layout.PartitionField, sought)),
			raw.Doc("$group", raw.D("_id", "$"+view.GenerationField, "n", raw.D("$sum", 1))),
		}}.Each(ctx, a.db, func(group bson.Raw) error {
			generation, _ := group.Lookup("_id").ObjectIDOK()
			counts[generation] = group.Lookup("n").AsInt64()
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("count the rows in %s: %w", target, err)
		}
		for _, v := range targets[target] {
			if rows[v.ID] = counts[v.Status.Generation]; v.Of != nil {
				rows[v.Of.ID] += rows[v.ID]
			}
		}
	}
	return rows, nil
}
