// Package ledger is the engine's own collection: its format version, who keeps
// the views, how far they are committed, and which generations exist.
// Losing it costs full runs, never a wrong row.
package ledger

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

// Version is the format of the collection that this engine reads and writes.
const Version = 1

// ErrNewerFormat means that a later release has written the collection.
var ErrNewerFormat = errors.New("the engine's collection was written by a newer actorview; upgrade this one")

// Ledger reads and writes the engine's collection.
type Ledger struct {
	collection *mongo.Collection
}

// New returns the ledger in a collection, which must have a majority write concern.
func New(collection *mongo.Collection) *Ledger { return &Ledger{collection} }

// Name is that of the collection.
func (l *Ledger) Name() string { return l.collection.Name() }

// Prepare records the format version, and refuses a newer one.
func (l *Ledger) Prepare(ctx context.Context) error {
	var format struct{ Version int }
	err := l.collection.FindOneAndUpdate(ctx, raw.D("_id", "format"), raw.D("$setOnInsert", raw.D("version", Version)),
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&format)
	if err != nil {
		return fmt.Errorf("write to %s: %w", l.Name(), err)
	}
	if format.Version > Version {
		return fmt.Errorf("%s has format %d, and this engine knows %d: %w", l.Name(), format.Version, Version, ErrNewerFormat)
	}
	return nil
}

// Mark makes a write that the change stream delivers, and returns its time.
// That is later than every write that was acknowledged before the call.
func (l *Ledger) Mark(ctx context.Context) (bson.Timestamp, error) {
	session, err := l.collection.Database().Client().StartSession()
	if err != nil {
		return bson.Timestamp{}, err
	}
	defer session.EndSession(ctx)
	_, err = l.collection.UpdateByID(mongo.NewSessionContext(ctx, session), "marker",
		raw.D("$inc", raw.D("count", int64(1))), options.UpdateOne().SetUpsert(true))
	if err != nil {
		return bson.Timestamp{}, fmt.Errorf("write to %s: %w", l.Name(), err)
	}
	return *session.OperationTime(), nil
}
