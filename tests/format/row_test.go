package format

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// inFull are stages that pass every document, and make a view run in full.
const inFull = `{"$match": {"$expr": {"$lt": [{"$rand": {}}, 2]}}}`

func TestARowHasTheStoredShape(t *testing.T) {
	s := newShop(t)
	s.define("rows", `"pipeline": [{"$match": {"_id": 3}}, {"$set": {"_part": "b", "_viewGen": 1, "_viewHash": 2, "last": true}}]`)
	s.start(actors.Config{})
	row, generation := s.find("rows", `{}`)[0], s.Status("rows").Generation
	require.Equal(t, raw.Doc(
		"_id", raw.D("partition", "a", "generation", generation, "id", 3), "item", "rice", "price", 10, "last", true,
		"_part", "a", "_viewGen", generation, "_viewHash", row.Lookup("_viewHash").StringValue(),
	).String(), row.String())
}

func TestRowsWithANullMissingOrRepeatedIDAreAllKept(t *testing.T) {
	s := newShop(t)
	s.define("null", `"pipeline": [{"$group": {"_id": null}}]`)
	s.define("missing", `"pipeline": [{"$project": {"_id": 0, "item": 1}}]`)
	s.define("repeated", `"pipeline": [{"$project": {"_id": "$item"}}]`)
	s.start(actors.Config{})
	s.RequireExact()
	require.Len(t, s.find("null", `{"_id.id": {"$type": "null"}}`), 1)
	require.Len(t, s.find("missing", `{"_id.id": {"$exists": true}}`), 3)
	var widths []int
	for _, row := range s.find("repeated", `{"_id.id": "tea"}`) {
		fields, err := row.Lookup("_id").Document().Elements()
		require.NoError(t, err)
		widths = append(widths, len(fields))
	}
	require.Equal(t, []int{3, 4}, widths)
}

func TestTheHashChangesWithAnyValueOrType(t *testing.T) {
	s := newShop(t)
	s.define("rows", `"pipeline": [{"$match": {"_id": 1}}, {"$project": {"v": 1}}]`)
	s.start(actors.Config{})
	seen := map[string]string{}
	for _, v := range []string{
		`1`, `1.0`, `{"$numberLong": "1"}`, `{"$numberDecimal": "1"}`, `{"$numberDecimal": "1.0"}`, `"1"`, `[1]`, `0.0`, `-0.0`, `null`,
		`{"$date": "2030-01-01T00:00:00Z"}`, `{"$date": "2030-01-02T00:00:00Z"}`, `{"a": 1, "b": 1}`, `{"b": 1, "a": 1}`,
		`{"$binary": {"base64": "AQ==", "subType": "00"}}`, `{"$binary": {"base64": "AQ==", "subType": "80"}}`,
	} {
		s.Update("orders", `{"_id": 1}`, `{"$set": {"v": `+v+`}}`)
		s.requireRows("rows", `{"_id": 1, "v": `+v+`}`)
		hash := s.find("rows", `{}`)[0].Lookup("_viewHash").StringValue()
		require.NotContains(t, seen, hash, "%s and %s", v, seen[hash])
		seen[hash] = v
	}
}

// The server refuses or alters some of these in one kind of write or another.
func TestOddResultsAreStoredAndChanged(t *testing.T) {
	s := newShop(t)
	for name, stage := range map[string]string{
		"array id":        `{"$project": {"_id": ["$item", "$_id"], "price": 1}}`,
		"regex id":        `{"$project": {"_id": {"$literal": {"$regularExpression": {"pattern": "^t", "options": ""}}}, "price": 1}}`,
		"dollar id":       `{"$project": {"_id": {"$concat": [{"$literal": "$"}, "$item"]}, "price": 1}}`,
		"dotted id":       `{"$project": {"_id": {"$setField": {"field": "a.b", "input": {}, "value": "$_id"}}, "price": 1}}`,
		"id with id":      `{"$project": {"_id": {"id": "$_id", "partition": "b"}, "price": 1}}`,
		"dotted field":    `{"$replaceWith": {"$setField": {"field": "a.b", "input": "$$ROOT", "value": "$price"}}}`,
		"dollar field":    `{"$replaceWith": {"$setField": {"field": {"$literal": "$usd"}, "input": "$$ROOT", "value": "$price"}}}`,
		"nested dollar":   `{"$set": {"in": {"$setField": {"field": {"$literal": "$usd"}, "input": {}, "value": "$price"}}}}`,
		"empty timestamp": `{"$set": {"nested.at": ` + emptyTimestamp + `}}`,
		"empty":           `{"$replaceWith": {}}`,
	} {
		s.define(name, `"pipeline": [`+stage+`]`)
		s.define(name+" in full", `"pipeline": [`+inFull+`, `+stage+`]`)
	}
	s.start(actors.Config{})
	s.RequireExact()
	s.raise()
	s.RequireExact()
	s.Delete("orders", `{"_id": 2}`)
	s.RequireExact()
}

