// Package adhoc runs a tenant's own aggregation once, confined to the tenant's
// partition and bounded in rows, bytes and time. It needs no running engine.
package adhoc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// The bounds of a request that sets none.
const (
	DefaultMaxRows  = 10_000
	DefaultMaxBytes = 64 << 20
	DefaultMaxTime  = 30 * time.Second
)

// ErrTimeLimit means that a query did not end within its MaxTime.
var ErrTimeLimit = errors.New("the query exceeded MaxTime")

// Request is a query and its bounds. Only Pipeline may come from the tenant.
type Request struct {
	// Partition is the tenant. It is required unless AllPartitions is set, so
	// that a forgotten one never reads every tenant.
	Partition view.Partition
	// AllPartitions reads whole collections, in place of a Partition.
	AllPartitions bool
	// Collections are those that the pipeline may read. It runs on the first.
	Collections []string
	Pipeline    []bson.Raw
	// Layout names the partition field and the place of view definitions.
	Layout view.Layout
	// Shared names the collections that every partition reads whole.
	Shared []string

	// MaxRows and MaxBytes cut the result, which is held in memory. Zero means
	// DefaultMaxRows and DefaultMaxBytes.
	MaxRows  int
	MaxBytes int
	// MaxTime bounds the call, and the query on the server. Zero means DefaultMaxTime.
	MaxTime time.Duration
}

// Result is the output of a query.
type Result struct {
	Rows []bson.Raw
	// Truncated is set when MaxRows or MaxBytes left rows out.
	Truncated bool
}

// Run runs a pipeline on one partition. A pipeline that cannot be confined to it
// gives a *[guard.Refusal].
//
// Of a collection that is the target of one of the partition's views, the query
// sees the stored rows of the current generation, and then reads at one snapshot.
func Run(ctx context.Context, db *mongo.Database, request Request) (Result, error) {
	if err := request.validate(); err != nil {
		return Result{}, err
	}
	request = request.withDefaults()

	deadline := time.Now().Add(request.MaxTime)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	result, err := request.run(bounded, db)
	// Ask the clock: the socket can time out before the context reports it.
	if err != nil && (time.Until(deadline) <= 0 || exceededOnServer(err)) {
		return Result{}, fmt.Errorf("%w of %s; narrow it, or add an index: %w", ErrTimeLimit, request.MaxTime, err)
	}
	return result, err
}

func (r Request) validate() error {
	switch {
	case r.Partition.IsNone() && !r.AllPartitions:
		return errors.New("the request has no Partition; set one, or set AllPartitions to read every tenant")
	case !r.Partition.IsNone() && r.AllPartitions:
		return errors.New("the request has both a Partition and AllPartitions; set only one")
	case r.MaxRows < 0 || r.MaxBytes < 0 || r.MaxTime < 0:
		return errors.New("MaxRows, MaxBytes and MaxTime cannot be negative; leave one zero for its default")
	}
	return r.Layout.Validate()
}

func (r Request) withDefaults() Request {
	r.Layout = r.Layout.WithDefaults()
	r.MaxRows = min(cmp.Or(r.MaxRows, DefaultMaxRows), math.MaxInt32-1)
	r.MaxBytes = cmp.Or(r.MaxBytes, DefaultMaxBytes)
	r.MaxTime = cmp.Or(r.MaxTime, DefaultMaxTime)
	return r
}

func (r Request) run(ctx context.Context, db *mongo.Database) (Result, error) {
	catalog, err := LoadCatalog(ctx, db)
	if err != nil {
		return Result{}, err
	}
	query, err := guard.Check(r.Collections, r.Pipeline, catalog)
	if err != nil {
		return Result{}, err
	}
	scope := guard.Scope{
		PartitionField: r.Layout.PartitionField,
		Partition:      r.Partition,
		Shared:         r.Shared,
		Collated:       query.Collation != nil,
	}

	// Not every source allows a snapshot, so take one only if a target needs it:
	// its generation and its rows must be of the same moment.
	scope.PlainToo = scope.Partition.IsNone()
	if scope.Generations, err = r.generations(ctx, db, query.Sources); err != nil {
		return Result{}, err
	}
	if len(scope.Generations) > 0 {
		session, err := db.Client().StartSession(options.Session().SetSnapshot(true))
		if err != nil {
			return Result{}, fmt.Errorf("start a snapshot: %w", err)
		}
		defer session.EndSession(ctx)
		ctx = mongo.NewSessionContext(ctx, session)
		if scope.Generations, err = r.generations(ctx, db, query.Sources); err != nil {
			return Result{}, err
		}
	}

	result, err := r.aggregate(ctx, db.Collection(query.Collection), scope.Apply(query.Collection, query.Pipeline), query.Collation)
	if err != nil {
		return Result{}, fmt.Errorf("query %s: %w", r.Collections[0], err)
	}
	return result, nil
}

func (r Request) aggregate(ctx context.Context, collection *mongo.Collection, stages []bson.Raw, collation bson.Raw) (Result, error) {
	if collation == nil {
		collation = raw.Doc("locale", "simple")
	}
	// The driver sends no time limit with a command that opens a cursor, and the
	// server would go on working after the caller gave up.
	limitMillis := min(r.MaxTime.Milliseconds(), math.MaxInt32-1) + 1
	//nolint:staticcheck // No other option sends maxTimeMS or a raw collation.
	opts := options.Aggregate().SetCustom(bson.M{"collation": collation, "maxTimeMS": limitMillis})

	// One row beyond the bound tells whether the result was cut.
	cursor, err := collection.Aggregate(ctx, append(stages, raw.Doc("$limit", r.MaxRows+1)), opts)
	if err != nil {
		return Result{}, err
	}
	defer cursor.Close(ctx)

	var result Result
	for size := 0; cursor.Next(ctx); {
		if size += len(cursor.Current); size > r.MaxBytes || len(result.Rows) == r.MaxRows {
			result.Truncated = true
			break
		}
		result.Rows = append(result.Rows, slices.Clone(cursor.Current))
	}
	return result, cursor.Err()
}

func exceededOnServer(err error) bool {
	var failure mongo.CommandError
	return errors.As(err, &failure) && failure.IsMaxTimeMSExpiredError()
}
