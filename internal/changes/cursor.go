package changes

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
)

const (
	// ShortestWait is the least wait that the server takes. On a replica set, an
	// empty reply to it shows that no more events share the last one's cluster time.
	ShortestWait = time.Millisecond
	// FetchSize is the most events in a reply.
	FetchSize = 5000
	// silenceLimit is how long a reply may take before the connection counts as dead.
	silenceLimit = 10 * time.Second
)

var (
	// ErrCannotResume means that no stream can go on from the last position.
	ErrCannotResume = errors.New("the change stream cannot go on from where it was")
	// ErrSilent means that the server did not answer.
	ErrSilent = fmt.Errorf("the change stream gave no reply in %s", silenceLimit)
)

// Cursor reads a change stream reply by reply. It is a plain cursor, since the
// driver's ChangeStream cannot change its wait between requests. It resumes by
// cluster time, and needs no token.
type Cursor struct{ cursor *mongo.Cursor }

// OpenCursor starts a stream.
func OpenCursor(ctx context.Context, db *mongo.Database, o Options) (Cursor, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	spec := raw.D("startAtOperationTime", value.After(o.After), "showExpandedEvents", true)
	if o.PreImages {
		spec = append(spec, bson.E{Key: "fullDocumentBeforeChange", Value: "whenAvailable"})
	}
	pipeline := bson.A{raw.D("$changeStream", spec), raw.D("$match", o.Match), raw.D("$project", o.Project)}
	cursor, err := db.RunCommandCursor(ctx, raw.D(
		"aggregate", 1, "pipeline", pipeline, "cursor", raw.D("batchSize", 0), "readConcern", raw.D("level", "majority")))
	if err != nil {
		return Cursor{}, streamError(err)
	}
	cursor.SetBatchSize(FetchSize)
	return Cursor{cursor}, nil
}

// Close frees the cursor, even if ctx has ended.
func (c Cursor) Close(ctx context.Context) { server.CloseCursor(ctx, c.cursor) }

// Fetch visits and counts the events of one reply, for which the server waits at
// most that long. An event is valid only during its visit. After an error the cursor must be closed.
func (c Cursor) Fetch(ctx context.Context, wait time.Duration, visit func(bson.Raw)) (count int, err error) {
	limited, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	c.cursor.SetMaxAwaitTime(wait)
	for more := true; more && c.cursor.TryNext(limited); more = c.cursor.RemainingBatchLength() > 0 {
		visit(c.cursor.Current)
		count++
	}
	switch err := c.cursor.Err(); {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return 0, fmt.Errorf("%w: %w", ErrSilent, err)
	case err != nil:
		return 0, streamError(err)
	case c.cursor.ID() == 0: // The database was dropped.
		return 0, ErrCannotResume
	}
	return count, nil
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
