// Package changes reads a database's change stream in whole cluster times, so
// that its reader never sees a part of a transaction.
package changes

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
	// ShortestWait is the least wait that the server takes. An empty reply to it
	// shows that no more events share the last one's cluster time.
	ShortestWait = time.Millisecond
	// silenceLimit is how long a reply may take before the connection counts as dead.
	silenceLimit = 15 * time.Second
	// fetchSize bounds a reply.
	fetchSize = 5000
)

// ErrCannotResume means that no stream can go on from the last position.
var ErrCannotResume = errors.New("the change stream cannot go on from where it was")

// Options say which events a stream gives.
type Options struct {
	// After is the time of the last event that is not wanted.
	After bson.Timestamp
	// Match selects events.
	Match bson.D
	// Project cuts them down. It must give the cluster time as "time", and must
	// not be able to fail: an error on one event would end the stream for good.
	Project bson.D
	// PreImages asks for them where a collection has them.
	PreImages bool
	// Strict means that only a later event closes a cluster time. Through
	// mongos, an empty reply can come in the middle of a transaction.
	Strict bool
}

// Event is one projected event.
type Event struct {
	Time bson.Timestamp
	Doc  bson.Raw
}

// Batch is what one poll gave.
type Batch struct {
	Events []Event
	// Through is a time up to which the stream has given every event.
	Through bson.Timestamp
	// Drained means that it has also given every event that was committed by a
	// majority when the poll began. A strict stream never knows that.
	Drained bool
}

// Stream is a plain cursor, since the driver's ChangeStream cannot change its
// wait between requests. It resumes by cluster time, and needs no token.
type Stream struct {
	cursor  *mongo.Cursor
	strict  bool
	through bson.Timestamp
	held    []Event
}

// Open starts a stream.
func Open(ctx context.Context, db *mongo.Database, o Options) (*Stream, error) {
	spec := raw.D("startAtOperationTime", value.After(o.After), "showExpandedEvents", true)
	if o.PreImages {
		spec = append(spec, bson.E{Key: "fullDocumentBeforeChange", Value: "whenAvailable"})
	}
	pipeline := bson.A{raw.D("$changeStream", spec), raw.D("$match", o.Match), raw.D("$project", o.Project)}
	cursor, err := db.RunCommandCursor(ctx, raw.D(
		"aggregate", 1, "pipeline", pipeline, "cursor", raw.D("batchSize", 0), "readConcern", raw.D("level", "majority")))
	if err != nil {
		return nil, streamError(err)
	}
	cursor.SetBatchSize(fetchSize)
	return &Stream{cursor: cursor, strict: o.Strict, through: o.After}, nil
}

// Close frees the cursor, even if ctx has ended.
func (s *Stream) Close(ctx context.Context) { server.CloseCursor(ctx, s.cursor) }

// Held returns the events whose cluster time may have more.
func (s *Stream) Held() []Event { return s.held }

// Poll asks the server once, which waits at most that long for an event. After
// an error the stream must be closed.
func (s *Stream) Poll(ctx context.Context, wait time.Duration) (Batch, error) {
	before := len(s.held)
	if before > 0 && !s.strict {
		wait = ShortestWait
	}
	if err := s.fetch(ctx, wait); err != nil {
		return Batch{}, err
	}
	batch := Batch{Drained: len(s.held) == before && !s.strict}
	if events := s.held; len(events) > 0 {
		last := events[len(events)-1].Time
		if batch.Drained {
			batch.Events, s.held, s.through = events, nil, last
		} else {
			open := slices.IndexFunc(events, func(e Event) bool { return e.Time.Equal(last) })
			batch.Events, s.held, s.through = events[:open:open], events[open:], value.Before(last)
		}
	}
	batch.Through = s.through
	return batch, nil
}

// fetch holds the events of one reply.
func (s *Stream) fetch(ctx context.Context, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	s.cursor.SetMaxAwaitTime(wait)
	for more := true; more && s.cursor.TryNext(ctx); more = s.cursor.RemainingBatchLength() > 0 {
		event := Event{Doc: slices.Clone(s.cursor.Current)}
		event.Time.T, event.Time.I, _ = event.Doc.Lookup("time").TimestampOK()
		s.held = append(s.held, event)
	}
	if err := s.cursor.Err(); err != nil {
		return streamError(err)
	}
	if s.cursor.ID() == 0 { // The database was dropped.
		return ErrCannotResume
	}
	return nil
}

// streamError gives up the position unless the error says nothing against it.
func streamError(err error) error {
	var reply mongo.ServerError
	if errors.As(err, &reply) && !server.IsPassing(err) && !server.HasLabel(err, "ResumableChangeStreamError") &&
		!server.HasCode(err, server.Unauthorized, server.MaxTimeExpired) {
		return fmt.Errorf("%w: %w", ErrCannotResume, err)
	}
	return fmt.Errorf("read the change stream: %w", err)
}
