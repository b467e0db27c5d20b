package flow

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/gather"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
)

const (
	// A read of more ids than maxSharedIDs goes alone, and so does one that
	// would take a shared read past maxSharingIDs or maxSharingSegments.
	maxSharedIDs       = 50
	maxSharingIDs      = 2000
	maxSharingSegments = 32
	// sharingTimeout bounds what one slow view can cost the others, once.
	sharingTimeout = 500 * time.Millisecond
	// slowRead is the time past which a view no longer shares its reads.
	slowRead = 100 * time.Millisecond
	// maxTraced bounds the memory of segments' traced stages.
	maxTraced = 10_000
)

// Sharing joins the reads that many views make of one source at one time into
// one query. A round trip for each view would cap the engine at a few hundred
// passes a second.
type Sharing struct {
	db             *mongo.Database
	partitionField string
	traffic        *gather.Traffic

	mu   sync.Mutex
	open map[snapshot]*sharedRead
	// traced has each segment's stages for a shared read, or nil if it cannot take part.
	traced map[*planner.Segment][]bson.Raw
}

// NewSharing returns the Sharing for all states of a database.
func NewSharing(db *mongo.Database, partitionField string, traffic *gather.Traffic) *Sharing {
	return &Sharing{db: db, partitionField: partitionField, traffic: traffic, open: map[snapshot]*sharedRead{}, traced: map[*planner.Segment][]bson.Raw{}}
}

type snapshot struct {
	source string
	at     bson.Timestamp
}

// sharedRead is a query that is still taking on readers, or on its way.
type sharedRead struct {
	// ids and partitions are parallel: a document counts only in the partition that asked for it.
	ids, partitions []bson.RawValue
	// positions has the place in those of each id, by value.Key.
	positions map[string]int
	segments  []*sharedSegment
	readers   int
	party     spans.Party
	// ok is set, before done is closed, if the query gave every reader its output.
	ok   bool
	done chan struct{}
}

type sharedSegment struct {
	plan   *planner.Segment
	stages []bson.Raw
	// outputs has an entry for each id that the segment's readers asked for, by its position.
	outputs map[int][]bson.Raw
}

// seat is one reader's place in a shared read.
type seat struct {
	read      *sharedRead
	own       *sharedSegment
	positions []int
}

// outputs waits for the segment's output for the reader's ids. It reports false if
// the reader must read alone: it has no seat, nobody shared, or the shared query
// failed, perhaps through another view's fault.
func (s *Sharing) outputs(place *seat) (outputs []bson.Raw, ok bool) {
	if place == nil {
		return nil, false
	}
	<-place.read.done
	if !place.read.ok {
		return nil, false
	}
	for _, position := range place.positions {
		outputs = append(outputs, place.own.outputs[position]...)
	}
	return outputs, true
}

// join asks for a segment's output for some ids of a partition. It returns nil if that cannot be shared.
func (s *Sharing) join(ctx context.Context, segment *planner.Segment, partition bson.RawValue, ids []bson.RawValue, at bson.Timestamp) *seat {
	s.mu.Lock()
	defer s.mu.Unlock()
	stages := s.stagesOf(segment)
	if stages == nil || len(ids) == 0 || len(ids) > maxSharedIDs {
		return nil
	}
	key := snapshot{segment.Source, at}
	read := s.open[key]
	if read == nil {
		read = &sharedRead{positions: map[string]int{}, done: make(chan struct{})}
		s.open[key] = read
		go s.lead(ctx, key, read)
	}
	i := slices.IndexFunc(read.segments, func(other *sharedSegment) bool { return other.plan == segment })
	if len(read.ids) >= maxSharingIDs || i < 0 && len(read.segments) == maxSharingSegments {
		return nil
	}
	keys := make([]string, len(ids))
	for j, id := range ids {
		keys[j] = value.Key(id)
		if position, taken := read.positions[keys[j]]; taken && !read.partitions[position].Equal(partition) {
			return nil
		}
	}
	if i < 0 {
		i, read.segments = len(read.segments), append(read.segments, &sharedSegment{plan: segment, stages: stages, outputs: map[int][]bson.Raw{}})
	}
	place := &seat{read: read, own: read.segments[i]}
	for j, id := range ids {
		position, taken := read.positions[keys[j]]
		if !taken {
			position = len(read.ids)
			read.positions[keys[j]], read.ids, read.partitions = position, append(read.ids, id), append(read.partitions, partition)
		}
		place.own.outputs[position], place.positions = nil, append(place.positions, position)
	}
	read.readers++
	read.party.Join(trace.SpanFromContext(ctx))
	return place
}

