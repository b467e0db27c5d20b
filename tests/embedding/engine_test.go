// Package embedding tests the engine as a host program uses it.
package embedding

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

var counted = view.Named("counted")

func newRig(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Insert("events", `{"_part": "a"}`)
	r.Insert(rig.Views, `{"_id": "counted", "_part": "a", "collections": ["events"], "pipeline": [{"$count": "n"}], "targetCollection": "counted"}`)
	return r
}

// insert adds a document, and returns the time of that write.
func insert(r *rig.Rig, collection string) bson.Timestamp {
	session, err := r.DB.Client().StartSession()
	require.NoError(r.T, err)
	ctx := mongo.NewSessionContext(r.Context(), session)
	defer session.EndSession(ctx)
	_, err = r.DB.Collection(collection).InsertOne(ctx, raw.D("_part", "a"))
	require.NoError(r.T, err)
	return *session.OperationTime()
}

// count reads the field n of a view's one row.
func count(ctx context.Context, db *mongo.Database, id view.ID) (n int64, err error) {
	rows, err := view.Reader{Database: db}.Read(ctx, id, view.Query{})
	if err != nil {
		return 0, err
	}
	defer rows.Close(ctx)
	for rows.Next(ctx) {
		n = rows.Stored().Lookup("n").AsInt64()
	}
	return n, rows.Err()
}

func requireCount(r *rig.Rig, want int64) {
	r.T.Helper()
	n, err := count(r.Context(), r.DB, counted)
	require.NoError(r.T, err)
	require.Equal(r.T, want, n)
}

// gate holds runs just before they write, once it is shut.
type gate struct {
	shut    atomic.Bool
	reached chan struct{}
	reach   func()
	opened  chan struct{}
	open    func()
	// write is the time of the write whose run is held.
	write bson.Timestamp
}

// startGated starts an engine, and returns while a run for a second event is held.
func startGated(r *rig.Rig) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	r.Start(actors.Config{TargetID: func(_ view.Partition, generation bson.ObjectID, _ bson.RawValue) bson.RawValue {
		if g.shut.Load() {
			g.reach()
			<-g.opened
		}
		return raw.Value(generation)
	}})
	r.T.Cleanup(g.open)
	r.Settle()
	g.shut.Store(true)
	g.write = insert(r, "events")
	<-g.reached
	return g
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestDrainCommitsWhatWasReadAndNoMore(t *testing.T) {
	r := newRig(t)
	g := startGated(r)
	require.ErrorIs(t, r.Engine.CatchUp(briefly(t), counted), context.DeadlineExceeded)

	r.Engine.StopIntake()
	require.ErrorIs(t, r.Engine.Drain(briefly(t)), context.DeadlineExceeded)
	require.Positive(t, r.Engine.InFlight())
	requireCount(r, 1)

	g.open()
	require.NoError(t, r.Engine.Drain(r.Context()))
	require.Zero(t, r.Engine.InFlight())
	r.Insert("events", `{"_part": "a"}`)
	require.ErrorIs(t, r.Engine.CatchUp(r.Context(), counted), actors.ErrStopped)
	require.NoError(t, r.Engine.Stop(r.Context()))
	requireCount(r, 2)

	r.Start(actors.Config{})
	r.RequireExact()
}

func TestCloseEndsWaitsAndLeavesPendingChangesToTheNextStart(t *testing.T) {
	r := newRig(t)
	g := startGated(r)
	engine := r.Engine
	var closing errgroup.Group
	closing.Go(func() error {
		defer g.open()
		return engine.Wait(r.Context(), counted, g.write)
	})
	require.ErrorIs(t, engine.Stop(briefly(t)), context.DeadlineExceeded)
	require.ErrorIs(t, closing.Wait(), actors.ErrStopped)
	requireCount(r, 1)
	require.False(t, engine.Active())

	engine.Close()
	require.NoError(t, engine.Stop(r.Context()), "stopping again does nothing")
	r.Start(actors.Config{})
	r.RequireExact()
}