const emptyTimestamp = `{"$literal": {"$timestamp": {"t": 0, "i": 0}}}`

func TestAResultThatTheServerWouldAlterIsAnError(t *testing.T) {
	s := newShop(t)
	s.define("in place", `"pipeline": [{"$match": {"_id": 1}}, {"$project": {"at": {"$cond": [{"$eq": ["$price", 1]}, "never", `+emptyTimestamp+`]}}}]`)
	s.define("new generation", `"pipeline": [{"$project": {"at": `+emptyTimestamp+`}}]`)
	s.start(actors.Config{MaxTransactionRows: 1})
	s.raise()
	s.requireErrored("in place", `"at" of a result is Timestamp(0, 0)`, `{"_id": 1, "at": "never"}`)
	s.requireErrored("new generation", `"at" of a result is Timestamp(0, 0)`)
}

func TestDollarNamesAreData(t *testing.T) {
	s := newShop(t)
	s.Insert("orders", `{"_id": "$price", "_part": "$item", "item": "$x", "price": 5}`, `{"_id": "$$ROOT", "_part": "tea", "item": "tea", "price": 7}`)
	s.define("$x", `"_part": "$item", "targetCollection": "totals"`)
	s.define("$$NOW", `"_part": "$item", "targetCollection": "joined", `+`"collections": ["orders", "totals"],
		"pipeline": [{"$lookup": {"from": "totals", "localField": "item", "foreignField": "_id.id", "as": "all"}}, {"$project": {"total": {"$sum": "$all.total"}}}]`)
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.requireRows("$x", `{"_id": "$x", "total": 5}`)
	s.TakeRuns()
	s.Update("orders", `{"_id": "$price"}`, `{"$inc": {"price": 1}}`)
	s.requireRows("$$NOW", `{"_id": "$price", "total": 6}`)
	s.requireIncremental()
	s.drop("$x")
	s.awaitCount("totals", `{}`, 0)
}

func TestAViewsIDNeedNotBeAString(t *testing.T) {
	s := newShop(t)
	for i, id := range []string{`7`, `{"$oid": "65a1f0c2e4b0a7d3c9f81234"}`, `{"tenant": "a", "name": "totals"}`} {
		_, err := s.DB.Collection("_aggregations").InsertOne(s.Context(), s.document(fmt.Sprint("target", i), `"_id": `+id))
		require.NoError(t, err)
	}
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.raise()
	s.RequireExact()
	s.Delete("_aggregations", `{}`)
	for i := range 3 {
		s.awaitCount(fmt.Sprint("target", i), `{}`, 0)
	}
}

func TestAResultThatDidNotChangeWritesNothing(t *testing.T) {
	s := newShop(t)
	s.define("incremental", `"pipeline": [{"$group": {"_id": "$item", "cheap": {"$sum": {"$cond": [{"$lt": ["$price", 5]}, 1, 0]}}}}]`)
	s.define("full", `"pipeline": [`+inFull+`, {"$sort": {"price": 1}}, {"$project": {"_id": "$item", "order": "$_id"}}]`)
	var config actors.Config
	spy := s.spyOn(&config)
	s.start(config)
	require.NotEmpty(t, spy.take(writeVerbs...))
	s.TakeRuns()

	// This also turns the order of two rows with one _id.
	s.Update("orders", `{"_id": 1}`, `{"$set": {"price": 3}}`)
	s.RequireExact()
	require.Len(t, s.TakeRuns(), 2)
	s.Engine.Close()
	s.raise()
	s.start(config)
	require.Empty(t, spy.take(writeVerbs...))
}

func TestARunWritesOnlyTheRowsThatDiffer(t *testing.T) {
	s := newShop(t)
	s.define("incremental", `"pipeline": []`)
	s.define("full", `"pipeline": [`+inFull+`]`)
	s.start(actors.Config{})
	s.TakeRuns()
	s.raise()
	s.RequireExact()
	runs := s.TakeRuns()
	require.Len(t, runs, 2)
	for _, run := range runs {
		require.Equal(t, 1, run.Rows, run.View)
	}
}

