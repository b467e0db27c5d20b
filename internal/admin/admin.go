// Package admin defines, inspects and checks views through the database alone.
// It needs no engine in the process, and knows nothing of terminals.
package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// Admin works on the views of one database.
type Admin struct {
	db     *mongo.Database
	layout view.Layout
	shared []string
	ledger *ledger.Ledger
	// searchFor is how long Health may read the change stream.
	searchFor time.Duration
}

// New takes the layout and the shared sources with which the engine runs.
func New(db *mongo.Database, layout view.Layout, shared []string) *Admin {
	db, layout = server.Durable(db), layout.WithDefaults()
	return &Admin{db: db, layout: layout, shared: shared, ledger: ledger.New(db.Collection(layout.EngineCollection())), searchFor: maxSearch}
}

// RefusedError means that a request is wrong, and that nothing was changed.
type RefusedError struct{ error }

func (e RefusedError) Unwrap() error { return e.error }

func refuse(format string, args ...any) error { return RefusedError{fmt.Errorf(format, args...)} }

// snapshotTime returns the latest time at which a snapshot can be read, without a write.
func (a *Admin) snapshotTime(ctx context.Context) (bson.Timestamp, error) {
	var reply struct {
		OperationTime bson.Timestamp `bson:"operationTime"`
	}
	err := a.db.RunCommand(ctx, raw.D("find", a.layout.ViewsCollection, "limit", 1, "singleBatch", true,
		"projection", raw.D("_id", true), "readConcern", raw.D("level", "majority"))).Decode(&reply)
	return reply.OperationTime, err
}

// transact applies all of the writes or none.
func (a *Admin) transact(ctx context.Context, writes []server.Write) error {
	if len(writes) == 0 {
		return nil
	}
	var applier server.Applier
	if err := applier.Prepare(ctx, a.db); err != nil {
		return err
	}
	session, err := a.db.Client().StartSession()
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, applier.Apply(ctx, a.db, writes) }, durably)
	if errors.Is(err, server.ErrUnmatched) || mongo.IsDuplicateKeyError(err) {
		return errors.New("someone else changed one of the views meanwhile, so nothing was stored; try again")
	}
	return err
}

var durably = options.Transaction().SetReadPreference(readpref.Primary()).SetReadConcern(readconcern.Local()).SetWriteConcern(writeconcern.Majority())

func byID(id view.ID) bson.Raw { return raw.Doc("_id", raw.D("$eq", id.Value())) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
