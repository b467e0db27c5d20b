package guard_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
)

var (
	listed  = []string{"a", "b", "grouped", "loop", "scripted", "french", "overSystem", "fanOut", "series"}
	catalog = guard.Catalog{
		"grouped":    {ViewOn: "hidden", Pipeline: parse(`[{"$group": {"_id": "$k"}}, {"$unionWith": "extra"}]`)},
		"series":     {TimeSeries: true},
		"loop":       {ViewOn: "loop"},
		"scripted":   {ViewOn: "a", Pipeline: parse(`[{"$match": {"$where": "true"}}]`)},
		"french":     {ViewOn: "a", Collation: raw.Doc("locale", "fr")},
		"overSystem": {ViewOn: "system.views"},
		"fanOut":     {ViewOn: "a", Pipeline: parse(`[{"$unionWith": "fanOut"}, {"$unionWith": "fanOut"}]`)},
	}
)

var refused = []struct{ stage, path, reason string }{
	{`{"$out": "b"}`, "pipeline[0]", "writes"},
	{`{"$limit": 1}, {"$merge": {"into": "b"}}`, "pipeline[1]", "writes"},
	{`{"$search": {}}`, "pipeline[0]", "every partition"},
	{`{"$macth": {}}`, "pipeline[0]", "does not know this stage"},
	{`{}`, "pipeline[0]", "exactly one field"},
	{`{"$match": {}, "$match": {}}`, "pipeline[0]", "exactly one field"},
	{`{"$match": 1}`, "pipeline[0]", "must be a document"},
	{`{"$documents": []}`, "pipeline[0]", "can only begin"},
	{`{"$unionWith": {"coll": "b", "pipeline": [{"$documents": []}]}}`, "pipeline[0].$unionWith.pipeline[0]", "can only begin"},
	{`{"$unionWith": {"pipeline": [{"$match": {}}]}}`, "pipeline[0]", `needs "coll"`},
	{`{"$unionWith": {"db": "admin", "coll": "b"}}`, "pipeline[0]", "names a database"},
	{`{"$unionWith": ""}`, "pipeline[0]", "name of a collection"},
	{`{"$unionWith": "hidden"}`, "pipeline[0]", "not in collections"},
	{`{"$facet": {"x": [{"$lookup": {"from": "b", "as": "b", "pipeline": [{"$limit": 1}, {"$collStats": {}}]}}]}}`,
		"pipeline[0].$facet.x[0].$lookup.pipeline[1]", "reports on the server"},
	{`{"$facet": {"x": [{"$limit": 1}], "x": [{"$limit": 2}]}}`, "pipeline[0]", "appears twice"},
	{`{"$facet": {"x": 1}}`, "pipeline[0]", "array of stages"},
	{`{"$lookup": {"from": {"db": "config", "coll": "b"}, "as": "b", "pipeline": []}}`, "pipeline[0]", "in this database"},
	{`{"$lookup": {"from": "b", "from": "c", "as": "b", "pipeline": []}}`, "pipeline[0]", "appears twice"},
	{`{"$lookup": {"from": "b", "as": "b", "pipeline": [1]}}`, "pipeline[0]", "array of stages"},
	{`{"$lookup": {"from": "b", "as": "b", "localField": "k"}}`, "pipeline[0]", "go together"},
	{`{"$lookup": {"from": "b", "as": "b"}}`, "pipeline[0]", `or "pipeline"`},
	{`{"$lookup": {"from": "b", "as": "b", "pipeline": [], "_internalCollation": {}}}`, "pipeline[0]", "does not know its option"},
	{`{"$lookup": {"from": "b", "as": "b", "pipeline": [], "let": {"v": {"$function": {}}}}}`, "pipeline[0]", "$function runs JavaScript"},
	{`{"$lookup": {"from": "grouped", "as": "b", "localField": "k.0", "foreignField": "_id"}}`, "pipeline[0]", "array position"},
	{`{"$graphLookup": {"from": "c", "as": "g"}}`, "pipeline[0]", "not in collections"},
	{`{"$graphLookup": {"from": "grouped", "as": "g"}}`, "pipeline[0]", "has a $group stage"},
	{`{"$graphLookup": {"from": "b", "as": "g", "restrictSearchWithMatch": {"$where": "1"}}}`, "pipeline[0]", "$where"},
	{`{"$geoNear": {"query": []}}`, "pipeline[0]", "must be a document"},
	{`{"$group": {"_id": 1, "x": {"$accumulator": {}}}}`, "pipeline[0]", "$accumulator"},
	{`{"$group": {"_id": 1, "x": {"$_internalJsReduce": {}}}}`, "pipeline[0]", "internal"},
	{`{"$set": {"a": {"b": 1, "b": 2}}}`, "pipeline[0]", "appears twice"},
	{`{"$unionWith": "scripted"}`, `view "scripted", pipeline[0]`, "$where"},
	{`{"$unionWith": {"coll": "series", "pipeline": [{"$geoNear": {}}]}}`, "pipeline[0]", "time series"},
	{`{"$unionWith": "loop"}`, "pipeline[0]", "cycle"},
	{`{"$unionWith": "french"}`, "pipeline[0]", "another collation"},
	{`{"$unionWith": "overSystem"}`, "pipeline[0]", "system collection"},
	{`{"$unionWith": "fanOut"}`, `view "fanOut", pipeline[0]`, "nest more than"},
}

