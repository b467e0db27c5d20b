// Package changes reads a database's change stream in whole cluster times, so
// that its reader never sees a part of a transaction.
package changes

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/value"
)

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
}

// Stream gives events in batches that end at a whole cluster time.
type Stream struct {
	cursor  Cursor
	strict  bool
	through bson.Timestamp
	held    []Event
}

// Open starts a stream.
func Open(ctx context.Context, db *mongo.Database, o Options) (*Stream, error) {
	cursor, err := OpenCursor(ctx, db, o)
	if err != nil {
		return nil, err
	}
	return &Stream{cursor: cursor, strict: o.Strict, through: o.After}, nil
}

// Close frees the cursor, even if ctx has ended.
func (s *Stream) Close(ctx context.Context) { s.cursor.Close(ctx) }

// Held returns the events whose cluster time may have more.
func (s *Stream) Held() []Event { return s.held }

// Poll asks the server once, which waits at most that long for an event. After
// an error the stream must be closed.
func (s *Stream) Poll(ctx context.Context, wait time.Duration) (Batch, error) {
	before := len(s.held)
	if before > 0 && !s.strict {
		wait = ShortestWait
	}
	if _, err := s.cursor.Fetch(ctx, wait, s.hold); err != nil {
		return Batch{}, err
	}
	var batch Batch
	if events := s.held; len(events) > 0 {
		last := events[len(events)-1].Time
		if len(events) == before && !s.strict {
			batch.Events, s.held, s.through = events, nil, last
		} else {
			open := slices.IndexFunc(events, func(e Event) bool { return e.Time.Equal(last) })
			batch.Events, s.held, s.through = events[:open:open], events[open:], value.Before(last)
		}
	}
	batch.Through = s.through
	return batch, nil
}

func (s *Stream) hold(doc bson.Raw) {
	event := Event{Doc: slices.Clone(doc)}
	event.Time.T, event.Time.I, _ = event.Doc.Lookup("time").TimestampOK()
	s.held = append(s.held, event)
}
