package tests

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// sharedShapes are templates whose instances share their builds and their reads.
var sharedShapes = []string{
	`[{"$group": {"_id": "$k", "sum": {"$sum": "$n"}}}]`,
	`[{"$sort": {"n": -1, "_id": 1}}, {"$group": {"_id": "$k", "ids": {"$firstN": {"n": 3, "input": "$_id"}}}}]`,
	`[{"$project": {"_id": 0, "_part": "forged", "share": {"$divide": [100, "$n"]}}}]`,
	`[]`,
}

func TestViewsThatShareReadsStayApart(t *testing.T) {
	r := rig.New(t)
	var docs []string
	for id := range 2200 {
		partition := fmt.Sprint("small", id%4)
		if id >= 40 {
			partition = "large"
		}
		docs = append(docs, fmt.Sprintf(`{"_id": %d, "_part": %q, "k": %d, "n": %d}`, id, partition, id%3, id+1))
	}
	r.Insert("s", docs...)
	for i, pipeline := range sharedShapes {
		r.Insert(rig.Views, fmt.Sprintf(`{"_id": "t%d", "partitioning": "each", "collections": ["s"], "targetCollection": "t%[1]d", "pipeline": %s}`, i, pipeline))
	}
	r.Start(actors.Config{})
	requireAll := func() (errored []string) {
		for i := range sharedShapes {
			require.Len(t, requireInstances(t, r, fmt.Sprint("t", i)), 5)
		}
		for _, run := range r.TakeRuns() {
			if run.Outcome == writer.Deferred {
				require.Equal(t, "large", run.Partition.String())
			} else if run.Outcome != writer.Done {
				errored = append(errored, run.Partition.String())
			}
		}
		return errored
	}
	require.Empty(t, requireAll())

	r.Update("s", `{"_id": {"$lt": 45}}`, `{"$inc": {"n": 7, "k": 1}}`)
	r.Update("s", `{"_id": {"$in": [1, 2, 41]}}`, `{"$set": {"_part": "small0"}}`)
	require.Empty(t, requireAll())

	// One insert is one cluster time, so the failing document shares its read with the others.
	r.Insert("s", `{"_part": "small0", "k": 1, "n": 1}`, `{"_part": "small1", "k": 1, "n": 0}`, `{"_part": "small2", "k": 1, "n": 2}`)
	errored := requireAll()
	require.NotEmpty(t, errored)
	require.Subset(t, []string{"small1"}, errored)
	partition, err := view.NewPartition("small0")
	require.NoError(t, err)
	require.NoError(t, r.Engine.CatchUp(r.Context(), view.InstanceID(view.Named("t2"), partition)))
}