func (s *Sharing) stagesOf(segment *planner.Segment) []bson.Raw {
	stages, known := s.traced[segment]
	if known {
		return stages
	}
	if traced, ok := segment.Traced(); ok {
		// The partition is checked once for all segments. This scope adds the rules of storage sources.
		stages = guard.Scope{PartitionField: s.partitionField}.Apply(segment.Source, traced)
	}
	if len(s.traced) >= maxTraced {
		clear(s.traced)
	}
	s.traced[segment] = stages
	return stages
}

func (s *Sharing) lead(ctx context.Context, key snapshot, read *sharedRead) {
	defer close(read.done)
	s.traffic.Arrivals(func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return read.readers
	})
	s.mu.Lock()
	delete(s.open, key)
	s.mu.Unlock()
	if read.readers == 1 {
		return
	}
	ctx, span := read.party.Start(ctx, "actorview.shared_read")
	defer span.End()
	ctx, cancel := context.WithTimeout(ctx, sharingTimeout)
	defer cancel()
	read.ok = panics.AsError(func() error {
		query := server.Read{Collection: key.source, Pipeline: read.pipeline(s.partitionField), At: key.at, ByID: true}
		return query.Each(ctx, s.db, read.distribute)
	})() == nil
}

func (r *sharedRead) pipeline(partitionField string) []bson.Raw {
	askedFor := raw.D("$arrayElemAt", bson.A{raw.Literal(r.partitions), raw.D("$indexOfArray", bson.A{raw.Literal(r.ids), "$_id"})})
	inPartition := raw.Doc("$match", raw.D("$expr", raw.D("$eq", bson.A{"$" + partitionField, askedFor})))
	var facets bson.D
	for i, segment := range r.segments {
		stages := segment.stages
		if len(segment.outputs) < len(r.ids) {
			var own []bson.RawValue
			for position := range segment.outputs {
				own = append(own, r.ids[position])
			}
			stages = slices.Concat([]bson.Raw{server.MatchIDs(own)}, stages)
		}
		facets = append(facets, bson.E{Key: strconv.Itoa(i), Value: stages})
	}
	return []bson.Raw{server.MatchIDs(r.ids), inPartition, raw.Doc("$facet", facets)}
}

func (r *sharedRead) distribute(facets bson.Raw) error {
	for i, segment := range r.segments {
		for _, traced := range raw.Children(facets.Lookup(strconv.Itoa(i))) {
			id, output := segment.plan.Untrace(traced.Document())
			position, asked := r.positions[value.Key(id)]
			if !asked {
				return errUntraceable
			}
			segment.outputs[position] = append(segment.outputs[position], output)
		}
	}
	return nil
}

var errUntraceable = errors.New("an output does not tell its source document")

// readShared runs a source segment on the changed documents in shared queries.
// It returns the ids of each side that those did not serve.
func (s *step) readShared(ctx context.Context, segment *planner.Segment, before, after []bson.RawValue) (delta Delta, _, _ []bson.RawValue) {
	_, isTarget := s.scope.Generations[segment.Source]
	if s.slow.Load() || isTarget || s.scope.Partition.IsNone() || slices.Contains(s.scope.Shared, segment.Source) {
		return delta, before, after
	}
	partition := s.scope.Partition.Value()
	old, current := s.sharing.join(ctx, segment, partition, before, s.changed.From), s.sharing.join(ctx, segment, partition, after, s.to)
	var served bool
	if delta.Removed, served = s.sharing.outputs(old); served {
		before = nil
	}
	if delta.Added, served = s.sharing.outputs(current); served {
		after = nil
	}
	return delta, before, after
}

// readAlone runs a source segment's scoped stages on some of the partition's documents.
func (s *step) readAlone(ctx context.Context, source string, stages []bson.Raw, ids []bson.RawValue, at bson.Timestamp, visit func(bson.Raw) error) error {
	started := time.Now()
	err := server.Read{Collection: source, Pipeline: stages, At: at}.EachByID(ctx, s.db, ids, visit)
	if len(ids) <= maxSharedIDs {
		s.slow.Store(time.Since(started) > slowRead)
	}
	return err
}
