package schedule

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

const (
	debounce   = 10 * time.Millisecond
	maxDelay   = 35 * time.Millisecond
	deltaLimit = 100
)

// harness stands in for the partition's actor, its writers, the router and the clock.
type harness struct {
	*Partition
	t   *testing.T
	now time.Time
	// cluster is the cluster time of the last write or commit.
	cluster bson.Timestamp
	running map[string]*Run
	// orders are those of the last call of Next.
	orders Orders
	// slots is how many more the partition is granted when it asks.
	slots int
}

// over returns an incremental view whose target has its name.
func over(name string, sources ...string) planner.View {
	return planner.View{
		Definition: view.Definition{ID: view.Named(name), Target: name},
		Plan:       &planner.Plan{Mode: view.ModeIncremental, Query: guard.Query{Sources: sources}},
	}
}

func inFull(v planner.View) planner.View {
	v.Plan.Mode = view.ModeFull
	return v
}

// newHarness returns a partition whose views were built a second ago.
func newHarness(t *testing.T, views ...planner.View) *harness {
	h := &harness{
		Partition: New(Options{Debounce: debounce, MaxDelay: maxDelay}),
		t:         t, now: time.Unix(1000, 0), running: map[string]*Run{}, slots: 10,
	}
	h.Define(planner.Arrange(views, nil))
	changes := map[view.ID]*change.Set{}
	from := h.tick()
	for _, v := range views {
		changes[v.ID] = change.Everything(from, "new")
	}
	h.Add(h.tick(), changes, h.now)
	for names := h.next(); len(names) > 0; names = h.next() {
		for _, name := range names {
			h.finish(name, h.unchanged(name))
		}
	}
	h.requireIdle()
	h.now = h.now.Add(time.Second)
	return h
}

func (h *harness) tick() bson.Timestamp {
	h.cluster.T++
	return h.cluster
}

// write delivers one changed document to some views.
func (h *harness) write(names ...string) bson.Timestamp {
	changes := map[view.ID]*change.Set{}
	for _, name := range names {
		changes[view.Named(name)] = h.changeOf("source")
	}
	h.Add(h.tick(), changes, h.now)
	return h.cluster
}

func (h *harness) changeOf(source string) *change.Set {
	changed := &change.Set{From: h.cluster, Wakes: true}
	changed.Add(source, fmt.Sprint(h.cluster), change.Document{After: true})
	return changed
}

// next returns the views whose runs start now, by name.
func (h *harness) next() (started []string) {
	for {
		h.orders = h.Next(h.now)
		h.slots += h.orders.FreeSlots
		for _, run := range h.orders.Start {
			name := run.View.ID.String()
			require.NotContains(h.t, h.running, name, "runs of one view overlap")
			h.running[name], started = run, append(started, name)
		}
		if !h.orders.WantSlot || h.slots == 0 {
			slices.Sort(started)
			return started
		}
		h.slots--
		h.Grant()
	}
}

func (h *harness) requireStarts(names ...string) {
	h.t.Helper()
	require.Equal(h.t, names, h.next())
}

func (h *harness) requireIdle() {
	h.t.Helper()
	h.requireStarts()
	views := h.Backlog().Views
	require.Zero(h.t, views)
}

// unchanged is the result of a run that wrote no row.
func (h *harness) unchanged(name string) writer.Result {
	run := h.running[name]
	result := writer.Result{Report: writer.Report{Outcome: writer.Done, Mode: run.View.Plan.Mode}}
	if result.Mode != view.ModeFull {
		result.DeltaLimit = deltaLimit
	}
	if run.Job.Change.Full != "" {
		result.Mode = view.ModeFull
	}
	return result
}

// commit ends a run that changed one row, and returns the time of its commit.
func (h *harness) commit(name string) bson.Timestamp {
	result := h.unchanged(name)
	result.Rows, result.Handover = 1, h.changeOf(name)
	result.CommittedAt = h.tick()
	h.finish(name, result)
	return h.cluster
}

func (h *harness) finish(name string, result writer.Result) {
	h.Finish(h.running[name], result, h.now)
	delete(h.running, name)
}

func (h *harness) sleep(d time.Duration) { h.now = h.now.Add(d) }

// await returns where the answers to a wait are put.
func (h *harness) await(name string, at bson.Timestamp) *[]Answer {
	var answers []Answer
	h.Await(view.Named(name), at, func(a Answer) { answers = append(answers, a) })
	return &answers
}
