// Package format tests the stored format from the outside: what a user writes
// into a view's document, and what then stands in its status and its target.
package format

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

// shortGrace has replaced rows removed while a test waits.
const shortGrace = 50 * time.Millisecond

// The rows that a view of define gives over the orders of newShop.
const (
	tea  = `{"_id": "tea", "total": 3}`
	rice = `{"_id": "rice", "total": 10}`
)

// shop is a rig with a few orders in the partitions "a" and "b".
type shop struct{ *rig.Rig }

func newShop(t *testing.T) shop {
	t.Parallel()
	s := shop{rig.New(t)}
	s.Insert("orders",
		`{"_id": 1, "_part": "a", "item": "tea", "price": 1}`,
		`{"_id": 2, "_part": "a", "item": "tea", "price": 2}`,
		`{"_id": 3, "_part": "a", "item": "rice", "price": 10}`,
		`{"_id": 4, "_part": "b", "item": "tea", "price": 100}`)
	return s
}

// document returns a view of the totals by item in partition "a", whose target
// has its name. fields, a document without its braces, override that; null removes a field.
func (s shop) document(name, fields string) bson.D {
	own := mongotest.Doc(s.T, "{"+fields+"}")
	usual := raw.D("_id", name, "_part", "a", "collections", bson.A{"orders"}, "targetCollection", name,
		"pipeline", mongotest.Pipeline(s.T, `[{"$group": {"_id": "$item", "total": {"$sum": "$price"}}}]`))
	doc := slices.DeleteFunc(usual, func(e bson.E) bool { return !own.Lookup(e.Key).IsZero() })
	for name, v := range raw.Fields(own) {
		if v.Type != bson.TypeNull {
			doc = append(doc, bson.E{Key: name, Value: v})
		}
	}
	return doc
}

// define inserts the view of document, or replaces one of that name, status and all.
func (s shop) define(name, fields string) {
	s.T.Helper()
	_, err := s.DB.Collection(rig.Views).ReplaceOne(s.Context(), raw.D("_id", name), s.document(name, fields), options.Replace().SetUpsert(true))
	require.NoError(s.T, err)
}

// edit sets fields of a view's document.
func (s shop) edit(name, fields string) {
	s.T.Helper()
	s.Update(rig.Views, `{"_id": "`+name+`"}`, `{"$set": {`+fields+`}}`)
}

func (s shop) drop(name string) {
	s.T.Helper()
	s.Delete(rig.Views, `{"_id": "`+name+`"}`)
}

// raise adds one to the price of the first order.
func (s shop) raise() { s.Update("orders", `{"_id": 1}`, `{"$inc": {"price": 1}}`) }

func (s shop) start(config actors.Config) {
	s.T.Helper()
	s.Start(config)
	s.Settle()
}

func (s shop) find(collection, filter string) (docs []bson.Raw) {
	s.T.Helper()
	cursor, err := s.DB.Collection(collection).Find(s.Context(), mongotest.Doc(s.T, filter), options.Find().SetSort(raw.D("_id", 1)))
	require.NoError(s.T, err)
	require.NoError(s.T, cursor.All(s.Context(), &docs))
	return docs
}

func (s shop) read(reader view.Reader, name string) (results []bson.Raw, status view.Status) {
	s.T.Helper()
	ctx := s.Context()
	rows, err := reader.Read(ctx, view.Named(name), view.Query{})
	require.NoError(s.T, err)
	defer rows.Close(ctx)
	for rows.Next(ctx) {
		results = append(results, rows.Result())
	}
	require.NoError(s.T, rows.Err())
	return results, rows.Status
}

func (s shop) requireSame(want []string, got []bson.Raw) {
	s.T.Helper()
	var docs []bson.Raw
	for _, doc := range want {
		docs = append(docs, mongotest.Doc(s.T, doc))
	}
	require.NoError(s.T, oracle.Compare(docs, got))
}

// requireRows settles, and requires a view to be ok with these results.
func (s shop) requireRows(name string, want ...string) {
	s.T.Helper()
	s.Settle()
	got, status := s.read(view.Reader{Database: s.DB}, name)
	require.Equal(s.T, view.StateOK, status.State, "%s: %s", name, status.LastError)
	require.Empty(s.T, status.LastError)
	s.requireSame(want, got)
}

// requireErrored settles, and requires a view to be errored and still to have these results.
func (s shop) requireErrored(name, cause string, kept ...string) {
	s.T.Helper()
	s.Settle()
	got, status := s.read(view.Reader{Database: s.DB}, name)
	require.Equal(s.T, view.StateErrored, status.State, name)
	require.Contains(s.T, status.LastError, cause)
	s.requireSame(kept, got)
}

// await polls for what the engine does in its own time.
func (s shop) await(what string, holds func() bool) {
	s.T.Helper()
	for deadline, poll := time.Now().Add(rig.Patience), time.Tick(10*time.Millisecond); !holds(); <-poll {
		require.True(s.T, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

func (s shop) awaitCount(collection, filter string, count int) {
	s.T.Helper()
	s.await(collection+" has the right number of "+filter, func() bool { return len(s.find(collection, filter)) == count })
}

// outlastGrace returns once the engine has removed rows whose grace began after the call.
func (s shop) outlastGrace() {
	s.T.Helper()
	s.define("short-lived", `"pipeline": [{"$count": "orders"}]`)
	s.awaitCount("short-lived", `{}`, 1)
	s.drop("short-lived")
	s.awaitCount("short-lived", `{}`, 0)
}

func (s shop) serverTime() time.Time {
	hello, err := server.SayHello(s.Context(), s.DB)
	require.NoError(s.T, err)
	return hello.Now
}

// inGeneration is the filter for the rows of a generation.
func inGeneration(generation bson.ObjectID) string {
	return `{"_viewGen": {"$oid": "` + generation.Hex() + `"}}`
}

// spy records an engine's commands, but for those on its own collection.
type spy struct {
	mu       sync.Mutex
	commands []string
}

// spyOn gives config a client whose commands are recorded.
func (s shop) spyOn(config *actors.Config) *spy {
	sp := &spy{}
	monitor := &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
		if collection, _ := e.Command.Lookup(e.CommandName).StringValueOK(); collection != config.Layout.EngineCollection() {
			sp.mu.Lock()
			defer sp.mu.Unlock()
			sp.commands = append(sp.commands, e.CommandName+" "+collection)
		}
	}}
	config.Database = mongotest.Connect(s.T, mongotest.URI(s.T), options.Client().SetMonitor(monitor)).Database(s.DB.Name())
	return sp
}

// take returns the commands since its last call, as "verb collection", that begin with one of the verbs.
func (sp *spy) take(verbs ...string) (taken []string) {
	sp.mu.Lock()
	defer sp.mu.Unlock()
	for _, command := range sp.commands {
		if slices.ContainsFunc(verbs, func(verb string) bool { return strings.HasPrefix(command, verb) }) {
			taken = append(taken, command)
		}
	}
	sp.commands = nil
	return taken
}

var writeVerbs = []string{"insert", "update", "delete", "findAndModify", "bulkWrite", "commitTransaction"}
