// Package server holds what the engine assumes of MongoDB: how to read at a
// cluster time, what the deployment is, and which errors pass by themselves.
package server

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/raw"
)

// ChunkBytes is how much data one command carries, well under the 16 MB limit.
const ChunkBytes = 4 << 20

// batchSize lets most results come in one reply, and a long one be worked on while the server makes the rest.
const batchSize = 10_000

// Read is one aggregate on the primary.
type Read struct {
	// Collection is empty for a pipeline that starts with Documents.
	Collection string
	Pipeline   []bson.Raw
	// At is the snapshot's time. Without one, the latest data is read.
	At bson.Timestamp
	// ByID makes the server use the _id index, and not try out others first.
	ByID bool
	// Collation is simple when nil, whatever the collection's default.
	Collation bson.Raw
}

var simpleCollation = raw.Doc("locale", "simple")

func (r Read) command() bson.D {
	var on any = r.Collection
	if r.Collection == "" {
		on = 1
	}
	if r.Collation == nil {
		r.Collation = simpleCollation
	}
	command := raw.D("aggregate", on, "pipeline", append([]bson.Raw{}, r.Pipeline...), "cursor", raw.D("batchSize", batchSize),
		"collation", r.Collation, "allowDiskUse", true)
	if r.ByID {
		command = append(command, bson.E{Key: "hint", Value: raw.D("_id", 1)})
	}
	if !r.At.IsZero() {
		command = append(command, bson.E{Key: "readConcern", Value: raw.D("level", "snapshot", "atClusterTime", r.At)})
	}
	return command
}

// Each streams the result. A document is valid only during its visit.
func (r Read) Each(ctx context.Context, db *mongo.Database, visit func(bson.Raw) error) error {
	cursor, err := db.RunCommandCursor(ctx, r.command())
	if err != nil {
		return err
	}
	defer CloseCursor(ctx, cursor)
	if cursor.ID() != 0 {
		return eachAhead(ctx, cursor, visit)
	}
	for cursor.Next(ctx) {
		if err := visit(cursor.Current); err != nil {
			return err
		}
	}
	return cursor.Err()
}

// eachAhead fetches a cursor's next batch while the last is visited.
func eachAhead(ctx context.Context, cursor *mongo.Cursor, visit func(bson.Raw) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var fetching errgroup.Group
	defer fetching.Wait() //nolint:errcheck // It ends the cursor's use after a visit has failed.
	defer cancel()
	batches := make(chan []bson.Raw)
	cursor.SetBatchSize(batchSize)
	fetching.Go(panics.AsError(func() error {
		defer close(batches)
		for batch := []bson.Raw(nil); cursor.Next(ctx); {
			if batch = append(batch, slices.Clone(cursor.Current)); cursor.RemainingBatchLength() > 0 {
				continue
			}
			select {
			case batches <- batch:
				batch = make([]bson.Raw, 0, len(batch))
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return cursor.Err()
	}))
	for batch := range batches {
		for _, doc := range batch {
			if err := visit(doc); err != nil {
				return err
			}
		}
	}
	return fetching.Wait()
}

// All returns a result that is known to be small.
func (r Read) All(ctx context.Context, db *mongo.Database) (docs []bson.Raw, err error) {
	err = r.Each(ctx, db, func(doc bson.Raw) error {
		docs = append(docs, slices.Clone(doc))
		return nil
	})
	return docs, err
}

// Validate has the server parse the pipeline without running it.
func (r Read) Validate(ctx context.Context, db *mongo.Database) error {
	return db.RunCommand(ctx, raw.D("explain", r.command(), "verbosity", "queryPlanner")).Err()
}

// CloseCursor frees a cursor even if ctx has ended. If the server does not
// answer soon, the cursor is left to time out there.
func CloseCursor(ctx context.Context, cursor *mongo.Cursor) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = cursor.Close(ctx)
}

// Documents is the stage that feeds docs to a pipeline, as data.
func Documents(docs []bson.Raw) bson.Raw {
	return raw.Doc("$documents", raw.Literal(append([]bson.Raw{}, docs...)))
}

// MatchIDs is the stage that selects documents by _id.
func MatchIDs(ids []bson.RawValue) bson.Raw {
	return raw.Doc("$match", raw.D("_id", raw.D("$in", raw.Array(ids))))
}

// Chunks cuts items into runs of about ChunkBytes.
func Chunks[T any](items []T, size func(T) int) (chunks [][]T) {
	const overhead = 64 // For the item's place in the command.
	start, bytes := 0, 0
	for i, item := range items {
		if bytes += size(item) + overhead; bytes > ChunkBytes && i > start {
			chunks, start, bytes = append(chunks, items[start:i]), i, size(item)+overhead
		}
	}
	if start < len(items) {
		chunks = append(chunks, items[start:])
	}
	return chunks
}

// EachByID runs the read on the documents with these ids.
func (r Read) EachByID(ctx context.Context, db *mongo.Database, ids []bson.RawValue, visit func(bson.Raw) error) error {
	stages := r.Pipeline
	for _, chunk := range Chunks(ids, func(id bson.RawValue) int { return len(id.Value) }) {
		r.Pipeline, r.ByID = slices.Concat([]bson.Raw{MatchIDs(chunk)}, stages), true
		if err := r.Each(ctx, db, visit); err != nil {
			return err
		}
	}
	return nil
}
