package format

import (
	"fmt"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestStatusHasItsFieldsAndTypes(t *testing.T) {
	s := newShop(t)
	s.define("totals", `"owner": {"team": "sales"}`)
	before, started := s.find(rig.Views, `{}`)[0], time.Now()
	s.start(actors.Config{})

	var others bson.D
	types := map[string]bson.Type{}
	for name, v := range raw.Fields(s.find(rig.Views, `{}`)[0]) {
		if name != "_materializerStatus" {
			others = append(others, bson.E{Key: name, Value: v})
			continue
		}
		for field, v := range raw.Children(v) {
			types[field] = v.Type
		}
	}
	require.Equal(t, before, raw.Encode(others), "the engine writes under one field only")
	require.Equal(t, map[string]bson.Type{
		"state": bson.TypeString, "at": bson.TypeDouble, "generation": bson.TypeObjectID, "asOf": bson.TypeTimestamp,
		"seq": bson.TypeInt64, "mode": bson.TypeString, "definition": bson.TypeString,
	}, types)
	require.WithinRange(t, time.UnixMilli(int64(s.Status("totals").At)), started.Truncate(time.Millisecond), time.Now())
}

func TestStatusTellsTheMode(t *testing.T) {
	s := newShop(t)
	s.define("incremental", ``)
	s.define("partial", `"pipeline": [{"$group": {"_id": "$item", "total": {"$sum": "$price"}}}, {"$bucketAuto": {"groupBy": "$total", "buckets": 2}}]`)
	s.define("full", `"pipeline": [{"$sample": {"size": 10}}]`)
	s.start(actors.Config{})
	s.raise()
	s.RequireExact()
	for _, mode := range []view.Mode{view.ModeIncremental, view.ModePartial, view.ModeFull} {
		require.Equal(t, mode, s.Status(string(mode)).Mode)
	}
}

func TestSeqGrowsAcrossRestartsAndDefinitionFollowsEdits(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{})
	first := s.Status("totals")
	s.Engine.Close()
	s.raise()
	s.start(actors.Config{})
	second := s.Status("totals")
	require.Greater(t, second.Seq, first.Seq)
	require.True(t, second.AsOf.After(first.AsOf))
	require.Equal(t, first.Definition, second.Definition)

	s.Engine.Close()
	s.start(actors.Config{SharedSources: []string{"orders"}})
	require.NotEqual(t, second.Definition, s.Status("totals").Definition, "an option that bears on the rows counts")
	s.requireRows("totals", `{"_id": "tea", "total": 104}`, rice)

	s.Engine.Close()
	s.edit("totals", `"pipeline": [{"$count": "orders"}]`)
	s.start(actors.Config{})
	s.requireRows("totals", `{"orders": 3}`)
}

func TestViewsAreAddedEditedAndDeletedLive(t *testing.T) {
	s := newShop(t)
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.define("totals", ``)
	s.requireRows("totals", tea, rice)

	s.Update(rig.Views, `{}`, `{"$set": {"pipeline.0.$group.total": {"$max": "$price"}}}`)
	s.requireRows("totals", `{"_id": "tea", "total": 2}`, rice)

	s.Insert("refunds", `{"_id": 1, "_part": "a", "item": "salt", "price": 4}`)
	s.edit("totals", `"collections": ["refunds"]`)
	s.Update("refunds", `{}`, `{"$set": {"price": 5}}`)
	s.requireRows("totals", `{"_id": "salt", "total": 5}`)

	s.TakeRuns()
	s.edit("totals", `"comment": "the application's own field"`)
	s.raise()
	s.Settle()
	require.Empty(t, s.TakeRuns())

	s.drop("totals")
	require.ErrorIs(t, s.Engine.CatchUp(s.Context(), view.Named("totals")), view.ErrNotFound)
	s.awaitCount("totals", `{}`, 0)
}

func TestARemovedOrDamagedStatusIsWrittenAgain(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: shortGrace})
	for _, update := range []string{
		`{"$unset": {"_materializerStatus": true}}`,
		`{"$set": {"_materializerStatus": "fine"}}`,
		`{"$set": {"_materializerStatus": null}}`,
		`{"$set": {"_materializerStatus.generation": 5}}`,
		`{"$set": {"_materializerStatus.state": "errored"}}`,
	} {
		seq := s.Status("totals").Seq
		s.Update(rig.Views, `{}`, update)
		s.requireRows("totals", tea, rice)
		require.Greater(t, s.Status("totals").Seq, seq, update)
		s.awaitCount("totals", `{}`, 2)
	}
}

