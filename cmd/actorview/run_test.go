package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/view"
)

// defineOrderCount stores a view that counts the orders of the partition "a", and one such order.
func defineOrderCount(t *testing.T, db *mongo.Database, viewsCollection string) view.Reader {
	_, err := db.Collection(viewsCollection).InsertOne(t.Context(), mongotest.Doc(t, `{
		"_id": "count", "_part": "a", "collections": ["orders"], "targetCollection": "counts",
		"pipeline": [{"$group": {"_id": null, "n": {"$sum": 1}}}]}`))
	require.NoError(t, err)
	addOrder(t, db)
	return view.Reader{Database: db, Layout: view.Layout{ViewsCollection: viewsCollection}}
}

func addOrder(t *testing.T, db *mongo.Database) {
	_, err := db.Collection("orders").InsertOne(t.Context(), mongotest.Doc(t, `{"_part": "a"}`))
	require.NoError(t, err)
}

func awaitOrderCount(t *testing.T, reader view.Reader, want int64) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		rows, err := reader.Read(t.Context(), view.Named("count"), view.Query{})
		require.NoError(c, err)
		defer rows.Close(t.Context())
		require.True(c, rows.Next(t.Context()), "no row; status %+v", rows.Status)
		require.Equal(c, want, rows.Result().Lookup("n").AsInt64())
	}, patience, 10*time.Millisecond)
}

// messages returns the messages of a log, and requires each line to be JSON.
func messages(t *testing.T, log string) []string {
	t.Helper()
	var all []string
	for line := range strings.Lines(log) {
		var entry struct{ Message string }
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		all = append(all, entry.Message)
	}
	return all
}

func TestRunKeepsViewsUntilASignal(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			db := mongotest.Database(t)
			reader := defineOrderCount(t, db, "_aggregations")

			engine := start(t, nil, "run", "--uri", mongotest.URI(t), "--db", db.Name())
			awaitOrderCount(t, reader, 1)
			addOrder(t, db)
			awaitOrderCount(t, reader, 2)

			engine.awaitOutput("started")
			engine.signal(signal)
			require.Contains(t, messages(t, engine.wait(0)), "stopped")
		})
	}
}

func TestRunTakesOptionsFromTheEnvironment(t *testing.T) {
	db := mongotest.Database(t)
	reader := defineOrderCount(t, db, "views")

	engine := start(t, []string{
		"ACTORVIEW_URI=" + strings.Replace(mongotest.URI(t), "/?", "/"+db.Name()+"?", 1),
		"ACTORVIEW_VIEWS_COLLECTION=views",
		"ACTORVIEW_LOG_LEVEL=error",
		"ACTORVIEW_PARTITION_FIELD=overridden",
	}, "run", "--partition-field", "_part")
	awaitOrderCount(t, reader, 1)

	engine.signal(syscall.SIGTERM)
	require.Empty(t, engine.wait(0))
}

// A heldCommit is a running engine whose commit of a second order the server holds back.
type heldCommit struct {
	engine  *process
	reader  view.Reader
	release func()
}

func holdCommit(t *testing.T, flags ...string) heldCommit {
	server := mongotest.Dedicated(t, mongod.Options{})
	client := mongotest.Connect(t, server.URI())
	db := client.Database("shop")
	reader := defineOrderCount(t, db, "_aggregations")
	engine := start(t, nil, append([]string{"run", "--uri", server.URI(), "--db", db.Name()}, flags...)...)
	awaitOrderCount(t, reader, 1)
	engine.awaitOutput("started")

	admin := func(command string) bson.Raw {
		reply, err := client.Database("admin").RunCommand(t.Context(), mongotest.Doc(t, command)).Raw()
		require.NoError(t, err)
		return reply
	}
	entered := admin(`{"configureFailPoint": "hangBeforeCommitingTxn", "mode": "alwaysOn"}`).Lookup("count").AsInt64()
	addOrder(t, db)
	admin(fmt.Sprintf(`{"waitForFailPoint": "hangBeforeCommitingTxn", "timesEntered": %d, "maxTimeMS": %d}`, entered+1, patience.Milliseconds()))
	return heldCommit{engine, reader, func() { admin(`{"configureFailPoint": "hangBeforeCommitingTxn", "mode": "off"}`) }}
}

func TestDrainWaitsForACommit(t *testing.T) {
	held := holdCommit(t)
	held.engine.signal(syscall.SIGTERM)
	held.engine.awaitOutput("draining")
	held.release()
	require.Contains(t, messages(t, held.engine.wait(0)), "stopped")
	awaitOrderCount(t, held.reader, 2)
}

func TestDrainEndsAtItsTimeout(t *testing.T) {
	held := holdCommit(t, "--drain-timeout", "100ms")
	held.engine.signal(syscall.SIGTERM)
	require.Contains(t, held.engine.wait(0), "stopped with changes pending")
}

func TestSecondSignalEndsTheDrain(t *testing.T) {
	held := holdCommit(t, "--drain-timeout", "1h")
	held.engine.signal(os.Interrupt)
	held.engine.awaitOutput("draining")
	held.engine.signal(os.Interrupt)
	require.NotContains(t, held.engine.wait(128+int(syscall.SIGINT)), "stopped")
}
