// Package rig sets up a database, an engine and an oracle for a test.
package rig

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/view"
)

// Patience bounds each wait, so that a hang fails with a cause.
const Patience = time.Minute

// Views is the views collection of the default layout.
const Views = "_aggregations"

// Rig is one test's database. Documents are given as Extended JSON.
type Rig struct {
	T      testing.TB
	DB     *mongo.Database
	Oracle oracle.Oracle
	// Engine is nil until Start.
	Engine *actors.Engine

	mu   sync.Mutex
	runs []actors.Run
}

// New returns a rig on the package's shared server.
func New(t testing.TB) *Rig { return On(t, mongotest.Database(t)) }

// On returns a rig on an empty database.
func On(t testing.TB, db *mongo.Database) *Rig {
	return &Rig{T: t, DB: db, Oracle: oracle.Oracle{Database: db, Scratch: mongotest.Database(t)}}
}

// Context ends after Patience, or with the test.
func (r *Rig) Context() context.Context {
	ctx, cancel := context.WithTimeout(r.T.Context(), Patience)
	r.T.Cleanup(cancel)
	return ctx
}

// Start starts an engine, which is closed with the test.
func (r *Rig) Start(config actors.Config) *actors.Engine {
	r.T.Helper()
	if config.Database == nil {
		config.Database = r.DB
	}
	r.Oracle.Shared = config.SharedSources
	also := config.OnRun
	config.OnRun = func(run actors.Run) {
		r.mu.Lock()
		r.runs = append(r.runs, run)
		r.mu.Unlock()
		if also != nil {
			also(run)
		}
	}
	engine, err := actors.Start(r.Context(), config)
	require.NoError(r.T, err)
	r.T.Cleanup(engine.Close)
	r.Engine = engine
	return engine
}

// TakeRuns returns the runs since its last call.
func (r *Rig) TakeRuns() []actors.Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	runs := slices.Clone(r.runs)
	r.runs = nil
	return runs
}

// Command runs a database command.
func (r *Rig) Command(command string) {
	r.T.Helper()
	require.NoError(r.T, r.DB.RunCommand(r.Context(), mongotest.Doc(r.T, command)).Err())
}

// Insert adds documents.
func (r *Rig) Insert(collection string, documents ...string) {
	r.T.Helper()
	var docs []bson.Raw
	for _, document := range documents {
		docs = append(docs, mongotest.Doc(r.T, document))
	}
	_, err := r.DB.Collection(collection).InsertMany(r.Context(), docs)
	require.NoError(r.T, err)
}

// Update changes the documents that match, of which there must be some.
func (r *Rig) Update(collection, filter, update string) {
	r.T.Helper()
	result, err := r.DB.Collection(collection).UpdateMany(r.Context(), mongotest.Doc(r.T, filter), mongotest.Doc(r.T, update))
	require.NoError(r.T, err)
	require.NotZero(r.T, result.MatchedCount)
}

// Delete removes the documents that match, of which there must be some.
func (r *Rig) Delete(collection, filter string) {
	r.T.Helper()
	result, err := r.DB.Collection(collection).DeleteMany(r.Context(), mongotest.Doc(r.T, filter))
	require.NoError(r.T, err)
	require.NotZero(r.T, result.DeletedCount)
}

// IDs lists all views.
func (r *Rig) IDs() (ids []view.ID) {
	r.T.Helper()
	var docs []bson.Raw
	cursor, err := r.DB.Collection(Views).Find(r.Context(), raw.D())
	require.NoError(r.T, err)
	require.NoError(r.T, cursor.All(r.Context(), &docs))
	for _, doc := range docs {
		ids = append(ids, view.IDOf(doc.Lookup("_id")))
	}
	return ids
}

// Settle waits until every view has taken in all writes so far, or is errored or paused.
func (r *Rig) Settle() {
	r.T.Helper()
	for _, id := range r.IDs() {
		if err := r.Engine.CatchUp(r.Context(), id); !errors.Is(err, actors.ErrErrored) && !errors.Is(err, actors.ErrPaused) {
			require.NoError(r.T, err)
		}
	}
}

// RequireExact settles, and holds every view against the server's own result.
func (r *Rig) RequireExact() {
	r.T.Helper()
	r.Settle()
	for _, id := range r.IDs() {
		require.NoError(r.T, r.Oracle.Check(r.Context(), id))
	}
}

// Status returns a view's status as it is now.
func (r *Rig) Status(name string) view.Status {
	r.T.Helper()
	doc, err := r.DB.Collection(Views).FindOne(r.Context(), raw.D("_id", name)).Raw()
	require.NoError(r.T, err)
	return view.Layout{}.ParseStatus(doc)
}
