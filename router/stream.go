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
	silenceLimit = 15 * time.Second
	// fetchSize bounds a batch, but for the events of one cluster time.
	fetchSize = 5000
)

var errCannotResume = errors.New("the change stream cannot go on from where it was")

// stream is a change stream that is read in whole cluster times. It is a plain
// cursor, since the driver's ChangeStream cannot change its wait between
// requests. It resumes by cluster time, and needs no token.
type stream struct {
	cursor  *mongo.Cursor
	sources []string
	// strict means that only a later event closes a cluster time. Through
	// mongos, an empty reply can come in the middle of a transaction.
	strict bool
	// held are events whose cluster time may have more.
	held []event
}

// open starts a stream of the events after a time.
func (r *Router) open(ctx context.Context, after bson.Timestamp) error {
	sources := r.registry.sources()
	watched := append(slices.Clone(sources), r.layout.ViewsCollection, r.layout.EngineCollection())
	pipeline := bson.A{
		raw.D("$changeStream", raw.D(
			"startAtOperationTime", value.After(after), "fullDocumentBeforeChange", "whenAvailable", "showExpandedEvents", true)),
		raw.D("$match", raw.D("$or", bson.A{
			raw.D("ns.coll", raw.D("$in", watched), "operationType", raw.D("$in", documentOperations)),
			raw.D("operationType", raw.D("$in", catalogOperations)),
		})),
		raw.D("$project", eventProjection(r.layout)),
	}
	cursor, err := r.db.RunCommandCursor(ctx, raw.D(
		"aggregate", 1, "pipeline", pipeline, "cursor", raw.D("batchSize", 0), "readConcern", raw.D("level", "majority")))
	if err != nil {
		return streamError(err)
	}
	cursor.SetBatchSize(fetchSize)
	r.stream = &stream{cursor: cursor, sources: sources, strict: r.options.Planner.Sharded}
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
		before := len(s.held)
		if err := s.fetch(ctx); err != nil {
			return nil, bson.Timestamp{}, err
		}
		if len(s.held) == 0 {
			continue
		}
		events, last := s.held, s.held[len(s.held)-1].time
		if len(events) == before && !s.strict {
			s.held = nil
			return events, last, nil
		}
		if open := slices.IndexFunc(events, func(e event) bool { return e.time.Equal(last) }); open > 0 {
			s.held = slices.Clone(events[open:])
			return events[:open], value.Before(last), nil
		}
	}
}

// fetch holds the events of one reply.
func (s *stream) fetch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	if s.cursor.SetMaxAwaitTime(idleAwait); len(s.held) > 0 && !s.strict {
		s.cursor.SetMaxAwaitTime(closingAwait)
	}
	for more := true; more && s.cursor.TryNext(ctx); more = s.cursor.RemainingBatchLength() > 0 {
		s.held = append(s.held, parseEvent(slices.Clone(s.cursor.Current)))
	}
	if err := s.cursor.Err(); err != nil {
		return streamError(err)
	}
	if s.cursor.ID() == 0 { // The database was dropped.
		return errCannotResume
	}
	return nil
}
