package ledger

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// Place names the rows of one generation.
type Place struct {
	Target     string        `bson:"target"`
	Partition  bson.RawValue `bson:"partition"`
	Generation bson.ObjectID `bson:"generation"`
}

// Generation is the record without which rows are never removed.
type Generation struct {
	Place Place         `bson:"_id"`
	View  bson.RawValue `bson:"view"`
	// RetiredAt is when the view was first seen not to name the generation, on
	// the server's clock. A retired generation is not written again.
	RetiredAt time.Time `bson:"retiredAt,omitempty"`
}

// Record is the write, for a commit's transaction, that gives a generation to a
// view. It fails with a duplicate key if the generation has been retired.
func (l *Ledger) Record(place Place, id view.ID) server.Write {
	filter := raw.Doc("_id", place, "retiredAt", raw.D("$exists", false))
	// The date makes it modify the record, and so conflict with its retirement.
	update := raw.Doc("$set", raw.D("view", id.Value()), "$currentDate", raw.D("recordedAt", true))
	return server.Write{Collection: l.Name(), Filter: filter, Document: update, Upsert: true}
}

// Confirm is Record for a generation that must have been recorded before.
func (l *Ledger) Confirm(place Place, id view.ID) server.Write {
	write := l.Record(place, id)
	write.Upsert = false
	return write
}

// Inherit is the write that records a generation which only a status names.
func (l *Ledger) Inherit(place Place, id view.ID) server.Write {
	update := raw.Doc("$setOnInsert", raw.D("view", id.Value()))
	return server.Write{Collection: l.Name(), Filter: raw.Doc("_id", place), Document: update, Upsert: true}
}

// Find returns the record of a place, or nil.
func (l *Ledger) Find(ctx context.Context, place Place) (*Generation, error) {
	var generation Generation
	err := l.collection.FindOne(ctx, raw.D("_id", place)).Decode(&generation)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, nil
	}
	return &generation, err
}

// Generations returns the records of some views, or of all if ids is nil.
func (l *Ledger) Generations(ctx context.Context, ids []bson.RawValue) (generations []Generation, err error) {
	filter := raw.D("_id.generation", raw.D("$exists", true))
	if ids != nil {
		filter = append(filter, bson.E{Key: "view", Value: raw.D("$in", ids)})
	}
	cursor, err := l.collection.Find(ctx, filter)
	if err != nil {
		return nil, err
	}
	return generations, cursor.All(ctx, &generations)
}

// Retire starts a generation's grace time, unless another view has taken it since it was read.
func (l *Ledger) Retire(ctx context.Context, g Generation) error {
	_, err := l.collection.UpdateOne(ctx, raw.D("_id", g.Place, "view", raw.D("$eq", g.View)), raw.D("$currentDate", raw.D("retiredAt", true)))
	return err
}

// Revive undoes Retire.
func (l *Ledger) Revive(ctx context.Context, g Generation) error {
	_, err := l.collection.UpdateOne(ctx, raw.D("_id", g.Place), raw.D("$unset", raw.D("retiredAt", true)))
	return err
}

// Forget removes the record of a generation whose rows are gone.
func (l *Ledger) Forget(ctx context.Context, g Generation) error {
	_, err := l.collection.DeleteOne(ctx, raw.D("_id", g.Place))
	return err
}
