package format

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/view"
)

// sumOf is the fields of a view that adds up the totals of another's target.
func sumOf(target string) string {
	return `"collections": ["` + target + `"], "pipeline": [{"$group": {"_id": null, "total": {"$sum": "$total"}}}]`
}

// joinOf is the fields of a view that reads both a plain source and another's target.
func joinOf(target string) string {
	return `"collections": ["orders", "` + target + `"], "pipeline": [{"$match": {"_id": 1}},
		{"$lookup": {"from": "` + target + `", "localField": "item", "foreignField": "_id.id", "as": "all"}}, {"$project": {"total": {"$sum": "$all.total"}}}]`
}

func TestACycleDoesNotRunUntilItEnds(t *testing.T) {
	s := newShop(t)
	s.define("first", sumOf("second"))
	s.define("second", sumOf("first"))
	s.define("itself", sumOf("itself"))
	s.define("below", sumOf("second"))
	s.define("apart", ``)
	s.start(actors.Config{})
	for _, name := range []string{"first", "second", "itself"} {
		require.Equal(t, view.StateCycle, s.Status(name).State, name)
		require.Empty(t, s.Status(name).LastError, name)
	}
	s.requireErrored("below", "the upstream view second is in a cycle")
	s.requireRows("apart", tea, rice)

	s.edit("first", `"collections": ["apart"]`)
	s.requireRows("below", `{"_id": null, "total": 13}`)

	s.edit("apart", `"collections": ["below"]`)
	s.Settle()
	for _, name := range []string{"apart", "first", "second", "below"} {
		require.Equal(t, view.StateCycle, s.Status(name).State, name)
	}
	require.Len(t, s.find("apart", inGeneration(s.Status("apart").Generation)), 2, "the rows stay")
}

func TestViewsOfDifferentPartitionsMakeNoCycle(t *testing.T) {
	s := newShop(t)
	s.define("there", `"targetCollection": "x", "collections": ["y"]`)
	s.define("back", `"_part": "b", "targetCollection": "y", "collections": ["x"]`)
	s.Insert("y", `{"_part": "a", "item": "tea", "price": 3}`)
	s.start(actors.Config{})
	s.requireRows("there", tea)
	s.requireRows("back")
}

func TestAnUpstreamErrorIsToldByNameAndHealsDownTheChain(t *testing.T) {
	s := newShop(t)
	s.define("totals", `"pipeline": [{"$group": {"_id": "$item", "total": {"$sum": {"$toInt": "$price"}}}}]`)
	s.define("sum", sumOf("totals"))
	s.define("sum again", sumOf("sum"))
	s.define("joined", joinOf("totals"))
	s.start(actors.Config{})

	s.Update("orders", `{"_id": 2}`, `{"$set": {"price": "two"}}`)
	s.requireErrored("sum", "the upstream view totals is errored", `{"_id": null, "total": 13}`)
	s.requireErrored("sum again", "the upstream view sum is errored", `{"_id": null, "total": 13}`)
	s.requireErrored("joined", "the upstream view totals is errored", `{"_id": 1, "total": 3}`)

	// No row of the upstream view changes, only its state.
	s.Update("orders", `{"_id": 2}`, `{"$set": {"price": "2"}}`)
	s.requireRows("sum again", `{"_id": null, "total": 13}`)
	s.requireRows("joined", `{"_id": 1, "total": 3}`)
}

func TestTheLaterOfTwoViewsOnOneTargetIsErrored(t *testing.T) {
	s := newShop(t)
	const other = `"targetCollection": "totals", "pipeline": [{"$count": "orders"}]`
	s.define("totals", ``)
	s.define("of b", `"_part": "b", `+other)
	s.start(actors.Config{GenerationGrace: shortGrace})
	// It is the later one, though its name sorts first.
	s.define("another", other)
	for range 2 {
		s.requireErrored("another", `the view totals of the same partition already writes to "totals"`)
		s.requireRows("totals", tea, rice)
		s.requireRows("of b", `{"orders": 1}`)
		s.Engine.Close()
		s.Start(actors.Config{GenerationGrace: shortGrace})
	}
	s.drop("totals")
	s.requireRows("another", `{"orders": 3}`)
	s.awaitCount("totals", `{"_part": "a"}`, 1)
}

func TestAnOlderViewThatMovesOntoATargetIsTheLaterOne(t *testing.T) {
	s := newShop(t)
	s.define("older", `"pipeline": [{"$count": "orders"}]`)
	s.define("totals", ``)
	s.start(actors.Config{})
	s.edit("older", `"targetCollection": "totals"`)
	for range 2 {
		s.requireErrored("older", "already writes")
		s.requireRows("totals", tea, rice)
		s.Engine.Close()
		s.Start(actors.Config{})
	}
}

func TestACopyOfAViewsDocumentTakesNothingFromIt(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.Command(`{"aggregate": "_aggregations", "pipeline": [{"$set": {"_id": "copy"}}, {"$merge": "_aggregations"}], "cursor": {}}`)
	s.requireErrored("copy", "already writes", tea, rice)
	s.edit("copy", `"_part": "b"`)
	s.requireRows("copy", `{"_id": "tea", "total": 100}`)
	s.drop("copy")
	s.awaitCount("totals", `{"_part": "b"}`, 0)
	s.outlastGrace()
	s.requireRows("totals", tea, rice)
}

func TestADependantSeesOnlyTheCurrentGenerationOfItsPartition(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.define("of b", `"_part": "b", "targetCollection": "totals"`)
	s.define("items", `"collections": ["totals"], "pipeline": [{"$project": {"_id": "$_id.id", "total": 1}}]`)
	s.define("joined", joinOf("totals"))
	s.define("everyone", `"_part": null, "partitioning": "none", `+sumOf("totals"))
	s.start(actors.Config{MaxTransactionRows: 1})
	s.requireRows("items", tea, rice)

	s.edit("totals", `"pipeline": [{"$group": {"_id": "$item", "total": {"$sum": 1}}}]`)
	s.requireRows("items", `{"_id": "tea", "total": 2}`, `{"_id": "rice", "total": 1}`)
	require.Len(t, s.find("totals", `{"_part": "a"}`), 4, "the replaced generation is still there")
	s.requireRows("joined", `{"_id": 1, "total": 2}`)
	s.requireRows("everyone", `{"_id": null, "total": 103}`)
}

func TestDependantsFollowAnUpstreamViewThatGoesAway(t *testing.T) {
	for name, remove := range map[string]func(shop){
		"deleted":    func(s shop) { s.drop("totals") },
		"moved":      func(s shop) { s.edit("totals", `"_part": "b"`) },
		"retargeted": func(s shop) { s.edit("totals", `"targetCollection": "elsewhere"`) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.define("totals", ``)
			s.define("sum", sumOf("totals"))
			s.define("joined", joinOf("totals"))
			s.start(actors.Config{GenerationGrace: shortGrace})
			remove(s)
			s.awaitCount("totals", `{"_part": "a"}`, 0)
			s.requireRows("sum")
			s.requireRows("joined", `{"_id": 1, "total": 0}`)

			s.define("successor", `"targetCollection": "totals"`)
			s.requireRows("sum", `{"_id": null, "total": 13}`)
			s.requireRows("joined", `{"_id": 1, "total": 3}`)
		})
	}
}
