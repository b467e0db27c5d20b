package fields_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/planner/fields"
)

const joinCustomers = `{"$lookup": {"from": "customers", "localField": "customer", "foreignField": "code", "as": "c"}}`

// readCases give, for each collection, the paths read, after a * if it is read whole.
var readCases = []struct{ stages, orders, customers string }{
	{``, "*", ""},
	{`{"$match": {"a": 1}}, {"$set": {"b": "$c"}}, {"$sort": {"b.x": 1}}`, "* a c", ""},
	{`{"$count": "n"}`, "", ""},
	{`{"$project": {"a": {"b": 1}, "c": "$d"}}`, "_id a.b d", ""},
	{`{"$project": {"a": 0}}, {"$group": {"_id": ["$a", "$b"]}}`, "b", ""},
	{`{"$set": {"a": "$b", "b": "$a", "c": "$d"}}, {"$sortByCount": "$a.x"}`, "b.x", ""},
	{`{"$set": {"unused": {"$divide": [1, "$a"]}}}, {"$count": "n"}`, "a", ""},
	{`{"$set": {"b.unused": {"$abs": "$a"}}}, {"$count": "n"}`, "a b", ""},
	{`{"$replaceRoot": {"newRoot": "$a"}}, {"$sortByCount": "$$CURRENT.b"}`, "a.b", ""},
	{`{"$group": {"_id": "$k", "d": {"$first": "$$ROOT"}}}, {"$sortByCount": "$d.x"}`, "k x", ""},
	{`{"$group": {"_id": null, "t": {"$top": {"sortBy": {"s": 1}, "output": "$o"}}}}`, "o s", ""},
	{`{"$sortByCount": {"$sum": {"$map": {"input": "$lines", "as": "l", "in": "$$l.price"}}}}`, "lines.price", ""},
	{`{"$sortByCount": {"$getField": "a.b"}}`, "a.b", ""},
	{`{"$sortByCount": {"$getField": {"field": "$name"}}}`, "* name", ""},
	{`{"$sortByCount": {"$literal": "$a"}}`, "", ""},
	{`{"$match": {"a.0.b": 1, "c": {"$elemMatch": {"d": 1}}}}, {"$count": "n"}`, "a c", ""},
	{`{"$match": {"$text": {"$search": "x"}}}, {"$count": "n"}`, "*", ""},
	{`{"$match": {"$jsonSchema": {"required": ["a"]}}}, {"$count": "n"}`, "*", ""},
	{`{"$geoNear": {"near": [0, 0], "query": {"a": 1}}}, {"$count": "n"}`, "* a", ""},
	{`{"$geoNear": {"near": [0, 0], "key": "at"}}, {"$count": "n"}`, "at", ""},
	{`{"$densify": {"field": "a", "partitionByFields": ["b"]}}, {"$count": "n"}`, "a b", ""},
	{`{"$unheardOf": {}}, {"$count": "n"}`, "*", ""},
	{joinCustomers, "* customer", "* code"},
	{joinCustomers + `, {"$unwind": "$c"}, {"$group": {"_id": "$c.region", "t": {"$sum": "$amount"}}}`, "amount customer", "code region"},
	{joinCustomers + `, {"$match": {"c": {"$ne": []}}}, {"$count": "n"}`, "customer", "code"},
	{joinCustomers + `, {"$set": {"c": {"$arrayElemAt": ["$c", 0]}}}, {"$sortByCount": "$c.region"}`, "customer", "code region"},
	{`{"$lookup": {"from": "customers", "let": {"o": "$$ROOT"}, "as": "c", "pipeline": [
		{"$match": {"$expr": {"$eq": ["$code", "$$o.customer"]}}}]}}, {"$sortByCount": {"$size": "$c"}}`, "customer", "code"},
	{`{"$unionWith": "customers"}, {"$facet": {"x": [{"$sortByCount": "$a"}], "y": [{"$sortByCount": "$b"}]}}`, "a b", "a b"},
}

func describe(s fields.Set) string {
	paths := s.Paths()
	if s.Whole() {
		paths = slices.Insert(paths, 0, "*")
	}
	return strings.Join(paths, " ")
}

func TestRead(t *testing.T) {
	for _, c := range readCases {
		sets := fields.Read("orders", mongotest.Pipeline(t, "["+c.stages+"]"))
		require.Contains(t, sets, "orders")
		require.Equal(t, c.orders, describe(sets["orders"]), c.stages)
		require.Equal(t, c.customers, describe(sets["customers"]), c.stages)
	}
}

func TestTouches(t *testing.T) {
	set := fields.Read("", mongotest.Pipeline(t, `[
		{"$unwind": "$lines"}, {"$unwind": "$tags"}, {"$group": {"_id": "$7", "t": {"$sum": "$lines.price"}}}]`))[""].With("extra.0.x")
	for _, path := range []string{"lines", "lines.3", "lines.3.price", "lines.price.cents", "tags", "tags.0", "7", "extra.x", "extra.4.x.y"} {
		require.True(t, set.Touches(path), path)
	}
	for _, path := range []string{"lines.3.note", "lines.prices", "line", "tags.0.name", "8", "extra.0.y", ""} {
		require.False(t, set.Touches(path), path)
	}
	require.Zero(t, testing.AllocsPerRun(10, func() { set.Touches("lines.3.price") }))
}

func TestSetsAreValues(t *testing.T) {
	var nothing fields.Set
	require.Equal(t, "a", describe(nothing.With("a")))
	require.False(t, nothing.Touches("a"))

	whole := fields.Read("", mongotest.Pipeline(t, `[{"$match": {"a": 1}}]`))[""]
	require.Equal(t, "a b", describe(whole.Named().With("b")))
	require.False(t, whole.Named().Touches("b"))
	require.True(t, whole.Touches("b"))
	require.Equal(t, "* a", describe(whole))
}

func TestReadIsBoundedWhenPathsDouble(t *testing.T) {
	doubling := slices.Repeat(mongotest.Pipeline(t, `[{"$replaceWith": {"$ifNull": ["$x", "$y"]}}]`), 300)
	require.True(t, fields.Read("", doubling)[""].Touches("x.y.x"))
}

// FuzzRead requires that no input panics, and that a set is touched by its own paths.
func FuzzRead(f *testing.F) {
	for _, c := range readCases {
		for _, stage := range mongotest.Pipeline(f, "["+c.stages+"]") {
			f.Add([]byte(stage))
		}
	}
	f.Fuzz(func(t *testing.T, stage []byte) {
		for _, set := range fields.Read("", []bson.Raw{stage, stage}) {
			for _, path := range set.Paths() {
				require.True(t, set.Named().Touches(path), path)
			}
		}
	})
}
