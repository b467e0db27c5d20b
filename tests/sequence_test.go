package tests

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestSeqIsNeverUsedTwice(t *testing.T) {
	const definition = `{"_id": "v", "_part": "a", "collections": ["s"], "targetCollection": "v", "pipeline": []}`
	r := rig.New(t)
	var last int64
	requireGrown := func(after string) {
		t.Helper()
		r.Insert("s", `{"_part": "a"}`)
		r.RequireExact()
		require.Greater(t, r.Status("v").Seq, last, after)
		last = r.Status("v").Seq
	}
	r.Insert(rig.Views, definition)
	r.Start(actors.Config{})
	requireGrown("the first run")
	requireGrown("a change")

	r.Delete(rig.Views, `{}`)
	r.Insert(rig.Views, definition)
	requireGrown("the view was made again")

	r.Engine.Close()
	r.Delete(rig.Views, `{}`)
	r.Insert(rig.Views, definition)
	r.Start(actors.Config{})
	requireGrown("it was made again while the engine was down")

	r.Engine.Close()
	require.NoError(t, r.DB.Collection(view.Layout{}.EngineCollection()).Drop(r.Context()))
	r.Start(actors.Config{})
	requireGrown("the engine's collection was lost")

	last = 5_000_000_000
	r.Update(rig.Views, `{}`, `{"$set": {"_materializerStatus.seq": {"$numberLong": "5000000000"}}}`)
	requireGrown("the status came from elsewhere")
}
