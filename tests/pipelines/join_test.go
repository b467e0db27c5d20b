package pipelines

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// Each foreign key comes alone, so that no other can reach a document for it.
func TestOddJoinKeys(t *testing.T) {
	const ids = `{"$project": {"j": {"$sortArray": {"input": "$j._id", "sortBy": 1}}}}`
	var pipelines []string
	for _, path := range []string{"k", "k.x"} {
		pipelines = append(pipelines,
			fmt.Sprintf(`[{"$lookup": {"from": "b", "localField": %q, "foreignField": "k", "pipeline": [], "as": "j"}}, %s]`, path, ids),
			fmt.Sprintf(`[{"$lookup": {"from": "b", "localField": "k", "foreignField": %q, "pipeline": [], "as": "j"}}, %s]`, path, ids),
			fmt.Sprintf(`[{"$lookup": {"from": "b", "let": {"v": "$%s"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$k", "$$v"]}}}], "as": "j"}}, %s]`, path, ids),
			fmt.Sprintf(`[{"$lookup": {"from": "b", "let": {"v": "$k"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$%s", "$$v"]}}}], "as": "j"}}, %s]`, path, ids))
	}
	b := newBench(t, pipelines...)
	values := []string{
		`1`, `[1]`, `[[1]]`, `[[[1]]]`, `[1, 2]`, `[[1, 2], 3]`, `null`, `[]`, `[[]]`, `[null]`, `"ab"`, `{"$regularExpression": {"pattern": "a", "options": ""}}`,
		`{"x": 1}`, `{"x": [[1]]}`, `[{"x": 1}]`, `[{"x": [1]}]`, `[[{"x": 1}]]`, `[{"x": [[1]]}]`, `[{}]`, `[[{}]]`, `[{"x": []}]`,
	}
	b.put("a", `{"_id": -1}`)
	for i, v := range values {
		b.put("a", fmt.Sprintf(`{"_id": %d, "k": %s}`, i, v))
	}
	b.put("b", `{"_id": 1}`)
	b.build(actors.Config{})
	b.Delete("b", `{}`)
	b.follows()
	for _, v := range values {
		b.put("b", `{"_id": 1, "k": `+v+`}`)
		b.follows()
		b.Delete("b", `{}`)
		b.Settle()
	}
}

func TestComputedJoinKeys(t *testing.T) {
	const byName = `"let": {"name": {"$toLower": "$name"}}, "pipeline": [{"$match": {"$expr": {"$eq": ["$code", "$$name"]}}}]`
	b := newBench(t,
		`[{"$lookup": {"from": "c", `+byName+`, "as": "j"}}]`,
		`[{"$lookup": {"from": "c", "let": {"n": "$name"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$code", {"$toLower": "$$n"}]}}}], "as": "j"}}]`,
		`[{"$lookup": {"from": "c", "let": {"n": "$name"}, "pipeline": [{"$match": {"$expr": {"$eq": [{"$toUpper": "$code"}, "$$n"]}}}], "as": "j"}}]`,
		`[{"$lookup": {"from": "c", "let": {"n": "$name"}, "as": "j", "pipeline": [
			{"$set": {"code": {"$toUpper": "$code"}}}, {"$match": {"$expr": {"$eq": ["$$n", "$code"]}}}]}}]`,
		`[{"$set": {"code": {"$toLower": "$name"}}}, {"$lookup": {"from": "c", "localField": "code", "foreignField": "code", "as": "j"}}]`,
		`[{"$group": {"_id": "$k", "name": {"$max": "$name"}}}, {"$lookup": {"from": "c", `+byName+`, "as": "j"}}]`,
		`[{"$lookup": {"from": "b", "let": {"k": "$k"}, "as": "outer", "pipeline": [
			{"$match": {"$expr": {"$eq": ["$_id", "$$k"]}}}, {"$limit": 5}, {"$lookup": {"from": "c", `+byName+`, "as": "j"}}]}}]`,
	)
	b.put("a", `{"_id": 1, "k": 1, "name": "X"}`, `{"_id": 2, "k": 2, "name": "Y"}`, `{"_id": 3}`)
	b.put("b", `{"_id": 1, "name": "Y"}`, `{"_id": 2, "name": "X"}`)
	b.put("c", `{"_id": 1, "code": "x"}`)
	b.build(actors.Config{})
	for _, code := range []string{`"y"`, `""`, `null`} {
		b.Update("c", `{}`, `{"$set": {"code": `+code+`}}`)
		b.follows()
	}
}

