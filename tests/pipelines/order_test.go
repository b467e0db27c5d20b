package pipelines

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/view"
)

func TestSortKeysThroughArrays(t *testing.T) {
	var pipelines []string
	for _, by := range []string{
		`"v": 1`, `"v": -1`, `"v.x": 1`, `"v.x": -1`, `"v.x": 1, "v.y": -1`, `"v.x": -1, "v.y": 1`, `"v.x.z": 1`, `"v.x.z": -1`,
	} {
		pipelines = append(pipelines,
			fmt.Sprintf(`[{"$sort": {%s, "_id": 1}}, {"$group": {"_id": null, "ids": {"$push": "$_id"}}}]`, by),
			fmt.Sprintf(`[{"$sort": {%s, "_id": 1}}, {"$skip": 3}, {"$limit": 9}]`, by))
	}
	b := newBench(t, append(pipelines, topBy(`"v": 1`), topBy(`"v": -1`))...)
	values := []string{
		`null`, `[]`, `[[]]`, `[null]`, `3`, `[1, 5]`, `[[0], 4]`, `"s"`, `["s", 2]`, `{"$minKey": 1}`, `{}`, `[{}]`, `{"x": 2}`, `{"x": []}`,
		`{"x": [1, 7]}`, `[{"x": []}]`, `[{"x": 1, "y": 1}, {"x": 1, "y": 9}, {"x": 5, "y": 0}]`, `[{"x": 1, "y": 5}]`, `[{"x": 5, "y": 3}, 4]`,
		`[{"y": 2}, {"x": 3}]`, `[[{"x": 0}]]`, `[{"x": [[0], 6]}]`, `[{"x": [{"z": 2}, {"z": [1, 8]}]}, {"x": {"z": 4}}]`, `{"x": [{"z": []}]}`,
	}
	b.put("a", `{"_id": 10.5}`)
	for i, v := range values {
		b.put("a", fmt.Sprintf(`{"_id": %d, "v": %s}`, i, v))
	}
	b.build(actors.Config{})
	// Equal keys fall by _id, so the same values in the opposite order show every wrong tie.
	for i, v := range values {
		b.put("a", fmt.Sprintf(`{"_id": %d, "v": %s}`, -1-i, v))
	}
	b.follows()
}

func topBy(sort string) string {
	return fmt.Sprintf(`[{"$group": {"_id": null, "ids": {"$topN": {"n": 99, "sortBy": {%s, "_id": 1}, "output": "$_id"}}}}]`, sort)
}

func TestSortByOfAnAccumulatorThroughAnArrayIsLeftToTheServer(t *testing.T) {
	b := newBench(t, topBy(`"v.x": 1`))
	b.put("a", `{"_id": 1}`, `{"_id": 2, "v": {"x": [2, 7]}}`)
	b.build(actors.Config{})
	require.Equal(t, view.ModeIncremental, b.Status("v0").Mode)
	b.put("a", `{"_id": 3, "v": [{}]}`, `{"_id": 4, "v": [{"x": []}]}`)
	b.RequireExact()
	require.Equal(t, view.ModeFull, b.Status("v0").Mode)
}

func TestSortByParallelArraysIsErrored(t *testing.T) {
	b := newBench(t, `[{"$sort": {"x": 1, "y": 1}}, {"$limit": 1}]`)
	b.put("a", `{"_id": 1, "x": [1], "y": 2}`)
	b.build(actors.Config{})
	b.put("a", `{"_id": 2, "x": [1, 2], "y": [3, 4]}`)
	b.RequireExact()
	require.Equal(t, view.StateErrored, b.Status("v0").State)
}

func TestWholeDocumentsUnderOrderedAccumulators(t *testing.T) {
	b := newBench(t,
		`[{"$sort": {"n": -1}}, {"$group": {"_id": "$g", "first": {"$first": "$$ROOT"}, "last": {"$last": "$$CURRENT"}, "all": {"$push": "$$ROOT"}}}]`,
		`[{"$sort": {"n": 1}}, {"$group": {"_id": "$g", "merged": {"$mergeObjects": "$$ROOT"}, "text": {"$first": {"$literal": "$$ROOT"}}}}]`,
		`[{"$sort": {"n": 1}}, {"$replaceWith": {"doc": "$$ROOT", "none": [], "empty": {}}}, {"$group": {"_id": "$doc.g", "all": {"$push": "$$ROOT"}}}]`,
		`[{"$sort": {"n": 1}}, {"$match": {"$expr": {"$eq": [{"$size": {"$objectToArray": "$$ROOT"}}, 4]}}}, {"$match": {}}, {"$limit": 2}]`,
		`[{"$sort": {"n": 1}}, {"$project": {"_id": 0}}, {"$group": {"_id": "$$ROOT", "n": {"$first": "$n"}}}]`,
		`[{"$sort": {"n": 1}}, {"$lookup": {"from": "b", "let": {"all": "$$ROOT"}, "pipeline": [{"$set": {"outer": "$$all"}}], "as": "j"}}, {"$limit": 2}]`,
	)
	b.put("a", `{"_id": 1, "g": 1, "n": 5}`, `{"_id": 2, "g": 1, "n": 3, "more": true}`, `{"_id": 3, "g": 2, "n": 4}`)
	b.put("b", `{"_id": 1}`)
	b.build(actors.Config{})
	b.Update("a", `{"_id": 2}`, `{"$set": {"n": 9, "other": 1}}`)
	b.follows()
	b.Delete("a", `{"_id": 1}`)
	b.follows()
}

