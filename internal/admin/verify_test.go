package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

func TestRefreshMendsWhatVerifyFinds(t *testing.T) {
	f := newFixture(t)
	engine := f.start()
	f.apply(totals + grand)
	f.wait("totals", "grand")
	refresh := func(name string) {
		before := f.view(name)
		require.NoError(t, f.Refresh(t.Context(), []*View{before}))
		f.wait(name)
		after := f.view(name)
		require.Greater(t, after.Status.Seq, before.Status.Seq)
		require.Equal(t, []any{view.StateOK, before.Status.Mode, before.Status.Generation}, []any{after.Status.State, after.Status.Mode, after.Status.Generation})
		require.Equal(t, raw.Value(after.Status), after.Document.Lookup("_materializerStatus"), "nothing of the request stays")
	}
	for _, name := range []string{"grand", "totals"} {
		refresh(name) // With nothing to mend.
		require.NoError(t, engine.CatchUp(t.Context(), view.Named("grand")))
		f.set(name, raw.D(), "n", 99)
		verdict := f.verdicts(name)[0]
		require.Equal(t, Differs, verdict.Outcome)
		require.EqualValues(t, 99, verdict.Samples[0].Stored.Lookup("n").AsInt64())
		refresh(name)
		f.requireSame(name)
	}

	engine.Close()
	f.set("grand", raw.D(), "n", 99)
	require.NoError(t, f.Refresh(t.Context(), []*View{f.view("grand")}))
	f.start()
	f.wait("grand")
	f.requireSame()
}

func TestRefreshAdoptsNothing(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.apply(strings.Replace(totals, "pipeline", "adoptTarget: true, pipeline", 1))
	f.wait("totals")
	f.insert("totals", `{_id: "mine", _part: "a"}`)
	require.NoError(t, f.Refresh(t.Context(), []*View{f.view("totals")}))
	f.wait("totals")
	require.Equal(t, view.StateErrored, f.view("totals").Status.State)
	require.NoError(t, f.db.Collection("totals").FindOne(t.Context(), raw.D("_id", "mine")).Err())
}

func TestVerifyRaisesNoAlarmWhileSourcesChange(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.apply(totals + grand + `
		{_id: "third", _part: "a", collections: ["grand"], targetCollection: "third", pipeline: [{$project: {_id: 0, n: 1}}]},
		{_id: "mixed", _part: "a", collections: ["orders", "totals"], targetCollection: "mixed",
			pipeline: [{$lookup: {from: "totals", localField: "item", foreignField: "_id.id", as: "total"}}]}`)
	f.wait("totals", "grand", "third", "mixed")
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		for {
			_, err := f.db.Collection("orders").UpdateByID(t.Context(), 1, raw.D("$inc", raw.D("n", 1)))
			select {
			case <-stop:
			default:
				if err == nil {
					continue
				}
			}
			stopped <- err
			return
		}
	}()
	defer func() {
		close(stop)
		require.NoError(t, <-stopped)
	}()
	for times := map[bson.Timestamp]bool{}; len(times) < 8; times[f.view("third").Status.AsOf] = true {
		f.requireSame()
	}
}

func TestVerifyLeavesOutHeldFields(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.apply(`{_id: "v", _part: "a", collections: ["orders"], targetCollection: "v", pipeline: [{$set: {load: {cpu: 1, cores: 2}}}],
		coalesce: {"load.cpu": {minDelta: 5}}, volatile: {fields: ["n"]}}`)
	f.wait("v")
	f.set("v", raw.D(), "load.cpu", 3, "n", 0)
	f.requireSame()
	f.set("v", raw.D(), "load.cores", 3)
	require.Equal(t, 2, f.verdicts()[0].Changed)
}

func TestVerifyAtAFreshTime(t *testing.T) {
	f := newFixture(t)
	engine := f.start()
	f.apply(totals)
	f.wait("totals")
	// The checker's first read of the source finds that the history is gone.
	const name = "forgetful"
	checker := New(mongotest.Connect(t, mongotest.URI(t), options.Client().SetAppName(name)).Database(f.db.Name()), view.Layout{}, nil)
	verify := func() Verdict {
		s, views := f.survey()
		_, err := f.runAsAdmin(t.Context(), raw.D("configureFailPoint", "failCommand", "mode", raw.D("times", 1),
			"data", raw.D("failCommands", bson.A{"aggregate"}, "appName", name, "namespace", f.db.Name()+".orders", "errorCode", 239)))
		require.NoError(t, err)
		verdicts, err := checker.Verify(t.Context(), s, views, 1, func(int, int) {})
		require.NoError(t, err)
		require.True(t, verdicts[0].Fresh)
		return verdicts[0]
	}
	require.Equal(t, Same, verify().Outcome)

	f.set("totals", raw.D("_id.id", "tea"), "n", 99)
	verdict := verify()
	require.Equal(t, []any{Differs, 1, ""}, []any{verdict.Outcome, verdict.Changed, verdict.Note})

	engine.Close()
	require.Contains(t, verify().Note, "may only be stale")
}
