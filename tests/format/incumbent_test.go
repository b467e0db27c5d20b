package format

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestAViewRetargetedWhileDownDoesNotTakeAnothersTarget(t *testing.T) {
	r := rig.New(t)
	r.Insert("s", `{"_part": "a", "n": 1}`)
	r.Insert(rig.Views,
		`{"_id": "mover", "_part": "a", "collections": ["s"], "targetCollection": "old", "pipeline": [{"$count": "n"}]}`,
		`{"_id": "incumbent", "_part": "a", "collections": ["s"], "targetCollection": "taken", "pipeline": []}`)
	r.Start(actors.Config{})
	r.RequireExact()
	r.Engine.Close()
	r.Update(rig.Views, `{"_id": "mover"}`, `{"$set": {"targetCollection": "taken"}}`)
	r.Start(actors.Config{})
	r.Settle()
	require.Contains(t, r.Status("mover").LastError, "incumbent")
	require.NoError(t, r.Oracle.Check(r.Context(), view.Named("incumbent")))
}