func TestCheckRefuses(t *testing.T) {
	for _, c := range refused {
		_, err := guard.Check(listed, parse("["+c.stage+"]"), catalog)
		var refusal *guard.Refusal
		require.ErrorAs(t, err, &refusal, c.stage)
		require.Equal(t, c.path, refusal.Path, c.stage)
		require.Contains(t, refusal.Reason, c.reason, c.stage)
	}
	for _, collections := range [][]string{nil, {""}, {"a", "system.users"}, {"$cmd"}, {"loop"}} {
		_, err := guard.Check(collections, nil, catalog)
		require.ErrorContains(t, err, "collections is refused", collections)
	}
}

func TestCheckExpandsViews(t *testing.T) {
	query, err := guard.Check([]string{"grouped", "b", "unread"}, parse(`[{"$unionWith": "b"}]`), catalog)
	require.NoError(t, err)
	require.Equal(t, guard.Query{
		Collection: "hidden",
		Pipeline:   parse(`[{"$group": {"_id": "$k"}}, {"$unionWith": "extra"}, {"$unionWith": "b"}]`),
		Sources:    []string{"b", "extra", "hidden"},
	}, query)
}

func TestCheckRefusesBeyondTheLimits(t *testing.T) {
	for reason, pipeline := range map[string][]bson.Raw{
		"stages; split":        slices.Repeat(parse(`[{"$skip": 0}]`), guard.MaxStages+1),
		"sub-pipelines nest":   nestedLookups(guard.MaxNesting + 1),
		"documents and arrays": {nestedFilter(guard.MaxDepth + 2)},
		"larger than":          {raw.Doc("$match", raw.D("a", strings.Repeat("x", guard.MaxBytes)))},
		"not valid BSON":       {raw.Doc("$limit", 1)[:9]},
	} {
		_, err := guard.Check([]string{"orders"}, pipeline, nil)
		require.ErrorContains(t, err, reason)
	}
}

func nestedLookups(depth int) []bson.Raw {
	pipeline := parse(`[{"$limit": 1}]`)
	for range depth {
		pipeline = []bson.Raw{raw.Doc("$limit", 1), raw.Doc("$lookup", raw.D("from", "orders", "as", "o", "pipeline", pipeline))}
	}
	return pipeline
}

// nestedFilter returns a stage of the given even depth.
func nestedFilter(depth int) bson.Raw {
	filter := raw.Doc("_id", 1)
	for range depth/2 - 1 {
		filter = raw.Doc("$and", bson.A{filter})
	}
	return raw.Doc("$match", filter)
}

func TestManualNamesEveryStage(t *testing.T) {
	manual, err := os.ReadFile("../../docs/scope-guard.md")
	require.NoError(t, err)
	accepted, refused, found := strings.Cut(string(manual), "## What is refused")
	require.True(t, found)
	for _, stage := range guard.Stages() {
		section := accepted
		if stage.Refused != "" {
			section = refused
		}
		require.Contains(t, section, "`"+stage.Name+"`")
	}
}

// FuzzGuard requires that no input panics or is changed, and that scoping gives valid BSON.
func FuzzGuard(f *testing.F) {
	for _, c := range refused {
		f.Add([]byte(parse("[" + c.stage + "]")[0]))
	}
	for _, c := range scopedCases(f) {
		for _, stage := range c.Pipeline {
			f.Add([]byte(stage))
		}
	}
	f.Fuzz(func(t *testing.T, stage []byte) {
		original := bytes.Clone(stage)
		query, err := guard.Check(slices.Concat(listed, fixtureCollections), []bson.Raw{stage}, catalog)
		if err == nil {
			for _, scoped := range scopeOf(t, "t1").Apply(query.Collection, query.Pipeline) {
				require.NoError(t, scoped.Validate())
			}
		}
		require.Equal(t, original, stage)
	})
}
