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

// startChain keeps three views, each over the one before, which all have the field n.
func startChain(t *testing.T, config actors.Config) *rig.Rig {
	r := rig.New(t)
	r.Insert("s", `{"_id": 1, "_part": "p", "k": 1, "n": 1}`, `{"_id": 2, "_part": "p", "k": 2, "n": 2}`)
	source := "s"
	for i, pipeline := range []string{
		`[{"$group": {"_id": "$k", "n": {"$sum": "$n"}}}]`,
		`[{"$project": {"_id": "$_id.id", "n": 1}}]`,
		`[{"$group": {"_id": null, "n": {"$max": "$n"}}}]`,
	} {
		name := fmt.Sprint("link", i)
		r.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, "_part": "p", "collections": [%q], "targetCollection": %[1]q, "pipeline": %[3]s}`, name, source, pipeline))
		source = name
	}
	r.Start(config)
	r.RequireExact()
	r.TakeRuns()
	return r
}

func refuseLargeRows(r *rig.Rig, target string) {
	r.Command(fmt.Sprintf(`{"collMod": %q, "validator": {"n": {"$lt": 100}}}`, target))
	r.Settle()
	r.TakeRuns()
}

func TestFollowersCommitNothingOfAnUpstreamCommitThatFails(t *testing.T) {
	r := startChain(t, actors.Config{})
	refuseLargeRows(r, "link0")
	before := r.Status("link2")
	r.Update("s", `{"_id": 1}`, `{"$set": {"n": 100}}`)
	r.Settle()

	begun := false
	for _, run := range r.TakeRuns() {
		begun = begun || run.View == view.Named("link1") && run.Mode == view.ModeIncremental
		require.Zero(t, run.Rows, run.View)
	}
	require.True(t, begun, "the follower did not wait for the commit")
	require.Equal(t, before.AsOf, r.Status("link2").AsOf)
	require.Equal(t, view.StateErrored, r.Status("link2").State)

	r.Update("s", `{"_id": 1}`, `{"$set": {"n": 99}}`)
	r.RequireExact()
}

func TestAFollowersFailedCommitLeavesItsUpstreamAlone(t *testing.T) {
	r := startChain(t, actors.Config{})
	refuseLargeRows(r, "link2")
	r.Update("s", `{"_id": 1}`, `{"$set": {"n": 100}}`)
	r.Settle()
	for _, run := range r.TakeRuns() {
		if run.View != view.Named("link2") {
			require.Equal(t, writer.Done, run.Outcome, run.View)
			require.Equal(t, view.ModeIncremental, run.Mode, run.View)
		}
	}
	require.NoError(t, r.Oracle.Check(r.Context(), view.Named("link1")))
	require.Equal(t, view.StateErrored, r.Status("link2").State)
}

func TestAFollowerReadsAnEvictedGroupAtThePromisedCommit(t *testing.T) {
	r := startChain(t, actors.Config{StateBudget: 1})
	for _, n := range []int{7, 1, 5} {
		r.Update("s", `{"_id": 1}`, fmt.Sprintf(`{"$set": {"n": %d}}`, n))
		r.RequireExact()
	}
	for _, run := range r.TakeRuns() {
		require.Equal(t, writer.Done, run.Outcome, run.View)
		require.Equal(t, view.ModeIncremental, run.Mode, run.View)
	}
}
