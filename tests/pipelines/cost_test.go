package pipelines

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

const joinB = `{"$lookup": {"from": "b", "localField": "k", "foreignField": "_id", "as": "j"}}, {"$unwind": "$j"}`

// shapes read k, n and tags of "a", and k and n of the others.
var shapes = []string{
	`[{"$match": {"n": {"$gte": 1900}}}, {"$project": {"n": 1}}]`,
	`[{"$group": {"_id": "$k", "sum": {"$sum": "$n"}, "most": {"$max": "$n"}}}]`,
	`[{"$sort": {"n": -1}}, {"$group": {"_id": "$k", "latest": {"$first": "$$ROOT"}}}, {"$project": {"n": "$latest.n"}}]`,
	`[{"$unwind": "$tags"}, {"$sortByCount": "$tags"}]`,
	`[{"$sort": {"n": -1}}, {"$skip": 5}, {"$limit": 5}, {"$project": {"n": 1}}]`,
	`[{"$group": {"_id": "$k", "n": {"$sum": "$n"}}}, {"$sort": {"n": -1, "_id": 1}}, {"$limit": 3}]`,
	`[{"$group": {"_id": "$k", "n": {"$sum": 1}}}, {"$group": {"_id": "$n", "keys": {"$count": {}}}}]`,
	`[{"$bucket": {"groupBy": "$n", "boundaries": [0, 100, 1000], "default": "more"}}]`,
	`[` + joinB + `, {"$group": {"_id": "$j.k", "n": {"$sum": "$n"}}}]`,
	`[` + joinB + `, {"$lookup": {"from": "c", "localField": "j.k", "foreignField": "_id", "as": "c"}}, {"$group": {"_id": "$c.n", "n": {"$sum": "$n"}}}]`,
	`[{"$lookup": {"from": "b", "let": {"k": "$k"}, "pipeline": [{"$match": {"$expr": {"$eq": ["$_id", "$$k"]}}}], "as": "j"}}, {"$group": {"_id": "$j.n", "n": {"$sum": "$n"}}}]`,
	`[{"$group": {"_id": "$k", "n": {"$sum": "$n"}}}, {"$lookup": {"from": "b", "localField": "_id", "foreignField": "_id", "as": "j"}}, {"$project": {"n": 1, "j.n": 1}}]`,
	`[{"$unionWith": "b"}, {"$group": {"_id": "$k", "n": {"$sum": "$n"}}}]`,
	`[{"$facet": {"count": [{"$count": "n"}], "top": [{"$sort": {"n": -1}}, {"$limit": 2}, {"$project": {"n": 1}}]}}]`,
	`[{"$setWindowFields": {"partitionBy": "$k", "sortBy": {"n": -1}, "output": {"rank": {"$rank": {}}}}}, {"$match": {"rank": 1}}, {"$project": {"n": 1}}]`,
	`[{"$group": {"_id": "$k", "n": {"$sum": "$n"}}}, {"$bucketAuto": {"groupBy": "$n", "buckets": 3}}]`,
}

// fillShop gives "a" 2,000 documents, 20 for each of "b".
func (b bench) fillShop() {
	var docs []string
	for i := range 2000 {
		docs = append(docs, fmt.Sprintf(`{"_id": %d, "k": %d, "n": %[1]d, "tags": ["all", %d]}`, i, i%100, i%7))
	}
	b.put("a", docs...)
	b.put("b", numbered(100, `{"_id": #, "k": #, "n": #}`)...)
	b.put("c", numbered(100, `{"_id": #, "n": #}`)...)
}

// openCountedShop has a server of its own, and returns the count of the documents that it has examined.
func openCountedShop(t *testing.T) (b bench, examined func() int64) {
	server := mongotest.Dedicated(t, mongod.Options{})
	b = bench{rig.On(t, mongotest.Connect(t, server.URI()).Database("shop"))}
	b.fillShop()
	return b, func() int64 {
		status, err := b.DB.RunCommand(b.Context(), raw.D("serverStatus", 1)).Raw()
		require.NoError(t, err)
		return status.Lookup("metrics", "queryExecutor", "scannedObjects").AsInt64()
	}
}