func TestWindowTies(t *testing.T) {
	b := newBench(t, `[{"$setWindowFields": {"partitionBy": "$g", "sortBy": {"n": 1}, "output": {"rank": {"$rank": {}},
		"dense": {"$denseRank": {}}, "peers": {"$count": {}, "window": {"range": [0, 0]}}}}}]`,
		// Which of the tied documents gets which number is free, but each number is given once.
		`[{"$setWindowFields": {"partitionBy": "$g", "sortBy": {"n": 1}, "output": {"place": {"$documentNumber": {}}}}},
		{"$project": {"_id": 0, "g": 1, "n": 1, "place": 1}}]`)
	for g := range 3 {
		b.put("a", numbered(40, fmt.Sprintf(`{"_id": "%d-#", "g": %[1]d, "n": 1}`, g))...)
	}
	b.build(actors.Config{})
	b.Update("a", `{"_id": {"$in": ["0-7", "1-7"]}}`, `{"$set": {"n": 0}}`)
	b.follows()
	b.Update("a", `{"_id": "1-9"}`, `{"$set": {"g": 2}}`)
	b.follows()
	b.Delete("a", `{"_id": "0-3"}`)
	b.follows()
}

func TestLeadersOutlastTheDocumentsBehindThem(t *testing.T) {
	b := newBench(t, `[{"$sort": {"n": 1}}, {"$limit": 2}]`, `[{"$group": {"_id": null, "least": {"$min": "$n"}}}]`)
	b.put("a", numbered(300, `{"_id": #, "n": #}`)...)
	b.build(actors.Config{})
	// More documents leave than the build read, and none of them was a leader.
	b.Delete("a", `{"n": {"$gte": 200}}`)
	b.follows()
	b.Delete("a", `{"n": {"$lt": 100}}`)
	b.follows()
}

func TestHeldFieldsThatNoRowShows(t *testing.T) {
	b := newBench(t,
		`[{"$group": {"_id": "$g", "unused": {"$first": "$$ROOT"}}}, {"$count": "groups"}]`,
		`[{"$sort": {"n": 1}}, {"$limit": 2}, {"$project": {"o.shown": 1}}]`,
		`[{"$setWindowFields": {"partitionBy": "$g", "output": {"sum": {"$sum": "$n"}}}}, {"$project": {"sum": 1, "o.shown": 1}}]`)
	b.put("a", numbered(3, `{"_id": #, "g": 1, "n": #, "o": {"shown": #, "hidden": #}}`)...)
	b.build(actors.Config{})
	b.Update("a", `{}`, `{"$inc": {"o.hidden": 1, "other": 1}}`)
	b.Delete("a", `{"_id": 0}`)
	b.follows()
}

func TestOverwrittenFieldsKeepOneOrder(t *testing.T) {
	const window = `{"$setWindowFields": {"partitionBy": "$g", "output": {"sum": {"$sum": "$n"}}}}`
	overwriting := `[{"$set": {"k": "$g"}}, {"$project": {"k": 1, "n": 1, "g": 1}}, ` + window + `, {"$project": {"_id": 0, "a": "$k", "b": "$sum"}}]`
	// The others read k, in queries that the first could share.
	b := newBench(t, overwriting, overwriting, `[]`, `[]`, `[]`)
	b.put("a", numbered(10, `{"_id": #, "k": 0, "n": #, "g": 1}`)...)
	b.build(actors.Config{})
	for id := range 10 {
		b.Delete("a", fmt.Sprintf(`{"_id": %d}`, id))
		b.Settle()
	}
	b.follows()
}

func TestJoinedDocumentsComeInIDOrderWhateverTheIndex(t *testing.T) {
	b := newBench(t, `[{"$lookup": {"from": "b", "localField": "k", "foreignField": "k", "as": "j"}}, {"$project": {"n": {"$first": "$j.n"}}}]`)
	b.put("a", `{"_id": 1, "k": 1}`)
	b.put("b", `{"_id": 1, "k": 1, "n": 1}`, `{"_id": 2, "k": 1, "n": 9}`)
	b.build(actors.Config{})
	b.Command(`{"createIndexes": "b", "indexes": [{"key": {"k": 1, "n": -1}, "name": "reversed"}]}`)
	b.Update("b", `{"_id": 1}`, `{"$set": {"n": 2}}`)
	b.Settle()
	b.requireIncremental()
	state, err := b.Oracle.Stored(b.Context(), view.Named("v0"), bson.Timestamp{})
	require.NoError(t, err)
	require.NoError(t, oracle.Compare([]bson.Raw{raw.Doc("_id", 1, "n", 2)}, state.Rows))
}

func TestDocumentsUnwoundInASubPipelineComeInIDOrder(t *testing.T) {
	const inner = `{"$lookup": {"from": "b", "localField": "k", "foreignField": "k", "as": "j"}}, {"$unwind": "$j"}`
	const first = `{"$project": {"n": {"$first": "$outer.j.n"}}}`
	b := newBench(t,
		`[{"$lookup": {"from": "c", "pipeline": [`+inner+`], "as": "outer"}}, `+first+`]`,
		`[{"$lookup": {"from": "c", "pipeline": [{"$match": {"k": 0}}, {"$unionWith": {"coll": "c", "pipeline": [`+inner+`]}}], "as": "outer"}}, `+first+`]`)
	b.put("a", `{"_id": 1}`)
	b.put("c", `{"_id": 1, "k": 1}`)
	b.put("b", `{"_id": 1, "k": 1, "n": 1}`, `{"_id": 2, "k": 1, "n": 9}`)
	b.Command(`{"createIndexes": "b", "indexes": [{"key": {"k": 1, "n": -1}, "name": "reversed"}]}`)
	b.build(actors.Config{}) // The oracle's copy has no such index.
}
