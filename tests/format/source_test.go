package format

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

func TestAChangeThatNoViewReadsCostsNoQuery(t *testing.T) {
	s := newShop(t)
	s.Update("orders", `{"_id": 1}`, `{"$set": {"lines": [{"price": 1, "note": "x"}]}}`)
	s.define("totals", ``)
	s.define("lines", `"pipeline": [{"$project": {"total": {"$sum": "$lines.price"}}}]`)
	s.Insert("unread", `{"_part": "a"}`)
	var config actors.Config
	spy := s.spyOn(&config)
	s.start(config)
	const reads = "aggregate orders"
	require.NotEmpty(t, spy.take(reads))
	s.TakeRuns()

	s.Update("orders", `{}`, `{"$set": {"note": "gift", "priced": true}}`)
	s.Update("orders", `{"_id": 1}`, `{"$set": {"lines.0.note": "y"}, "$unset": {"note": true}}`)
	s.Insert("orders", `{"_id": 5, "_part": "b", "item": "tea", "price": 1}`)
	s.Insert("unread", `{"_part": "a"}`)
	s.Settle()
	require.Empty(t, s.TakeRuns())
	require.Empty(t, spy.take(reads, "find orders"))
}

func TestAnUpdateMattersAboveAtAndBelowAPathThatIsRead(t *testing.T) {
	s := newShop(t)
	s.define("places", `"sourceFields": {"orders": ["ship.to"]}, "pipeline": [{"$project": {"to": "$ship.to", "price": 1}}]`)
	s.start(actors.Config{})
	for _, update := range []string{
		`{"$set": {"ship": {"to": {"city": "Oslo"}}}}`,
		`{"$set": {"ship.to.city": "Bergen"}}`,
		`{"$set": {"ship.to": [1, 2]}}`,
		`{"$set": {"ship.to.1": 3}}`,
		`{"$unset": {"ship": true}}`,
		`{"$set": {"price": 8}}`, // It is not listed, but the planner sees it read.
		`{"$set": {"_part": "b"}}`,
	} {
		// A wait would itself start a pass.
		seq := s.Status("places").Seq
		s.Update("orders", `{"_id": 1}`, update)
		s.await("it runs for "+update, func() bool { return s.Status("places").Seq > seq })
		require.NoError(t, s.Oracle.Check(s.Context(), view.Named("places")), update)
	}
}

func TestAnUpdateThatSourceFieldsLeavesOutCountsInTheNextPass(t *testing.T) {
	s := newShop(t)
	s.define("copies", `"sourceFields": {"orders": ["price"]}, "pipeline": []`)
	s.define("witness", `"pipeline": []`)
	s.start(actors.Config{})
	seq := s.Status("copies").Seq

	s.Update("orders", `{"_id": 2}`, `{"$set": {"note": "gift"}}`)
	require.NoError(t, s.Engine.CatchUp(s.Context(), view.Named("witness")))
	require.Equal(t, seq, s.Status("copies").Seq)

	s.raise()
	s.await("it runs", func() bool { return s.Status("copies").Seq > seq })
	require.NoError(t, s.Oracle.Check(s.Context(), view.Named("copies")))
}

func TestStorageDocumentsLoseTheirTombstonesAndBookkeeping(t *testing.T) {
	unknown := func(string) (view.Partition, bool) { return view.NoPartition, false }
	for name, sources := range map[string]map[string]router.StorageMapping{
		"not named": nil, "identity": {"items": router.SamePartition}, "unknown": {"items": unknown},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.Insert("items",
				`{"_id": "a\u001flive", "_part": "a", "_seq": 1, "n": 1}`,
				`{"_id": "a\u001fdead", "_part": "a", "_seq": 2, "_tomb": true, "n": 2}`,
				`{"_id": "b\u001flive", "_part": "b", "_seq": 3, "n": 3}`,
				`{"_id": "plain", "_part": "a", "_seq": 4, "_tomb": true}`)
			s.define("copies", `"collections": ["items"], "sourceFields": {"items": ["n"]}, "pipeline": []`)
			s.start(actors.Config{StorageSources: sources})
			const plain = `{"_id": "plain", "_seq": 4, "_tomb": true}`
			s.requireRows("copies", `{"_id": "a\u001flive", "n": 1}`, plain)

			s.Update("items", `{"n": 1}`, `{"$set": {"_tomb": true}, "$inc": {"_seq": 1}}`)
			s.awaitCount("copies", `{}`, 1)
			s.Update("items", `{"n": 2}`, `{"$set": {"_tomb": false}}`)
			s.awaitCount("copies", `{}`, 2)
			s.requireRows("copies", `{"_id": "a\u001fdead", "n": 2}`, plain)
			s.Delete("items", `{"_part": "a"}`)
			s.requireRows("copies")
		})
	}
}

