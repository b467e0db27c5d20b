package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

const (
	// resolution is how far the stored position of an idle engine trails the
	// clock: two beats, and the second that a cluster time leaves out.
	resolution = 2*ledger.BeatEvery + time.Second
	// These bound the search for changes that wait.
	maxSearch       = time.Second
	maxSearchEvents = 20_000
)

// lagMeter bounds the age of the oldest change that each view has yet to take
// in. The stored position alone would not do: one slow view holds it back for
// all of a process's views, and it stands still with the engine.
type lagMeter struct {
	*Survey
	positions func(partition string) bson.Timestamp
	// changes are all that came after from and before until. until is zero if the search reached the present.
	changes     []sourceChange
	from, until bson.Timestamp
	// arrivals has, for each plan, the times of the changes that it reads: by partition, and under "" where that is unknown.
	arrivals map[*planner.Plan]map[string][]bson.Timestamp
	lags     map[*View]time.Duration
}

type sourceChange struct {
	Time        bson.Timestamp `bson:"clusterTime"`
	Collections []string       `bson:"collections"`
	// Partition is known for an insert, and Paths for an update.
	Partition bson.RawValue `bson:"partition"`
	Paths     []string      `bson:"paths"`
}

func (a *Admin) measureLags(ctx context.Context, s *Survey) *lagMeter {
	m := &lagMeter{Survey: s, positions: s.roster.Positions(), arrivals: map[*planner.Plan]map[string][]bson.Timestamp{}, lags: map[*View]time.Duration{}}
	if s.Engine.Running { // What a stopped engine held is lost, and waits like any other change.
		m.positions = s.roster.Processed()
	}
	sources := map[string]bool{}
	for _, v := range s.Views {
		if through := m.through(v); !v.Template && v.Runs() && m.age(through) > 0 {
			if m.from.IsZero() || through.Before(m.from) {
				m.from = through
			}
			for source := range v.Plan.Watches {
				sources[source] = true
			}
		}
	}
	// Through mongos, an empty reply does not mean that no more has happened.
	if m.until = value.After(m.from); len(sources) > 0 && !s.options.Sharded {
		m.search(ctx, a, slices.Collect(maps.Keys(sources)))
	}
	return m
}

// through is a time through which the view has every change, or zero.
func (m *lagMeter) through(v *View) bson.Timestamp {
	return value.Later(m.positions(v.partition), v.Status.AsOf)
}

func (m *lagMeter) age(t bson.Timestamp) time.Duration {
	age := m.Now.Sub(time.Unix(int64(t.T), 0))
	if t.IsZero() || m.Engine.Running && age <= resolution {
		return 0
	}
	return max(age, time.Millisecond)
}

// search reads the stream from the oldest position. Whatever ends it early only makes the bounds looser.
func (m *lagMeter) search(ctx context.Context, a *Admin, sources []string) {
	ctx, cancel := context.WithTimeout(ctx, a.searchFor)
	defer cancel()
	update := func(field string) bson.D { return raw.D("$ifNull", bson.A{"$updateDescription." + field, bson.A{}}) }
	updated := raw.D("$objectToArray", raw.D("$ifNull", bson.A{"$updateDescription.updatedFields", bson.D{}}))
	in := raw.D("$in", sources)
	cursor, err := a.db.RunCommandCursor(ctx, raw.D("aggregate", 1, "cursor", raw.D("batchSize", 0), "pipeline", bson.A{
		raw.D("$changeStream", raw.D("startAtOperationTime", m.until)),
		raw.D("$match", raw.D("$or", bson.A{raw.D("ns.coll", in), raw.D("to.coll", in)})),
		raw.D("$project", raw.D(
			"clusterTime", true, "collections", bson.A{"$ns.coll", raw.D("$ifNull", bson.A{"$to.coll", ""})},
			"partition", raw.D("$cond", bson.A{raw.D("$eq", bson.A{"$operationType", "insert"}), "$fullDocument." + a.layout.PartitionField, "$$REMOVE"}),
			"paths", raw.D("$concatArrays", bson.A{
				raw.D("$map", raw.D("input", updated, "in", "$$this.k")), update("removedFields"), update("truncatedArrays.field"),
			}))),
	}))
	if err != nil {
		return
	}
	defer server.CloseCursor(ctx, cursor)
	cursor.SetBatchSize(1000)
	cursor.SetMaxAwaitTime(maxSearch / 4)
	cursor.TryNext(ctx) // It takes the first batch, which is empty.
	for cursor.TryNext(ctx) {
		var change sourceChange
		if len(m.changes) == maxSearchEvents || cursor.Decode(&change) != nil {
			return
		}
		m.changes, m.until = append(m.changes, change), change.Time
		if int64(change.Time.T) > m.Now.Unix() {
			return
		}
	}
	if cursor.Err() == nil && cursor.ID() != 0 {
		m.until = bson.Timestamp{}
	}
}

// lag includes that of the views which the view reads.
func (m *lagMeter) lag(v *View) time.Duration {
	lag, known := m.lags[v]
	if known || v.Template || !v.Runs() {
		return lag
	}
	if through := m.through(v); m.age(through) > 0 && !v.isInStep() {
		lag = m.age(m.firstChange(v, through))
	}
	for _, upstream := range v.Reads {
		lag = max(lag, m.lag(upstream))
	}
	m.lags[v] = lag
	return lag
}

// firstChange returns the earliest that a change after a time can have reached a view, or zero if none has.
func (m *lagMeter) firstChange(v *View, after bson.Timestamp) (first bson.Timestamp) {
	if v.Plan.Clocked {
		return after
	}
	if !m.until.IsZero() {
		first = value.Later(m.until, after)
	}
	arrivals := m.arrivalsFor(v.Plan)
	lists := [][]bson.Timestamp{arrivals[""], arrivals[v.partition]}
	if v.Partition.IsNone() {
		lists = slices.Collect(maps.Values(arrivals))
	}
	for _, times := range lists {
		if i, _ := slices.BinarySearchFunc(times, value.After(after), bson.Timestamp.Compare); i < len(times) && (first.IsZero() || times[i].Before(first)) {
			first = times[i]
		}
	}
	return first
}

func (m *lagMeter) arrivalsFor(plan *planner.Plan) map[string][]bson.Timestamp {
	if known := m.arrivals[plan]; known != nil {
		return known
	}
	arrivals := map[string][]bson.Timestamp{}
	for _, change := range m.changes {
		for _, collection := range change.Collections {
			watch, reads := plan.Watches[collection]
			if !reads || len(change.Paths) > 0 && !slices.ContainsFunc(change.Paths, watch.Wakes.Touches) {
				continue
			}
			partition := ""
			if !change.Partition.IsZero() && !watch.Shared {
				partition = value.Key(change.Partition)
			}
			arrivals[partition] = append(arrivals[partition], change.Time)
		}
	}
	m.arrivals[plan] = arrivals
	return arrivals
}
