package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

const totalsTemplate = `{"_id": "totals", "partitioning": "each", "collections": ["sales"], "targetCollection": "totals",
	"pipeline": [{"$group": {"_id": "$item", "sum": {"$sum": "$n"}}}]}`

// requireInstances holds the views against the server, once templates have made
// theirs, and returns the partitions of one template's instances.
func requireInstances(t *testing.T, r *rig.Rig, template string) (partitions []string) {
	t.Helper()
	for before := -1; before != len(r.IDs()); {
		before = len(r.IDs())
		for _, id := range r.IDs() {
			_ = r.Engine.CatchUp(r.Context(), id) // It may be errored or gone; the oracle tells below.
		}
	}
	for _, id := range r.IDs() {
		if of, partition, ok := id.Template(); ok && of == view.Named(template) {
			require.NoError(t, r.Oracle.Check(r.Context(), id))
			partitions = append(partitions, partition.String())
		}
	}
	return partitions
}

func TestTemplateKeepsAViewForEachPartition(t *testing.T) {
	r := rig.New(t)
	r.Insert("sales",
		`{"_id": 1, "_part": "a", "item": "x", "n": 1}`, `{"_id": 2, "_part": "$b", "item": "x", "n": 2}`,
		`{"_id": 3, "_part": 7, "n": 3}`, `{"_id": 4, "_part": {"$numberLong": "7"}, "n": 4}`,
		`{"_id": 5, "n": 5}`, `{"_id": 6, "_part": ["a", "z"], "n": 6}`)
	r.Insert(rig.Views, totalsTemplate)
	r.Start(actors.Config{})
	require.ElementsMatch(t, []string{"a", "$b", "7"}, requireInstances(t, r, "totals"))
	require.Equal(t, view.StateOK, r.Status("totals").State)

	r.TakeRuns()
	r.Insert("sales", `{"_id": 7, "_part": "a", "item": "y", "n": 1}`)
	requireInstances(t, r, "totals")
	runs := r.TakeRuns()
	require.Len(t, runs, 1, "a known partition costs the template nothing")
	require.Equal(t, view.ModeIncremental, runs[0].Mode)

	r.Insert("sales", `{"_id": 8, "_part": "new", "n": 8}`)
	r.Update("sales", `{"_id": 5}`, `{"$set": {"_part": "moved"}}`)
	require.ElementsMatch(t, []string{"a", "$b", "7", "new", "moved"}, requireInstances(t, r, "totals"))

	r.Engine.Close()
	r.Insert("sales", `{"_id": 9, "_part": "while down", "n": 9}`)
	r.Start(actors.Config{})
	require.Contains(t, requireInstances(t, r, "totals"), "while down")
}

func TestEditsOfATemplateReachItsInstances(t *testing.T) {
	r := rig.New(t)
	for i := range 6 {
		r.Insert("sales", fmt.Sprintf(`{"_part": "p%d", "item": "x", "n": %d}`, i%3, i))
	}
	r.Insert(rig.Views, totalsTemplate)
	r.Start(actors.Config{GenerationGrace: time.Millisecond})
	requireInstances(t, r, "totals")
	partition, err := view.NewPartition("p1")
	require.NoError(t, err)
	instance := view.InstanceID(view.Named("totals"), partition)
	stored := func() (view.Status, []bson.Raw) {
		state, _ := r.Oracle.Stored(r.Context(), instance, bson.Timestamp{})
		return state.Status, state.Rows
	}

	r.Update(rig.Views, `{"_id": "totals"}`, `{"$set": {"pipeline": [{"$count": "sales"}]}}`)
	require.Len(t, requireInstances(t, r, "totals"), 3)
	_, rows := stored()
	require.Equal(t, []bson.Raw{raw.Doc("sales", 2)}, rows)

	r.Update(rig.Views, `{"_id": "totals"}`, `{"$set": {"pipeline": [{"$out": "elsewhere"}]}}`)
	require.ErrorIs(t, r.Engine.CatchUp(r.Context(), view.Named("totals")), actors.ErrErrored)
	require.ErrorIs(t, r.Engine.CatchUp(r.Context(), instance), actors.ErrErrored)
	status, rows := stored()
	require.Contains(t, status.LastError, "$out")
	require.Len(t, rows, 1, "the last good rows stay")

	r.Update(rig.Views, `{"_id": "totals"}`, `{"$set": {"pipeline": [{"$project": {"n": 1}}]}}`)
	requireInstances(t, r, "totals")
	for _, typo := range []string{`{"$set": {"partitioning": "eech"}}`, `{"$rename": {"partitioning": "partitionning"}}`, `{"$set": {"partitioning": "each"}}`} {
		r.Update(rig.Views, `{"_id": "totals"}`, typo)
		require.Len(t, requireInstances(t, r, "totals"), 3, typo)
	}
	r.Update(rig.Views, `{"_id.partition": "p1"}`, `{"$set": {"pipeline": [], "paused": true}}`)
	r.Delete(rig.Views, `{"_id.partition": "p2"}`)
	require.NoError(t, r.Engine.CatchUp(r.Context(), view.Named("totals")))
	require.Len(t, requireInstances(t, r, "totals"), 3, "instances are the engine's")
	_, rows = stored()
	require.Len(t, rows, 2)
	require.Zero(t, rows[0].Lookup("item"))

	r.Insert(rig.Views, `{"_id": {"template": "totals", "partition": "mine"}, "_part": "mine", "collections": ["sales"], "targetCollection": "totals", "pipeline": []}`)
	r.Delete(rig.Views, `{"_id": "totals"}`)
	require.Equal(t, []string{"mine"}, requireInstances(t, r, "totals"), "a user's view with an instance's _id stays")
	require.Eventually(t, func() bool {
		n, err := r.DB.Collection("totals").CountDocuments(r.Context(), bson.D{})
		return err == nil && n == 0
	}, rig.Patience, 20*time.Millisecond)
}

