package admin

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

func TestOnlyAViewWithAChangeWaitingIsLate(t *testing.T) {
	f := newFixture(t)
	engine := f.start()
	f.apply(each(totals + grand))
	f.wait("totals", "grand")
	require.NoError(t, engine.Stop(t.Context()))
	f.searchFor = time.Minute
	// A minute later, as if the engine still beat and one slow view held its position back.
	conditions := func(running bool) map[string]Condition {
		s, views := f.survey()
		s.Now, s.Engine.Running = s.Now.Add(time.Minute), running
		found := map[string]Condition{}
		for _, template := range f.Health(t.Context(), s, views, DefaultMaxLag) {
			for _, h := range append(template.Members, template) {
				if h.Condition != OK {
					found[h.Label()] = h.Condition
				}
			}
		}
		return found
	}
	f.set("orders", raw.D(), "unread", true)
	require.Empty(t, conditions(true))
	f.insert("orders", `{_part: 7, item: "salt", n: 1}`)
	require.Equal(t, map[string]Condition{"totals": Late, "totals in 7": Late, "grand": Late, "grand in 7": Late}, conditions(true))
	f.set("orders", raw.D("_id", 1), "n", 5)
	require.Equal(t, Late, conditions(true)["totals in a"])
	require.Equal(t, Stopped, conditions(false)["totals in a"])
}

func TestAHeldValueIsNoLag(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.insert("hosts", `{_id: 1, _part: "a", cpu: 0}`)
	f.apply(each(totals) + `{_id: "load", _part: "a", collections: ["hosts"], targetCollection: "load", pipeline: [], volatile: {fields: ["cpu"], sequenceEveryMs: 3600000}}`)
	engine := f.start()
	f.wait("totals", "load")
	f.set("hosts", raw.D(), "cpu", 1)
	f.set("orders", raw.D("_id", 1), "n", 5) // For all that status can tell, this touches each partition.
	written, err := f.snapshotTime(t.Context())
	require.NoError(t, err)

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		s, views := f.survey()
		require.Greater(c, s.Now.Sub(time.Unix(int64(written.T), 0)), resolution+time.Second)
		for _, h := range f.Health(t.Context(), s, views, time.Second) {
			require.Equal(c, []any{OK, time.Duration(0)}, []any{h.Condition, h.Lag}, h.Label())
		}
		activity := engine.Activity()
		require.Equal(c, []any{1, time.Duration(0)}, []any{activity.Views, activity.Lag})
	}, time.Minute, 200*time.Millisecond)
	s, _ := f.survey()
	require.True(t, s.roster.Position().Before(written), "a restart must come upon the held value's event")
}

func TestAViewThatReadsAPausedOneSaysSo(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.apply(totals + grand)
	f.wait("totals", "grand")
	require.NoError(t, f.SetPaused(t.Context(), []*View{f.view("totals")}, true))
	f.wait("totals")
	s, views := f.survey("grand")
	h := f.Health(t.Context(), s, views, DefaultMaxLag)[0]
	require.Equal(t, []any{Paused, "it reads the paused view totals"}, []any{h.Condition, h.Detail})
	require.ErrorAs(t, f.Refresh(t.Context(), []*View{f.view("totals")}), &RefusedError{})
}

func TestAWaitEndsWithoutAnEngine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.apply(totals)
	_, _, err := f.Wait(t.Context(), []view.ID{view.Named("totals")}, func(int, int) {})
	require.ErrorIs(t, err, ErrNoEngine)
}

func TestPartitionsShareAPlan(t *testing.T) {
	var docs []bson.Raw
	for _, doc := range (fixture{t: t}).parse(totals + strings.NewReplacer(`"a"`, `"b"`, `_id: "totals"`, `_id: "other"`).Replace(totals)) {
		docs = append(docs, doc.Fields)
	}
	g := newGraph(docs, nil, planner.Options{Layout: view.Layout{}.WithDefaults()})
	require.NotNil(t, g.Views[0].Plan)
	require.Same(t, g.Views[0].Plan, g.Views[1].Plan)
}

func TestOnStoredRows(t *testing.T) {
	const query = `{%[1]q: 1, "%[1]s.k": 2, _idle: {_id: 3}, $or: [{%[1]q: 4}], $expr: {$eq: ["$%[1]s", {$literal: "$_id"}]}}`
	docs := (fixture{t: t}).parse("{q: " + fmt.Sprintf(query, "_id") + "}, {q: " + fmt.Sprintf(query, "_id.id") + "}")
	require.Equal(t, docs[1].Fields.Lookup("q").Document(), raw.Encode(OnStoredRows(docs[0].Fields.Lookup("q").Document())))
}

func TestATemplateOverViewsIsNotDoneBeforeItHasTheirPartitions(t *testing.T) {
	f := newFixture(t)
	engine := f.start()
	f.apply(each(totals + grand))
	f.wait("totals", "grand")
	engine.Close()
	template := f.view("grand")
	require.Len(t, template.Instances, 2)
	require.True(t, template.showsDone())

	_, err := f.db.Collection("_aggregations").DeleteOne(t.Context(), byID(template.Instances[0].ID))
	require.NoError(t, err)
	require.False(t, f.view("grand").showsDone())
	require.Equal(t, 4, marksNeeded([]*View{template}))
}