func TestABadDefinitionErrorsItsViewAlone(t *testing.T) {
	s := newShop(t)
	s.Command(`{"create": "a mongodb view", "viewOn": "orders", "pipeline": []}`)
	s.Command(`{"create": "collated", "collation": {"locale": "en", "strength": 2}}`)
	s.Command(`{"create": "capped", "capped": true, "size": 4096}`)
	bad := []struct{ fields, cause string }{
		{`"_part": null`, "no partition"},
		{`"_part": ["a"]`, "string, ObjectId, integer or UUID"},
		{`"_part": {"$numberDouble": "1.5"}`, "string, ObjectId, integer or UUID"},
		{`"partitioning": "none"`, "both"},
		{`"_part": null, "partitioning": "some"`, "some"},
		{`"collections": null`, "collections"},
		{`"collections": []`, "collections"},
		{`"collections": ["orders", 1]`, "collections"},
		{`"pipeline": null`, "pipeline"},
		{`"pipeline": {"$match": {}}`, "pipeline"},
		{`"pipeline": ["$match"]`, "pipeline"},
		{`"pipeline": [{}]`, "stage"},
		{`"pipeline": [{"$match": {}, "$limit": 1}]`, "stage"},
		{`"pipeline": [{"$out": "elsewhere"}]`, "$out"},
		{`"pipeline": [{"$frobnicate": 1}]`, "$frobnicate"},
		{`"pipeline": [{"$unionWith": "secrets"}]`, "secrets"},
		{`"pipeline": [{"$group": {"total": {"$sum": 1}}}]`, "_id"},
		{`"pipeline": [{"$set": {"x": {"$nonsense": 1}}}]`, "$nonsense"},
		{`"targetCollection": null`, "targetCollection"},
		{`"targetCollection": ""`, "targetCollection"},
		{`"targetCollection": "system.views"`, "targetCollection"},
		{`"targetCollection": "_aggregations"`, "belongs to the engine"},
		{`"targetCollection": "_aggregations_engine"`, "belongs to the engine"},
		{`"targetCollection": "prices"`, "shared source"},
		{`"targetCollection": "a mongodb view"`, "MongoDB view"},
		{`"targetCollection": "collated"`, "collation"},
		{`"targetCollection": "capped"`, "capped"},
		{`"sourceFields": ["price"]`, "sourceFields"},
		{`"indexes": [{"total": "sideways"}]`, "index"},
		{`"refreshEvery": "often"`, "refreshEvery"},
		{`"paused": "yes"`, "paused"},
	}
	for i, b := range bad {
		s.define(fmt.Sprint("bad", i), b.fields)
	}
	s.define("totals", ``)
	s.start(actors.Config{SharedSources: []string{"prices"}})
	for i, b := range bad {
		status := s.Status(fmt.Sprint("bad", i))
		require.Equal(t, view.StateErrored, status.State, b.fields)
		require.Contains(t, status.LastError, b.cause, b.fields)
	}
	s.raise()
	s.requireRows("totals", `{"_id": "tea", "total": 4}`, rice)
}

func TestABadEditKeepsTheLastGoodRowsAndHeals(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: shortGrace})
	good := s.document("totals", ``)
	for fields, cause := range map[string]string{
		`"pipeline": 5`: "pipeline", `"pipeline": [{"$merge": "x"}]`: "$merge", `"targetCollection": 5`: "targetCollection", `"_part": true`: "partition",
	} {
		s.edit("totals", fields)
		require.ErrorIs(t, s.Engine.CatchUp(s.Context(), view.Named("totals")), actors.ErrErrored)
		require.Contains(t, s.Status("totals").LastError, cause)
		s.outlastGrace()
		require.Len(t, s.find("totals", inGeneration(s.Status("totals").Generation)), 2, fields)

		_, err := s.DB.Collection(rig.Views).UpdateByID(s.Context(), "totals", raw.D("$set", good))
		require.NoError(t, err)
		s.requireRows("totals", tea, rice)
	}
}

func TestADocumentThatFailsTheExpressionErrorsItsPartitionAlone(t *testing.T) {
	s := newShop(t)
	const inverse = `"targetCollection": "inverse", "pipeline": [{"$match": {"item": "tea"}}, {"$project": {"per": {"$divide": [100, "$price"]}}}]`
	s.define("of a", inverse)
	s.define("of b", `"_part": "b", `+inverse)
	s.start(actors.Config{})
	good := s.Status("of a")

	s.Update("orders", `{"_id": {"$in": [1, 4]}}`, `{"$inc": {"price": -1}}`)
	s.requireErrored("of a", "$divide", `{"_id": 1, "per": 100.0}`, `{"_id": 2, "per": 50.0}`)
	require.Equal(t, good.AsOf, s.Status("of a").AsOf)
	s.RequireExact()

	s.Update("orders", `{"_id": 2}`, `{"$set": {"price": 4}}`)
	s.Update("orders", `{"_id": 1}`, `{"$set": {"item": "air"}}`)
	s.requireRows("of a", `{"_id": 2, "per": 25.0}`)
}

