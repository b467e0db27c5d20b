package flow

import (
	"context"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

// scanSegment streams a segment's output, or at least the part that only asks for.
func (s *State) scanSegment(ctx context.Context, segment *planner.Segment, at bson.Timestamp, only narrowing, visit func(bson.Raw) error) error {
	if docs, ok := s.company.output(segment); ok {
		for _, doc := range raw.Children(docs) {
			if err := visit(doc.Document()); err != nil {
				return err
			}
		}
		return nil
	}
	if segment.Group == nil {
		read := server.Read{Collection: segment.Source, Pipeline: only.around(segment, s.stages(segment)), At: at}
		return read.Each(ctx, s.db, visit)
	}
	if len(segment.Stages) == 0 {
		return s.scanInput(ctx, segment, at, visit)
	}
	var chunk []bson.Raw
	stages, bytes := s.stages(segment), 0
	err := s.scanInput(ctx, segment, at, func(doc bson.Raw) error {
		chunk, bytes = append(chunk, doc), bytes+len(doc)
		if bytes < server.ChunkBytes {
			return nil
		}
		full := chunk
		chunk, bytes = nil, 0
		return s.evaluate(ctx, stages, full, at, visit)
	})
	if err != nil {
		return err
	}
	return s.evaluate(ctx, stages, chunk, at, visit)
}

// scanInput streams what a segment takes from its group. The documents may be kept.
func (s *State) scanInput(ctx context.Context, segment *planner.Segment, at bson.Timestamp, visit func(bson.Raw) error) error {
	return s.scanGroup(ctx, s.group(segment.Group), at, func(row bson.Raw) error {
		return visitAll(inputs(segment, row), visit)
	})
}

func visitAll(docs []bson.Raw, visit func(bson.Raw) error) error {
	for _, doc := range docs {
		if err := visit(doc); err != nil {
			return err
		}
	}
	return nil
}

// inputs turns a group's rows into the documents that a segment takes.
func inputs(segment *planner.Segment, rows ...bson.Raw) (docs []bson.Raw) {
	if !segment.Spread {
		return rows
	}
	for _, row := range rows {
		bag, _ := raw.Documents(row.Lookup(planner.Bag))
		for position, doc := range bag[min(segment.Skip, len(bag)):] {
			if segment.Order != nil {
				carry := raw.Embed(raw.Doc(planner.CarryIdentity, position))
				doc = bsoncore.BuildDocument(nil, doc[4:len(doc)-1], raw.Append(nil, planner.Carry, carry))
			}
			docs = append(docs, doc)
		}
	}
	return docs
}

// evaluate has the server run stages on documents from memory.
func (s *State) evaluate(ctx context.Context, stages, docs []bson.Raw, at bson.Timestamp, visit func(bson.Raw) error) error {
	for _, chunk := range server.Chunks(docs, func(doc bson.Raw) int { return len(doc) }) {
		read := server.Read{Pipeline: slices.Concat([]bson.Raw{server.Documents(chunk)}, stages), At: at}
		if err := read.Each(ctx, s.db, visit); err != nil {
			return err
		}
	}
	return nil
}

// segment returns the net change of a segment's output.
func (s *step) segment(ctx context.Context, segment *planner.Segment) (delta Delta, err error) {
	reached, err := s.reach(ctx, segment.Joins)
	if err != nil {
		return Delta{}, err
	}
	if segment.Group != nil {
		delta, err = s.groupSegment(ctx, segment, reached)
	} else {
		delta, err = s.sourceSegment(ctx, segment, reached)
	}
	return delta.net(), err
}

func (s *step) sourceSegment(ctx context.Context, segment *planner.Segment, reached reach) (Delta, error) {
	docs := s.changed.Sources[segment.Source]
	if !reached.isEmpty() {
		joined, err := s.findReached(ctx, segment, reached)
		if err != nil {
			return Delta{}, err
		}
		maps.Copy(joined, docs)
		docs = joined
	}
	before, after := idsOf(docs)
	shared, before, after := s.readShared(ctx, segment, before, after)
	stages := s.stages(segment)
	alone, err := bothSides(s, before, after, func(ids []bson.RawValue, at bson.Timestamp, visit func(bson.Raw) error) error {
		if s.coming != nil && at == s.to {
			return s.evaluate(ctx, stages, s.coming.Rows, at, visit)
		}
		return s.readAlone(ctx, segment.Source, stages, ids, at, visit)
	})
	return Delta{Removed: append(shared.Removed, alone.Removed...), Added: append(shared.Added, alone.Added...)}, err
}

// idsOf returns the documents to read at each end of a change.
func idsOf(docs map[string]change.Document) (before, after []bson.RawValue) {
	before, after = make([]bson.RawValue, 0, len(docs)), make([]bson.RawValue, 0, len(docs))
	for _, doc := range docs {
		if doc.Before {
			before = append(before, doc.ID)
		}
		if doc.After {
			after = append(after, doc.ID)
		}
	}
	return before, after
}

// readChanged runs scoped stages on changed documents, as they were and as they are.
func (s *step) readChanged(ctx context.Context, source string, stages []bson.Raw, docs map[string]change.Document) (Delta, error) {
	before, after := idsOf(docs)
	return bothSides(s, before, after, func(ids []bson.RawValue, at bson.Timestamp, visit func(bson.Raw) error) error {
		return server.Read{Collection: source, Pipeline: stages, At: at}.EachByID(ctx, s.db, ids, visit)
	})
}

// bothSides evaluates the old and the new inputs side by side, each at its own time.
func bothSides[T any](s *step, before, after []T, evaluate func([]T, bson.Timestamp, func(bson.Raw) error) error) (Delta, error) {
	var delta Delta
	var old errgroup.Group
	if len(before) > 0 {
		old.Go(panics.AsError(func() error { return evaluate(before, s.changed.From, collectInto(&delta.Removed)) }))
	}
	var err error
	if len(after) > 0 {
		err = evaluate(after, s.to, collectInto(&delta.Added))
	}
	if oldErr := old.Wait(); oldErr != nil {
		return Delta{}, oldErr
	}
	return delta, err
}

// findReached returns the source's documents that join a changed one. It looks
// at the new time only: one whose own key changed is among the changed anyway.
func (s *step) findReached(ctx context.Context, segment *planner.Segment, reached reach) (map[string]change.Document, error) {
	if reached.everything {
		return nil, errReachesEverything
	}
	found := map[string]change.Document{}
	add := func(id bson.RawValue) error {
		id.Value = slices.Clone(id.Value)
		found[value.Key(id)] = change.Document{ID: id, Before: true, After: true}
		if len(found) > s.limit {
			return ErrCostly
		}
		return nil
	}
	err := s.probe(ctx, segment.Source, reached.probes, projectTop("_id"), func(doc bson.Raw) error { return add(doc.Lookup("_id")) })
	if err != nil {
		return nil, err
	}
	return found, s.search(ctx, segment.Source, reached.searches, add)
}

func (s *step) groupSegment(ctx context.Context, segment *planner.Segment, reached reach) (Delta, error) {
	rows, err := s.advanceGroup(ctx, segment.Group)
	if err != nil {
		return Delta{}, err
	}
	input := Delta{Removed: inputs(segment, rows.Removed...), Added: inputs(segment, rows.Added...)}.net()
	if len(segment.Stages) == 0 {
		return input, nil
	}
	if !reached.isEmpty() {
		var joined []bson.Raw
		added := tally(input.Added)
		err := s.scanInput(ctx, segment, s.to, func(doc bson.Raw) error {
			if !added.take(doc) && reached.meets(doc) {
				joined = append(joined, doc)
			}
			if len(joined) > s.limit {
				return ErrCostly
			}
			return nil
		})
		if err != nil {
			return Delta{}, err
		}
		input = Delta{Removed: slices.Concat(input.Removed, joined), Added: slices.Concat(input.Added, joined)}
	}
	stages := s.stages(segment)
	return bothSides(s, input.Removed, input.Added, func(docs []bson.Raw, at bson.Timestamp, visit func(bson.Raw) error) error {
		return s.evaluate(ctx, stages, docs, at, visit)
	})
}
