package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

const (
	totals = `{_id: "totals", _part: "a", collections: ["orders"], targetCollection: "totals", pipeline: [{$group: {_id: "$item", n: {$sum: "$n"}}}]},`
	grand  = `{_id: "grand", _part: "a", collections: ["totals"], targetCollection: "grand", pipeline: [{$group: {_id: null, n: {$sum: "$n"}}}]},`
)

func each(views string) string {
	return strings.ReplaceAll(views, `_part: "a"`, `partitioning: "each"`)
}

type fixture struct {
	*Admin
	t *testing.T
}

func newFixture(t *testing.T) fixture { return fixtureOn(t, mongotest.Database(t)) }

func fixtureOn(t *testing.T, db *mongo.Database) fixture {
	f := fixture{New(db, view.Layout{}, nil), t}
	f.insert("orders", `{_id: 1, _part: "a", item: "tea", n: 1}, {_id: 2, _part: "a", item: "rice", n: 2}, {_id: 3, _part: 7, item: "tea", n: 4}`)
	return f
}

func (f fixture) start() *actors.Engine {
	engine, err := actors.Start(f.t.Context(), actors.Config{Database: f.db})
	require.NoError(f.t, err)
	f.t.Cleanup(engine.Close)
	return engine
}

func (f fixture) parse(text string) []viewfile.Document {
	docs, err := viewfile.Read("v.js", strings.NewReader(text))
	require.NoError(f.t, err)
	return docs
}

func (f fixture) insert(collection, text string) {
	for _, doc := range f.parse(text) {
		_, err := f.db.Collection(collection).InsertOne(f.t.Context(), doc.Fields)
		require.NoError(f.t, err)
	}
}

func (f fixture) set(collection string, filter bson.D, pairs ...any) {
	result, err := f.db.Collection(collection).UpdateMany(f.t.Context(), filter, raw.D("$set", raw.D(pairs...)))
	require.NoError(f.t, err)
	require.Positive(f.t, result.ModifiedCount)
}

func (f fixture) survey(names ...string) (*Survey, []*View) {
	s, err := f.Survey(f.t.Context())
	require.NoError(f.t, err)
	views, err := s.Select(names, "")
	require.NoError(f.t, err)
	return s, views
}

func (f fixture) view(name string) *View {
	_, views := f.survey(name)
	return views[0]
}

func (f fixture) propose(text string) (Proposal, error) {
	s, _ := f.survey()
	return f.Propose(f.t.Context(), s, f.parse(text))
}

func (f fixture) apply(text string) Proposal {
	p, err := f.propose(text)
	require.NoError(f.t, err)
	require.NoError(f.t, f.Apply(f.t.Context(), p))
	return p
}

func (f fixture) wait(names ...string) {
	var ids []view.ID
	for _, name := range names {
		ids = append(ids, view.Named(name))
	}
	_, _, err := f.Wait(f.t.Context(), ids, func(int, int) {})
	require.NoError(f.t, err)
}

func (f fixture) verdicts(names ...string) []Verdict {
	s, views := f.survey(names...)
	verdicts, err := f.Verify(f.t.Context(), s, views, 10, func(int, int) {})
	require.NoError(f.t, err)
	require.NotEmpty(f.t, verdicts)
	return verdicts
}

func (f fixture) requireSame(names ...string) {
	f.t.Helper()
	for _, v := range f.verdicts(names...) {
		require.Equal(f.t, Same, v.Outcome, "%s: %s %v", v.Label(), v.Note, v.Samples)
	}
}
