package router

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/value"
)

const (
	// shardAwait is short because a shard tells how far it has got only when a wait ends.
	shardAwait = 50 * time.Millisecond
	// prodEvery is the longest that an idle shard holds events back.
	prodEvery = time.Second
	// prodTimeout is how long the servers may take over that before the stream counts as failed.
	prodTimeout = 10 * time.Second
)

// shards keeps a stream through mongos moving. mongos passes an event on only
// when every shard's oplog has got past its time, and left to itself an idle
// shard writes once in ten seconds.
type shards struct {
	db     *mongo.Database
	ledger *ledger.Ledger

	proddedAt time.Time
	// marked is the last cluster time that a marker was written to close.
	marked bson.Timestamp
}

// prod follows an empty reply. open are the events that wait for a later one.
func (s *shards) prod(ctx context.Context, open []event) error {
	// The engine's own bookkeeping is in no hurry, or each marker would call for the next.
	waits := slices.ContainsFunc(open, func(e event) bool { return e.collection != s.ledger.Name() }) && open[0].time.After(s.marked)
	if !waits && time.Since(s.proddedAt) < prodEvery {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, prodTimeout)
	defer cancel()
	if waits {
		if _, err := s.ledger.Mark(ctx); err != nil {
			return err
		}
		s.marked = open[0].time
	}
	s.proddedAt = time.Now()
	return changes.WakeShards(ctx, s.db)
}

// A strand is events that can be summed up by document id.
type strand struct {
	events []event
	// early means that a snapshot from before the events may show them already.
	early bool
}

// untangle deals a sharded cluster's events into strands, since two things that
// hold on a replica set do not hold there. An id can belong to two documents,
// as when a changed shard key gives an insert and a delete in either order. And
// a snapshot can show a transaction before its events, so a view may hold a
// document in a partition that it has only passed through.
func (r *Router) untangle(events []event) []strand {
	type name struct{ collection, id string }
	// A trail tells in which strands an id's next events go.
	type trail struct {
		key             bson.RawValue
		ordinary, early int
	}
	ordinary, early := []strand{{}}, []strand(nil)
	deal := func(strands []strand, i int, e event, isEarly bool) []strand {
		for len(strands) <= i {
			strands = append(strands, strand{early: isEarly})
		}
		strands[i].events = append(strands[i].events, e)
		return strands
	}
	trails := map[name]trail{}
	for _, e := range events {
		if e.id.IsZero() || e.collection == r.layout.ViewsCollection {
			ordinary = deal(ordinary, 0, e, false)
			continue
		}
		document := name{e.collection, value.Key(e.id)}
		t := trails[document]
		if e.inTransaction && e.mayMove(r.layout.PartitionField) {
			early = deal(early, t.early, e, true)
			t.early++
			t.ordinary++
		} else {
			if !t.key.IsZero() && !t.key.Equal(e.key) {
				t.ordinary++
			}
			t.key, ordinary = e.key, deal(ordinary, t.ordinary, e, false)
		}
		trails[document] = t
	}
	return append(ordinary, early...)
}
