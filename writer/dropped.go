package writer

import (
	"cmp"
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
)

var anyDocument = []bson.Raw{raw.Doc("$limit", 1), raw.Doc("$project", raw.D("_id", true))}

// confirmSources follows a run's reads at a snapshot. MongoDB 6.0 reads a
// collection that was dropped or renamed since as empty, with no error, which
// would give rows that were never the pipeline's result.
func (k *Keeper) confirmSources(ctx context.Context, at bson.Timestamp) error {
	if k.wireVersion.Load() == 0 {
		hello, err := server.SayHello(ctx, k.db)
		if err != nil {
			return err
		}
		k.wireVersion.Store(int64(hello.WireVersion))
	}
	if k.wireVersion.Load() >= server.Wire80 || k.view.Plan.Capped { // A capped source has no snapshot to confirm.
		return nil
	}
	// A source that still shows a document at that time has been there all along.
	var empty []string
	for _, source := range k.view.Plan.Query.Sources {
		docs, err := server.Read{Collection: source, Pipeline: anyDocument, At: at}.All(ctx, k.db)
		if err != nil {
			return err
		} else if len(docs) == 0 {
			empty = append(empty, source)
		}
	}
	if len(empty) == 0 {
		return nil
	}
	return k.confirmNoDrop(ctx, empty, at)
}

// confirmNoDrop reads the drops and renames from a time up to a new marker.
func (w *Writer) confirmNoDrop(ctx context.Context, collections []string, after bson.Timestamp) error {
	now, err := w.ledger.Mark(ctx)
	if err != nil {
		return err
	}
	wanted := raw.D("$match", raw.D("$or", bson.A{
		raw.D("ns.coll", raw.D("$in", collections), "operationType", raw.D("$in", bson.A{"drop", "rename"})),
		raw.D("to.coll", raw.D("$in", collections)),
		raw.D("ns.coll", w.ledger.Name(), "clusterTime", raw.D("$gte", now)),
	}))
	db := w.db.Client().Database(w.db.Name(), options.Database().SetReadConcern(readconcern.Majority()).SetReadPreference(readpref.Primary()))
	events, err := db.Watch(ctx, bson.A{wanted}, options.ChangeStream().SetStartAtOperationTime(new(value.After(after))))
	if err != nil {
		return err
	}
	defer events.Close(ctx)
	if !events.Next(ctx) { // With no error, the database was dropped.
		return cmp.Or(events.Err(), server.ErrDropped)
	}
	if collection, _ := events.Current.Lookup("ns", "coll").StringValueOK(); collection != w.ledger.Name() {
		return fmt.Errorf("%s: %w", collection, server.ErrDropped)
	}
	return nil
}