func TestTemplateOverATemplate(t *testing.T) {
	r := rig.New(t)
	r.Insert(rig.Views, totalsTemplate, `{"_id": "best", "partitioning": "each", "collections": ["totals"], "targetCollection": "best",
		"pipeline": [{"$sort": {"sum": -1}}, {"$limit": 1}, {"$project": {"_id": "$_id.id", "sum": 1}}]}`)
	r.Start(actors.Config{})
	r.Insert("sales", `{"_part": "a", "item": "x", "n": 1}`, `{"_part": "a", "item": "y", "n": 2}`, `{"_part": "b", "item": "z", "n": 3}`)
	requireInstances(t, r, "totals")
	require.ElementsMatch(t, []string{"a", "b"}, requireInstances(t, r, "best"))
	r.Update("sales", `{"item": "x"}`, `{"$inc": {"n": 5}}`)
	requireInstances(t, r, "best")
}

func TestTemplateOverATimeSeriesFindsNewPartitions(t *testing.T) {
	r := rig.New(t)
	r.Command(`{"create": "sales", "timeseries": {"timeField": "at", "metaField": "_part"}}`)
	r.Insert(rig.Views, `{"_id": "v", "partitioning": "each", "collections": ["sales"], "targetCollection": "v", "pipeline": [], "refreshEvery": 100}`)
	r.Start(actors.Config{})
	r.Settle()
	r.Insert("sales", `{"_part": "late", "at": {"$date": "2027-01-01T00:00:00Z"}}`)
	require.Eventually(t, func() bool { return len(r.IDs()) == 2 }, rig.Patience, 20*time.Millisecond)
}

func TestOnePartitionsTargetHidesNoOtherPartitionsDocuments(t *testing.T) {
	r := rig.New(t)
	r.Insert("sales", `{"_part": "a"}`, `{"_part": "b"}`)
	r.Insert("drafts", `{"_part": "z"}`)
	r.Insert(rig.Views,
		`{"_id": "all", "partitioning": "none", "collections": ["sales"], "targetCollection": "all", "pipeline": [{"$count": "n"}]}`,
		`{"_id": "z", "_part": "z", "collections": ["drafts"], "targetCollection": "sales", "pipeline": []}`)
	r.Start(actors.Config{})
	r.RequireExact()
	r.Insert("sales", `{"_part": "a"}`)
	r.RequireExact()
	state, err := r.Oracle.Stored(r.Context(), view.Named("all"), bson.Timestamp{})
	require.NoError(t, err)
	require.Equal(t, []bson.Raw{raw.Doc("n", 4)}, state.Rows)
}

func TestTemplateOverAUnionFindsEachBranchsPartitions(t *testing.T) {
	r := rig.New(t)
	r.Insert("shop", `{"_part": "a"}`)
	r.Insert("web", `{"_part": "b"}`)
	r.Command(`{"create": "sales", "viewOn": "shop", "pipeline": [{"$unionWith": "web"}]}`)
	r.Insert(rig.Views, totalsTemplate)
	r.Start(actors.Config{})
	require.ElementsMatch(t, []string{"a", "b"}, requireInstances(t, r, "totals"))
	r.Insert("web", `{"_part": "c"}`)
	require.ElementsMatch(t, []string{"a", "b", "c"}, requireInstances(t, r, "totals"))
}