func TestJoinKeyBesideAWrittenField(t *testing.T) {
	// The first join makes a document of the array o, so the second one's key is missing.
	b := newBench(t, `[{"$lookup": {"from": "c", "localField": "_id", "foreignField": "_id", "as": "o.j"}},
		{"$lookup": {"from": "b", "localField": "o.k", "foreignField": "k", "as": "j"}}]`)
	b.put("a", `{"_id": 1, "o": [{"k": 1}]}`)
	b.build(actors.Config{})
	b.put("b", `{"_id": 1}`)
	b.follows()
}

func TestGraphLookup(t *testing.T) {
	b := newBench(t, `[{"$graphLookup": {"from": "b", "startWith": "$k", "connectFromField": "next", "connectToField": "_id", "depthField": "depth", "as": "path"}},
		{"$unwind": "$path"}, {"$group": {"_id": "$path._id", "depths": {"$sum": "$path.depth"}, "first": {"$first": "$_id"}}}]`)
	b.put("a", `{"_id": 1, "k": 1}`)
	b.put("b", `{"_id": 1, "next": 2}`, `{"_id": 2, "next": [1, 3]}`, `{"_id": 3}`, `{"_id": 4}`)
	b.build(actors.Config{})
	b.put("a", `{"_id": 2, "k": 2}`)
	b.follows()
	b.Update("b", `{"_id": 3}`, `{"$set": {"next": 4}}`)
	b.RequireExact()
	b.TakeRuns()
	b.Delete("a", `{"_id": 1}`)
	b.follows()
}

func TestPlanIsDemotedAndRecovers(t *testing.T) {
	// No query on the stored path finds a key in an array of arrays.
	b := newBench(t, `[{"$unwind": "$items"}, {"$lookup": {"from": "b", "localField": "items.k", "foreignField": "_id", "as": "j"}}]`)
	b.put("a", `{"_id": 1, "items": [{"k": 1}]}`)
	b.put("b", `{"_id": 1, "n": 1}`, `{"_id": 2, "n": 1}`)
	clock := &skippingClock{Clock: clockwork.NewRealClock()}
	b.build(actors.Config{Clock: clock})

	b.put("a", `{"_id": 2, "items": [[{"k": 2}]]}`)
	b.RequireExact()
	b.Update("b", `{"_id": 2}`, `{"$inc": {"n": 1}}`)
	b.RequireExact()
	require.Equal(t, view.ModeFull, b.Status("v0").Mode)

	b.Delete("a", `{"_id": 2}`)
	b.RequireExact()
	clock.skipped.Store(int64(time.Hour))
	b.Update("b", `{"_id": 1}`, `{"$inc": {"n": 1}}`)
	b.RequireExact()
	require.Equal(t, view.ModeIncremental, b.Status("v0").Mode)
	b.TakeRuns()
	b.Update("b", `{"_id": 1}`, `{"$inc": {"n": 1}}`)
	b.follows()
}

// skippingClock runs by itself, and can be set ahead.
type skippingClock struct {
	clockwork.Clock
	skipped atomic.Int64
}

func (c *skippingClock) Now() time.Time                  { return c.Clock.Now().Add(time.Duration(c.skipped.Load())) }
func (c *skippingClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }
func (c *skippingClock) Until(t time.Time) time.Duration { return t.Sub(c.Now()) }

func TestAnotherPartitionsDocumentsCannotPushAJoinOutOfItsPlan(t *testing.T) {
	server := mongotest.Dedicated(t, mongod.Options{Parameters: map[string]string{"internalLookupStageIntermediateDocumentMaxSizeBytes": "17000000"}})
	b := bench{rig.On(t, mongotest.Connect(t, server.URI()).Database("shop"))}
	b.Insert("b", numbered(2, `{"_id": #, "_part": "other", "text": "`+strings.Repeat("x", 9<<20)+`"}`)...)
	b.put("b", `{"_id": 2, "n": 1}`)
	b.put("a", `{"_id": 1, "k": [2]}`)
	b.define(`[{"$lookup": {"from": "b", "localField": "k", "foreignField": "_id", "as": "j"}}]`)
	b.build(actors.Config{})
	b.Update("a", `{}`, `{"$set": {"k": [0, 1, 2]}}`)
	b.RequireExact()
	require.Equal(t, writer.FellBack, b.TakeRuns()[0].Outcome, "the quick form of the join has met the limit")
	require.Equal(t, view.ModeIncremental, b.Status("v0").Mode)
	b.Update("b", `{"_id": 2}`, `{"$inc": {"n": 1}}`)
	b.follows()
}