func TestTheContextOfStartBoundsOnlyTheStart(t *testing.T) {
	r := newRig(t)
	ctx, cancel := context.WithCancel(r.Context())
	engine, err := actors.Start(ctx, actors.Config{Database: r.DB})
	require.NoError(t, err)
	defer engine.Close()
	cancel()
	r.Insert("events", `{"_part": "a"}`)
	require.NoError(t, engine.CatchUp(r.Context(), counted))
	requireCount(r, 2)

	_, err = actors.Start(ctx, actors.Config{Database: r.DB})
	require.ErrorIs(t, err, context.Canceled)
}

func TestEnginesShareAHostsSystemAndLeaveNothingInIt(t *testing.T) {
	system := actor.NewActorSystem()
	defer system.Shutdown()
	processes := func() (count int) {
		for _, shard := range system.ProcessRegistry.LocalPIDs.LocalPIDs {
			count += shard.Count()
		}
		return count
	}
	before := processes()
	rigs := []*rig.Rig{newRig(t), newRig(t)}
	for _, r := range rigs {
		r.Start(actors.Config{System: system})
	}
	require.Greater(t, processes(), before)
	for _, r := range rigs {
		r.Insert("events", `{"_part": "a"}`)
		r.RequireExact()
		require.NoError(t, r.Engine.Stop(r.Context()))
	}
	require.False(t, system.IsStopped())
	require.Eventually(t, func() bool { return processes() == before }, rig.Patience, 10*time.Millisecond)
}

func TestAClosedEngineLeavesNoGoroutineAndAWorkingClient(t *testing.T) {
	r := newRig(t)
	// The oracle's client has yet to connect.
	require.NoError(t, r.Oracle.Scratch.Client().Ping(r.Context(), nil))
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent(),
		// The driver keeps a connection whose read was cancelled until its reply comes.
		goleak.IgnoreAnyFunction("go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology.bgRead"))
	r.Start(actors.Config{})
	r.RequireExact()
	require.NoError(t, r.Engine.Stop(r.Context()))
	requireCount(r, 1)
}

func TestAfterWaitAReadShowsTheCallersWrite(t *testing.T) {
	r := newRig(t)
	views := []view.ID{counted}
	for name, fields := range map[string]string{
		"follower": `"_part": "a", "collections": ["counted"], "pipeline": []`,
		"mixed":    `"_part": "a", "collections": ["counted", "other"], "pipeline": [{"$unionWith": "other"}]`,
		"outside":  `"partitioning": "none", "collections": ["mixed"], "pipeline": []`,
	} {
		r.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, "targetCollection": %[1]q, %s}`, name, fields))
		views = append(views, view.Named(name))
	}
	r.Start(actors.Config{})
	ctx := r.Context()
	for i := range 10 * len(views) {
		id := views[i%len(views)]
		require.NoError(t, r.Engine.Wait(ctx, id, insert(r, "events")))
		n, err := count(ctx, r.DB, id)
		require.NoError(t, err)
		require.EqualValues(t, i+2, n, id)
	}
	require.NoError(t, r.Engine.Wait(ctx, counted, insert(r, "unread")), "a write that gives the engine no event")
}

func TestExplainWritesNothingAndTellsWhyAViewCannotRun(t *testing.T) {
	r := rig.New(t)
	explain := func(fields string) (view.Mode, error) {
		document := mongotest.Doc(t, `{"collections": ["events"], "targetCollection": "out", `+fields+`}`)
		explanation, err := actors.Explain(r.Context(), actors.Config{Database: r.DB}, document)
		return explanation.Mode, err
	}
	mode, err := explain(`"_part": "a", "pipeline": [{"$sample": {"size": 1}}]`)
	require.NoError(t, err)
	require.Equal(t, view.ModeFull, mode)
	_, err = explain(`"pipeline": []`)
	require.ErrorContains(t, err, "no partition")
	_, err = explain(`"_part": "a", "pipeline": [{"$out": "x"}]`)
	require.ErrorContains(t, err, "$out")

	names, err := r.DB.ListCollectionNames(r.Context(), raw.D())
	require.NoError(t, err)
	require.Empty(t, names)
}