func TestARefreshMendsRowsThatSomeoneEdited(t *testing.T) {
	s := newShop(t)
	s.define("totals", `"refreshEvery": 100`)
	s.define("sum", sumOf("totals"))
	s.start(actors.Config{})
	want := s.find("totals", `{}`)
	s.Update("totals", `{"_id.id": "tea"}`, `{"$set": {"total": 999}}`)
	s.Delete("totals", `{"_id.id": "rice"}`)
	s.Insert("totals", `{"_id": "forged", "_part": "a", "_viewGen": {"$oid": "`+s.Status("totals").Generation.Hex()+`"}, "total": 1}`)
	s.await("the rows are mended", func() bool { return fmt.Sprint(s.find("totals", `{}`)) == fmt.Sprint(want) })
	s.RequireExact()
}

func TestADroppedTargetIsWrittenAgain(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.define("sum", sumOf("totals"))
	s.start(actors.Config{})
	s.Command(`{"drop": "totals"}`)
	s.requireRows("totals", tea, rice)
	s.requireRows("sum", `{"_id": null, "total": 13}`)
	require.Contains(t, s.indexes("totals"), mongotest.Doc(t, `{"_part": 1, "_viewGen": 1}`))
}

func (s shop) indexes(collection string) (keys []bson.Raw) {
	specs, err := s.DB.Collection(collection).Indexes().ListSpecifications(s.Context())
	require.NoError(s.T, err)
	for _, spec := range specs {
		keys = append(keys, spec.KeysDocument)
	}
	return keys
}

func TestIndexesAreMadeBehindThePartitionAndGeneration(t *testing.T) {
	s := newShop(t)
	s.Command(`{"createIndexes": "totals", "indexes": [{"key": {"_part": 1, "_viewGen": 1}, "name": "the application's"}]}`)
	s.define("totals", `"indexes": [{"total": -1}]`)
	s.start(actors.Config{})
	s.edit("totals", `"indexes": [{"key": {"_id.id": 1, "total": 1}}]`)
	s.requireRows("totals", tea, rice)
	s.requireSame([]string{
		`{"_id": 1}`, `{"_part": 1, "_viewGen": 1}`, `{"_part": 1, "_viewGen": 1, "total": -1}`, `{"_part": 1, "_viewGen": 1, "_id.id": 1, "total": 1}`,
	}, s.indexes("totals"))
	s.requireSame([]string{`{"_id": 1}`}, s.indexes("orders"))
}

// requireIncremental requires that there were runs since the last TakeRuns, all of them incremental.
func (s shop) requireIncremental() {
	s.T.Helper()
	runs := s.TakeRuns()
	require.NotEmpty(s.T, runs)
	for _, run := range runs {
		require.Equal(s.T, writer.Done, run.Outcome, "%s: %v", run.View, run.Err)
		require.Equal(s.T, view.ModeIncremental, run.Mode, "%s: %s", run.View, run.Reason)
	}
}

func TestAnIDThatOnlyChangesItsTypeIsStoredSo(t *testing.T) {
	s := newShop(t)
	const stages = `{"$match": {"_id": 1}}, {"$project": {"_id": "$price"}}`
	s.define("incremental", `"pipeline": [`+stages+`]`)
	s.define("full", `"pipeline": [`+inFull+`, `+stages+`]`)
	s.start(actors.Config{})
	for _, one := range []string{`1.0`, `{"$numberDecimal": "1.00"}`, `1`} {
		s.Update("orders", `{"_id": 1}`, `{"$set": {"price": `+one+`}}`)
		s.RequireExact()
	}
}

func TestRowsLargerThanACommandAreWrittenAndChanged(t *testing.T) {
	s := newShop(t)
	_, err := s.DB.Collection("orders").UpdateMany(s.Context(), raw.D("_part", "a"), raw.D("$set", raw.D("text", strings.Repeat("x", 6<<20))))
	require.NoError(t, err)
	s.define("large", `"pipeline": []`)
	s.define("too large", `"pipeline": [{"$group": {"_id": null, "texts": {"$push": "$text"}}}]`)
	s.start(actors.Config{})
	s.Update("orders", `{}`, `{"$inc": {"price": 1}}`)
	s.Settle()
	require.NoError(t, s.Oracle.Check(s.Context(), view.Named("large")))
	require.Equal(t, view.StateErrored, s.Status("too large").State)
}
