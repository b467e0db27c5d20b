package pipelines

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestLargeFamiliesOfRows(t *testing.T) {
	b := newBench(t, `[{"$project": {"_id": "same", "n": 1}}]`, `[{"$project": {"_id": 0, "g": 1}}]`, `[{"$project": {"_id": "$g"}}]`)
	b.put("a", numbered(600, `{"_id": #, "g": 1, "n": #}`)...)
	b.build(actors.Config{})
	b.Update("a", `{"_id": 7}`, `{"$set": {"g": 2, "n": 8}}`)
	b.RequireExact()
	for _, run := range b.TakeRuns() {
		require.Equal(t, view.ModeIncremental, run.Mode)
		require.LessOrEqual(t, run.Rows, 3, "view %s", run.View)
	}
	b.Update("a", `{"_id": {"$mod": [3, 0]}}`, `{"$set": {"g": 2, "n": 8}}`)
	b.follows()
	for _, filter := range []string{`{"_id": {"$lt": 300}}`, `{"g": 1}`, `{}`} {
		b.Delete("a", filter)
		b.follows()
	}
}

func TestFacetOverNothing(t *testing.T) {
	for _, budget := range []int64{0, 1} {
		b := newBench(t,
			`[{"$facet": {"count": [{"$count": "n"}], "top": [{"$sort": {"n": -1}}, {"$limit": 1}], "none": [{"$match": {"n": 0}}]}}]`,
			`[{"$facet": {"count": [{"$count": "n"}]}}, {"$count": "facets"}]`,
			`[{"$limit": 1}, {"$count": "n"}]`,
			`[{"$group": {"_id": "$n"}}, {"$facet": {"buckets": [{"$bucketAuto": {"groupBy": "$_id", "buckets": 1}}]}}]`)
		b.build(actors.Config{StateBudget: budget})
		b.put("a", `{"_id": 1, "n": 1}`)
		b.RequireExact()
		b.TakeRuns() // MongoDB 6.0 cannot read a collection at a time before it was made.
		b.Delete("a", `{}`)
		b.follows()
		b.put("a", `{"_id": 2, "n": 2}`)
		b.follows()
	}
}

func TestMalformedStagesAreErrored(t *testing.T) {
	stages := []string{
		`{"$match": {"$and": 1}}`, `{"$match": {"$expr": {"$eq": []}}}`, `{"$project": {}}`, `{"$project": {"a": 1, "b": 0}}`, `{"$project": {"": 1}}`,
		`{"$set": {"a..b": 1}}`, `{"$unset": []}`, `{"$unset": [1]}`, `{"$unwind": "k"}`, `{"$unwind": {}}`, `{"$unwind": {"path": "$k", "includeArrayIndex": 1}}`,
		`{"$replaceRoot": {}}`, `{"$replaceRoot": {"newRoot": "$$ROOT", "more": 1}}`, `{"$redact": "$$NOTHING"}`,
		`{"$sort": {}}`, `{"$sort": {"n": 2}}`, `{"$sort": {"n": "up"}}`, `{"$sort": {"": 1}}`, `{"$limit": 0}`, `{"$limit": 1.5}`, `{"$skip": -1}`,
		`{"$group": {}}`, `{"$group": {"_id": 1, "n": 1}}`, `{"$group": {"_id": 1, "n": {}}}`, `{"$group": {"_id": 1, "a.b": {"$sum": 1}}}`,
		`{"$group": {"_id": 1, "n": {"$sum": [1, 2]}}}`, `{"$group": {"_id": 1, "n": {"$sum": 1, "$max": 1}}}`, `{"$group": {"_id": 1, "n": {"$count": 1}}}`,
		`{"$group": {"_id": "$k", "n": {"$firstN": {"input": 1, "n": 0}}}}`, `{"$group": {"_id": "$k", "n": {"$top": {"output": 1}}}}`,
		`{"$group": {"_id": "$k", "n": {"$nothing": 1}}}`, `{"$group": {"_id": {"a.b": "$k"}}}`, `{"$group": {"_id": 1, "n": {"$mergeObjects": "$n"}}}`,
		`{"$count": ""}`, `{"$count": "$n"}`, `{"$count": "a.b"}`, `{"$count": "a\u0000"}`, `{"$sortByCount": "k"}`, `{"$sortByCount": {"k": 1}}`,
		`{"$bucket": {"groupBy": "$n", "boundaries": [2, 1], "default": 9}}`, `{"$bucket": {"groupBy": "$n", "boundaries": [5, 6]}}`,
		`{"$bucket": {"groupBy": "$n", "boundaries": [0, 6], "output": 1}}`,
		`{"$lookup": {"from": "b"}}`, `{"$lookup": {"from": "b", "localField": "k", "as": "j"}}`, `{"$lookup": {"from": "b", "localField": "", "foreignField": "", "as": ""}}`,
		`{"$lookup": {"from": "b", "pipeline": [{"$sort": 1}], "as": "j"}}`, `{"$graphLookup": {"from": "b"}}`,
		`{"$lookup": {"from": "b", "localField": "k", "foreignField": "k\u0000", "as": "j"}}`, `{"$group": {"_id": "$k\u0000"}}`,
		`{"$unionWith": {}}`, `{"$unionWith": {"coll": "b", "pipeline": [{"$sort": {}}]}}`,
		`{"$facet": {}}`, `{"$facet": {"a.b": [{"$count": "n"}]}}`, `{"$facet": {"f": [{"$facet": {"g": [{"$count": "n"}]}}]}}`,
		`{"$setWindowFields": {"partitionBy": "$k"}}`, `{"$setWindowFields": {"partitionBy": "$k", "output": {"r": {"$rank": {}}}}}`,
	}
	for _, name := range []string{
		"$match", "$project", "$set", "$unset", "$unwind", "$replaceRoot", "$replaceWith", "$sort", "$limit", "$skip", "$group",
		"$count", "$sortByCount", "$bucket", "$lookup", "$graphLookup", "$unionWith", "$facet", "$setWindowFields",
	} {
		stages = append(stages, fmt.Sprintf(`{%q: null}`, name))
	}
	var pipelines []string
	for _, stage := range stages {
		// Before a $limit, a stage is also rewritten to carry the order.
		pipelines = append(pipelines, `[`+stage+`]`, `[`+stage+`, {"$limit": 1}]`)
	}
	b := bench{rig.New(t)}
	b.put("b", `{"_id": 1}`)
	// Views of different partitions can share a target, which is quicker than making one for each.
	for i, pipeline := range pipelines {
		b.Insert("a", fmt.Sprintf(`{"_part": %d, "k": 1, "n": 1}`, i))
		b.Insert(rig.Views, fmt.Sprintf(`{"_id": "v%d", "_part": %[1]d, "collections": ["a", "b"], "targetCollection": "rows", "pipeline": %s}`, i, pipeline))
	}
	b.Start(actors.Config{})
	b.Settle()
	for i, pipeline := range pipelines {
		status := b.Status(fmt.Sprint("v", i))
		assert.Equal(t, view.StateErrored, status.State, pipeline)
		assert.NotContains(t, status.LastError, "panic", pipeline)
	}
}