func TestAStorageSourceIsRoutedWithNoRead(t *testing.T) {
	s := newShop(t)
	s.Insert("items", `{"_id": "shard-a\u001f1", "_part": "a", "item": "tea", "price": 1}`, `{"_id": "shard-b\u001f1", "_part": "b", "item": "tea", "price": 1}`)
	s.define("totals", `"collections": ["items"]`)
	config := actors.Config{StorageSources: map[string]router.StorageMapping{
		"items": func(shard string) (view.Partition, bool) { return router.SamePartition(shard[len("shard-"):]) },
	}}
	spy := s.spyOn(&config)
	s.start(config)
	spy.take()
	s.Update("items", `{"_part": "b"}`, `{"$inc": {"price": 1}}`)
	s.Delete("items", `{"_part": "b"}`)
	s.Settle()
	require.Empty(t, spy.take("aggregate items", "find items"))
	s.Update("items", `{"_part": "a"}`, `{"$set": {"price": 3}}`)
	s.requireRows("totals", tea)
}

func TestASharedSourceIsReadWholeByEveryPartition(t *testing.T) {
	s := newShop(t)
	s.Insert("taxes", `{"_id": "tea", "rate": 1}`, `{"_id": "rice", "_part": "b", "rate": 2}`)
	for _, partition := range []string{"a", "b"} {
		s.define(partition, fmt.Sprintf(`"_part": %q, "collections": ["orders", "taxes"], "pipeline": [
			{"$lookup": {"from": "taxes", "localField": "item", "foreignField": "_id", "as": "tax"}},
			{"$group": {"_id": null, "rates": {"$sum": {"$sum": "$tax.rate"}}}}]`, partition))
	}
	s.start(actors.Config{SharedSources: []string{"taxes"}})
	s.requireRows("a", `{"_id": null, "rates": 4}`)
	s.Update("taxes", `{"_id": "tea"}`, `{"$set": {"rate": 5}}`)
	s.requireRows("a", `{"_id": null, "rates": 12}`)
	s.requireRows("b", `{"_id": null, "rates": 5}`)
}

func TestPartitioningNoneReadsWholeCollections(t *testing.T) {
	s := newShop(t)
	s.define("all", `"_part": null, "partitioning": "none", "targetCollection": "totals"`)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.TakeRuns()
	s.Insert("orders", `{"_id": 5, "item": "tea", "price": 1000}`, `{"_id": 6, "_part": ["a"], "item": "tea", "price": 10000}`)
	s.Update("orders", `{"_id": 4}`, `{"$set": {"_part": "c", "price": 200}}`)
	s.requireRows("all", `{"_id": "tea", "total": 11203}`, rice)
	s.requireIncremental()
	require.Len(t, s.find("totals", `{"_part": {"$type": "null"}, "_id.partition": {"$type": "null"}}`), 2)
	s.drop("all")
	s.awaitCount("totals", `{}`, 2)
	s.requireRows("totals", tea, rice)
}

func TestAMongoDBViewIsScopedAndFollowedAsASource(t *testing.T) {
	s := newShop(t)
	s.define("totals", `"collections": ["summed"], "pipeline": []`)
	s.start(actors.Config{})
	s.requireRows("totals")

	s.Command(`{"create": "summed", "viewOn": "orders", "pipeline": [{"$group": {"_id": "$item", "total": {"$sum": "$price"}}}]}`)
	s.requireRows("totals", tea, rice)
	s.TakeRuns()
	s.raise()
	s.requireRows("totals", `{"_id": "tea", "total": 4}`, rice)
	s.requireIncremental()

	s.Command(`{"collMod": "summed", "viewOn": "orders", "pipeline": [{"$count": "orders"}]}`)
	s.requireRows("totals", `{"orders": 3}`)
	s.Engine.Close()
	s.Command(`{"collMod": "summed", "viewOn": "orders", "pipeline": [{"$count": "n"}]}`)
	s.Start(actors.Config{})
	s.requireRows("totals", `{"n": 3}`)
	s.Command(`{"drop": "summed"}`)
	s.requireRows("totals")
}

func TestACollationGroupsKeysButNeverMergesPartitions(t *testing.T) {
	s := newShop(t)
	s.Command(`{"create": "folded", "collation": {"locale": "en", "strength": 2}}`)
	s.Insert("folded", `{"_id": 1, "_part": "a", "item": "tea", "price": 1}`, `{"_id": 2, "_part": "A", "item": "tea", "price": 50}`)
	const counted = `"collections": ["folded"], "targetCollection": "totals", "pipeline": [{"$group": {"_id": "$item", "total": {"$sum": "$price"}}}, {"$unset": "_id"}]`
	s.define("lower", counted)
	s.define("upper", `"_part": "A", `+counted)
	s.start(actors.Config{})
	s.Insert("folded", `{"_id": 3, "_part": "a", "item": "TEA", "price": 2}`)
	s.requireRows("lower", `{"total": 3}`)
	s.Update("folded", `{"_id": 1}`, `{"$set": {"_part": "A"}}`)
	s.requireRows("lower", `{"total": 2}`)
	s.requireRows("upper", `{"total": 51}`)
}

func TestACappedSourceIsFollowedThroughEvictions(t *testing.T) {
	s := newShop(t)
	s.Command(`{"create": "recent", "capped": true, "size": 4096, "max": 2}`)
	s.define("totals", `"collections": ["recent"]`)
	s.start(actors.Config{})
	for price := range 3 {
		s.Insert("recent", fmt.Sprintf(`{"_part": "a", "item": "tea", "price": %d}`, []int{50, 1, 2}[price]))
	}
	s.requireRows("totals", tea)
}
