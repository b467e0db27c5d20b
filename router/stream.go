package router

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
)

const (
	// idleAwait is how long the server holds a request for events when none are waiting.
	idleAwait = time.Second
	// closingAwait is the least wait that the server takes. An empty reply to
	// it shows that no more events share the last one's cluster time.
	closingAwait = time.Millisecond
	// silenceLimit is how long a reply may take before the connection counts as dead.
	silenceLimit = 10 * time.Second
	// fetchSize bounds a batch, but for the events of one cluster time.
	fetchSize = 5000
)

var (
	errCannotResume = errors.New("the change stream cannot go on from where it was")
	errSilent       = fmt.Errorf("the change stream gave no reply in %s", silenceLimit)
)

// stream is a change stream that is read in whole cluster times. It is a plain
// cursor, since the driver's ChangeStream cannot change its wait between
// requests. It resumes by cluster time, and needs no token.
type stream struct {
	cursor  *mongo.Cursor
	sources []string
	// shards is nil on a replica set. Through mongos an empty reply can come in
	// the middle of a transaction, so only a later event closes a cluster time.
	shards *shards
	held   heldEvents
}

// open starts a stream of the events after a time.
func (r *Router) open(ctx context.Context, after bson.Timestamp) error {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	sources, sharded := r.registry.sources(), r.options.Planner.Sharded
	watched := append(slices.Clone(sources), r.layout.ViewsCollection, r.layout.EngineCollection())
	pipeline := bson.A{
		raw.D("$changeStream", raw.D(
			"startAtOperationTime", value.After(after), "fullDocumentBeforeChange", "whenAvailable", "showExpandedEvents", true)),
		raw.D("$match", raw.D("$or", bson.A{
			raw.D("ns.coll", raw.D("$in", watched), "operationType", raw.D("$in", documentOperations)),
			raw.D("operationType", raw.D("$in", catalogOperations)),
		})),
		raw.D("$project", eventProjection(r.layout, sharded)),
	}
	cursor, err := r.db.RunCommandCursor(ctx, raw.D(
		"aggregate", 1, "pipeline", pipeline, "cursor", raw.D("batchSize", 0), "readConcern", raw.D("level", "majority")))
	if err != nil {
		return streamError(err)
	}
	cursor.SetBatchSize(fetchSize)
	if r.stream = (&stream{cursor: cursor, sources: sources}); sharded {
		r.stream.shards = &shards{db: r.db, ledger: r.ledger}
	}
	return nil
}

// streamError gives up the position unless the error says nothing against it.
func streamError(err error) error {
	var reply mongo.ServerError
	if errors.As(err, &reply) && !server.IsPassing(err) && !server.HasLabel(err, "ResumableChangeStreamError") &&
		!server.HasCode(err, server.Unauthorized, server.MaxTimeExpired) {
		return fmt.Errorf("%w: %w", errCannotResume, err)
	}
	return fmt.Errorf("read the change stream: %w", err)
}

// next returns one or more events, and a time through which they are all there are.
func (s *stream) next(ctx context.Context) ([]event, bson.Timestamp, error) {
	for {
		fetched, err := s.fetch(ctx)
		if err != nil {
			return nil, bson.Timestamp{}, err
		}
		if fetched == 0 && s.shards == nil {
			s.held.close()
		}
		if events, frontier := s.held.takeClosed(); len(events) > 0 {
			return events, frontier, nil
		}
	}
}

// fetch holds the events of one reply, and counts them.
func (s *stream) fetch(ctx context.Context) (count int, err error) {
	limited, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	switch {
	case s.shards != nil:
		s.cursor.SetMaxAwaitTime(shardAwait)
	case len(s.held.open) > 0:
		s.cursor.SetMaxAwaitTime(closingAwait)
	default:
		s.cursor.SetMaxAwaitTime(idleAwait)
	}
	for more := true; more && s.cursor.TryNext(limited); more = s.cursor.RemainingBatchLength() > 0 {
		s.held.add(s.cursor.Current)
		count++
	}
	switch err := s.cursor.Err(); {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return 0, fmt.Errorf("%w: %w", errSilent, err)
	case err != nil:
		return 0, streamError(err)
	case s.cursor.ID() == 0: // The database was dropped.
		return 0, errCannotResume
	case s.shards != nil && count == 0:
		return 0, s.shards.prod(limited, s.held.open)
	}
	return count, nil
}