func TestAChangeExaminesFewDocuments(t *testing.T) {
	b, examined := openCountedShop(t)
	b.Command(`{"createIndexes": "a", "indexes": [{"key": {"_part": 1, "k": 1}, "name": "key"}]}`)
	b.Command(`{"createIndexes": "b", "indexes": [{"key": {"_part": 1, "k": 1}, "name": "key"}]}`)
	b.define(shapes...)
	b.build(actors.Config{})
	// All views together must examine fewer documents than one of them would in a full run.
	for name, change := range map[string]func(){
		"an insert":           func() { b.put("a", `{"_id": -1, "k": 1, "n": 5000, "tags": ["new"]}`) },
		"the maximum leaving": func() { b.Delete("a", `{"_id": 1999}`) },
		"a new key":           func() { b.Update("a", `{"_id": 1998}`, `{"$set": {"k": 3}}`) },
		"a joined document":   func() { b.Update("b", `{"_id": 5}`, `{"$set": {"k": 6, "n": -1}}`) },
		"two joins away":      func() { b.Update("c", `{"_id": 9}`, `{"$set": {"n": -1}}`) },
	} {
		before := examined()
		change()
		b.Settle()
		count := examined() - before
		t.Logf("%s: %d documents examined", name, count)
		assert.Less(t, count, int64(1000), name)
		b.requireIncremental()
	}
	b.RequireExact()
}

func TestOnlyTheFirstChangeThroughAComputedKeyScans(t *testing.T) {
	b, examined := openCountedShop(t)
	b.define(`[{"$lookup": {"from": "b", "let": {"k": {"$mod": ["$n", 100]}}, "pipeline": [{"$match": {"$expr": {"$eq": ["$_id", "$$k"]}}}], "as": "j"}},
		{"$project": {"j": "$j.n"}}]`)
	b.build(actors.Config{})
	b.Update("b", `{"_id": 5}`, `{"$inc": {"n": 1}}`)
	b.follows()

	// The documents that come to a key after the scan are found, as are those that had it then.
	b.Update("a", `{"_id": 6}`, `{"$set": {"n": 5}}`)
	b.Update("a", `{"_id": 7}`, `{"$unset": {"n": 1}}`)
	b.put("a", `{"_id": -1, "n": 105}`)
	b.Delete("a", `{"_id": 205}`)
	b.follows()
	for _, change := range []func(){
		func() { b.Update("b", `{"_id": 5}`, `{"$inc": {"n": 1}}`) },
		func() { b.put("b", `{"_id": null, "n": 1}`) },
	} {
		before := examined()
		change()
		b.Settle()
		require.Less(t, examined()-before, int64(200))
		b.follows()
	}
}

func TestAnUpdateOfAnUnreadFieldCostsNoQuery(t *testing.T) {
	var queries atomic.Int64
	monitor := &event.CommandMonitor{Started: func(_ context.Context, started *event.CommandStartedEvent) {
		on, _ := started.Command.Index(0).Value().StringValueOK()
		if slices.Contains([]string{"a", "b", "c"}, on) && started.CommandName != "update" {
			queries.Add(1)
		}
	}}
	b := bench{rig.On(t, mongotest.Database(t, options.Client().SetMonitor(monitor)))}
	b.put("a", numbered(5, `{"_id": #, "k": #, "n": #}`)...)
	b.put("b", numbered(5, `{"_id": #, "k": #, "n": #}`)...)
	b.put("c", numbered(5, `{"_id": #, "n": #}`)...)
	b.define(shapes...)
	b.build(actors.Config{})
	queries.Store(0)
	for _, source := range []string{"a", "b", "c"} {
		b.Update(source, `{}`, `{"$set": {"note": "unread"}}`)
	}
	b.Settle()
	require.Zero(t, queries.Load())
	require.Empty(t, b.TakeRuns())

	b.Update("a", `{}`, `{"$inc": {"n": 1}}`)
	b.Settle()
	require.NotZero(t, queries.Load())
	b.follows()
}

func TestManyGroupsStayWithinTheBudget(t *testing.T) {
	const budget = 256 << 10
	const groups = `{"$group": {"_id": "$k", "n": {"$sum": "$n"}, "most": {"$max": "$n"}}}`
	b := newBench(t, `[`+groups+`, {"$match": {"n": {"$mod": [50, 0]}}}]`, `[`+groups+`, {"$sort": {"n": -1, "_id": 1}}, {"$limit": 3}]`)
	b.put("a", numbered(8000, `{"_id": #, "k": #, "n": #}`)...)
	b.Command(`{"createIndexes": "a", "indexes": [{"key": {"_part": 1, "k": 1}, "name": "key"}]}`)
	b.build(actors.Config{StateBudget: budget})
	for _, change := range []func(){
		func() { b.put("a", `{"_id": -1, "k": 100, "n": 50000}`, `{"_id": -2, "k": -5, "n": 50}`) },
		func() { b.Update("a", `{"_id": {"$lt": 300}}`, `{"$inc": {"k": 1}}`) },
		func() { b.Delete("a", `{"_id": {"$gte": 7800}}`) },
	} {
		change()
		b.Settle()
		b.requireIncremental()
		require.Positive(t, b.Engine.StateBytes())
		require.LessOrEqual(t, b.Engine.StateBytes(), int64(budget))
	}
	b.RequireExact()
	require.Equal(t, view.ModeIncremental, b.Status("v0").Mode)
}
