package history

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

func TestAViewIdleBeyondTheHistoryWindowStaysIncremental(t *testing.T) {
	short := mongotest.Dedicated(t, mongod.Options{Parameters: map[string]string{"minSnapshotHistoryWindowInSeconds": "2"}})
	r := rig.On(t, mongotest.Connect(t, short.URI()).Database("window"))
	r.Insert("entries", `{"_id": 1, "_part": "idle", "kind": "x", "amount": 1}`, `{"_id": 2, "_part": "busy", "kind": "x", "amount": 1}`)
	summed := shape{name: "sums", sources: `["entries"]`, stages: sums}
	follower := shape{name: "copy", sources: `["sums"]`, stages: `{"$project": {"_id": "$_id.id", "total": 1}}`}
	r.Insert(rig.Views, summed.document(`"idle"`), follower.document(`"idle"`), summed.document(`"busy"`))
	r.Start(actors.Config{})
	r.RequireExact()
	idle := r.Status("sums of idle")

	for end, pace := time.Now().Add(10*time.Second), time.Tick(50*time.Millisecond); time.Now().Before(end); <-pace {
		r.Update("entries", `{"_id": 2}`, `{"$inc": {"amount": 1}}`)
	}
	require.Equal(t, idle, r.Status("sums of idle"))
	_, err := r.Oracle.Stored(r.Context(), view.Named("sums of idle"), idle.AsOf)
	require.True(t, server.HasCode(err, server.SnapshotTooOld), "the view's asOf has left the history, but a read gives %v", err)

	r.Settle()
	r.TakeRuns()
	r.Update("entries", `{"_id": 1}`, `{"$inc": {"amount": 1}}`)
	r.RequireExact()
	runs := r.TakeRuns()
	require.Len(t, runs, 2)
	for _, run := range runs {
		require.Equal(t, view.ModeIncremental, run.Mode, "%s: %s", run.View, run.Reason)
		require.Equal(t, writer.Done, run.Outcome)
	}
}
