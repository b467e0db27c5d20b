package embedding

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

// An open transaction would hold its views, and block a drop of their collections, for a minute.
func TestCloseDuringACommitLeavesNoTransactionOpen(t *testing.T) {
	r := newRig(t)
	var armed atomic.Bool
	reached := make(chan struct{})
	// It holds the commit, which is not yet sent, until the engine is closing.
	monitor := &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
		if e.CommandName == "commitTransaction" && armed.CompareAndSwap(true, false) {
			close(reached)
			for r.Engine.Active() {
				<-briefly(t).Done()
			}
		}
	}}
	client := mongotest.Connect(t, mongotest.URI(t), options.Client().SetMonitor(monitor))
	r.Start(actors.Config{Database: client.Database(r.DB.Name())})
	r.Settle()
	armed.Store(true)
	insert(r, "events")
	<-reached
	r.Engine.Close()

	var open []bson.Raw
	cursor, err := client.Database("admin").Aggregate(r.Context(), []bson.D{
		raw.D("$currentOp", raw.D("idleSessions", true)), raw.D("$match", raw.D("transaction", raw.D("$exists", true))),
	})
	require.NoError(t, err)
	require.NoError(t, cursor.All(r.Context(), &open))
	require.Zero(t, len(open), "open transactions")
}