func TestAResultPastMaxRowsIsErroredUntilItShrinks(t *testing.T) {
	s := newShop(t)
	s.define("incremental", ``)
	s.define("full", `"pipeline": [{"$sample": {"size": 10}}, {"$group": {"_id": "$item", "total": {"$sum": "$price"}}}]`)
	s.define("too long at once", `"pipeline": []`)
	s.start(actors.Config{MaxRows: 2})
	s.requireErrored("too long at once", "maxRows (2)")

	s.Insert("orders", `{"_id": 5, "_part": "a", "item": "salt", "price": 7}`)
	s.requireErrored("incremental", "maxRows (2)", tea, rice)
	s.requireErrored("full", "maxRows (2)", tea, rice)

	s.Delete("orders", `{"item": "tea"}`)
	s.RequireExact()
}

func TestARunPastMaxTimeIsErroredUntilItIsQuick(t *testing.T) {
	s := newShop(t)
	// The work grows with the square of rounds.
	s.define("slow", `"pipeline": [{"$match": {"item": "rice"}}, {"$set": {"round": {"$range": [0, {"$ifNull": ["$rounds", 1]}]}}}, {"$unwind": "$round"},
		{"$group": {"_id": "$item", "total": {"$sum": {"$add": ["$price", {"$sum": {"$range": [0, "$round"]}}]}}}}]`)
	s.start(actors.Config{MaxTime: time.Second})
	s.Update("orders", `{"_id": 3}`, `{"$set": {"rounds": 100000}}`)
	s.requireErrored("slow", "maxTime (1s)", rice)
	s.Update("orders", `{"_id": 3}`, `{"$unset": {"rounds": true}}`)
	s.requireRows("slow", rice)
}

func TestAPausedViewKeepsItsRowsAndSaysSo(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.define("born paused", `"paused": true`)
	s.define("sum", `"collections": ["totals"], "pipeline": [{"$group": {"_id": null, "total": {"$sum": "$total"}}}]`)
	s.start(actors.Config{})
	require.True(t, s.Status("born paused").Paused)
	require.Empty(t, s.Status("born paused").State)

	s.edit("totals", `"paused": true`)
	s.raise()
	for range 2 {
		s.requireRows("totals", tea, rice)
		require.True(t, s.Status("totals").Paused)
		require.ErrorIs(t, s.Engine.CatchUp(s.Context(), view.Named("totals")), actors.ErrPaused)
		require.ErrorIs(t, s.Engine.CatchUp(s.Context(), view.Named("sum")), actors.ErrPaused)
		s.Engine.Close()
		s.Start(actors.Config{})
	}

	s.edit("totals", `"paused": false`)
	s.requireRows("sum", `{"_id": null, "total": 14}`)
	require.False(t, s.Status("totals").Paused)
}

func TestRefreshEveryRunsAViewWithNoEvent(t *testing.T) {
	s := newShop(t)
	s.define("clock", `"refreshEvery": "100ms", "pipeline": [{"$match": {"_id": 1}}, {"$project": {"now": "$$NOW"}}]`)
	s.start(actors.Config{})
	first := s.find("clock", `{}`)[0].Lookup("now").Time()
	s.await("the time moves on", func() bool { return s.find("clock", `{}`)[0].Lookup("now").Time().Sub(first) > 300*time.Millisecond })
}

func TestAViewThatChangesWithNoEventRunsEachMinuteByDefault(t *testing.T) {
	s := newShop(t)
	s.Command(`{"create": "readings", "timeseries": {"timeField": "at", "metaField": "_part"}}`)
	const reading = `{"_part": "a", "at": {"$date": "2030-01-01T00:00:00Z"}, "item": "heat", "price": 20}`
	s.Insert("readings", reading)
	s.define("series", `"collections": ["readings"]`)
	s.define("clock", `"pipeline": [{"$match": {"_id": 1}}, {"$project": {"now": "$$NOW"}}]`)
	clock := clockwork.NewFakeClock()
	s.start(actors.Config{Clock: clock})
	s.requireRows("series", `{"_id": "heat", "total": 20}`)
	seq := s.Status("clock").Seq

	s.Insert("readings", reading)
	clock.Advance(59 * time.Second)
	s.requireRows("series", `{"_id": "heat", "total": 20}`)
	require.Equal(t, seq, s.Status("clock").Seq)

	clock.Advance(time.Second)
	s.await("both have run", func() bool { return s.Status("clock").Seq > seq && len(s.find("series", `{"total": 40}`)) == 1 })
}
