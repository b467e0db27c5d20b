package format

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

func TestACustomLayoutIsUsedEverywhere(t *testing.T) {
	s := newShop(t)
	layout := view.Layout{ViewsCollection: "rollups", PartitionField: "tenant", StatusField: "health"}
	s.Update("orders", `{}`, `{"$rename": {"_part": "tenant"}}`)
	s.Update("orders", `{}`, `{"$set": {"_part": "data"}}`)
	for name, fields := range map[string]string{"copies": `"pipeline": [{"$match": {"item": "tea"}}]`, "totals": `"collections": ["copies"]`} {
		_, err := s.DB.Collection("rollups").InsertOne(s.Context(), s.document(name, `"_part": null, "tenant": "a", `+fields))
		require.NoError(t, err)
	}
	s.Start(actors.Config{Layout: layout, GenerationGrace: shortGrace})
	require.NoError(t, s.Engine.CatchUp(s.Context(), view.Named("totals")))
	s.Update("orders", `{"_id": 4}`, `{"$set": {"tenant": "a"}}`)
	require.NoError(t, s.Engine.CatchUp(s.Context(), view.Named("totals")))

	rows, _ := s.read(view.Reader{Database: s.DB, Layout: layout}, "totals")
	s.requireSame([]string{`{"_id": "tea", "total": 103}`}, rows)
	require.Len(t, s.find("copies", `{"tenant": "a", "_part": "data"}`), 3)
	require.Len(t, s.find("rollups", `{"health.state": "ok"}`), 2)
	s.requireSame([]string{`{"_id": 1}`, `{"tenant": 1, "_viewGen": 1}`}, s.indexes("totals"))
	names, err := s.DB.ListCollectionNames(s.Context(), raw.D())
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"orders", "rollups", "rollups_engine", "copies", "totals"}, names)
	s.Delete("rollups", `{}`)
	s.awaitCount("copies", `{}`, 0)
}

func flatID(partition view.Partition, generation bson.ObjectID, id bson.RawValue) bson.RawValue {
	return raw.Value(fmt.Sprint(partition, "/", generation.Hex(), "/", view.IDOf(id)))
}

func withoutGeneration(partition view.Partition, _ bson.ObjectID, id bson.RawValue) bson.RawValue {
	return raw.Value(fmt.Sprint(partition, "/", view.IDOf(id)))
}

func TestTargetIDMakesTheStoredID(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.define("repeated", `"pipeline": [{"$project": {"_id": "$item"}}]`)
	s.define("sum", sumOf("totals"))
	s.start(actors.Config{})
	s.Engine.Close()
	s.start(actors.Config{TargetID: flatID})
	s.raise()
	prefix := "a/" + s.Status("totals").Generation.Hex()
	s.requireRows("totals", `{"_id": "`+prefix+`/tea", "total": 4}`, `{"_id": "`+prefix+`/rice", "total": 10}`)
	s.requireRows("sum", `{"_id": "a/`+s.Status("sum").Generation.Hex()+`/null", "total": 14}`)
	require.Len(t, s.find("repeated", `{"_id": {"$type": "string"}}`), 3)
	require.Len(t, s.find("repeated", `{}`), 3)
}

func TestATargetIDThatCollidesAcrossPartitionsOverwritesNothing(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{TargetID: func(_ view.Partition, _ bson.ObjectID, id bson.RawValue) bson.RawValue { return id }})
	s.define("of b", `"_part": "b", "targetCollection": "totals"`)
	s.requireErrored("of b", "TargetID")
	s.requireRows("totals", tea, rice)

	s.Update("orders", `{"_id": 4}`, `{"$set": {"item": "salt"}}`)
	s.requireRows("of b", `{"_id": "salt", "total": 100}`)
	s.Update("orders", `{"_id": 4}`, `{"$set": {"item": "rice"}}`)
	s.requireErrored("of b", "TargetID", `{"_id": "salt", "total": 100}`)
	s.requireRows("totals", tea, rice)
}

func TestATargetIDThatCollidesWithinAResultIsAnError(t *testing.T) {
	s := newShop(t)
	s.define("at once", ``)
	s.define("later", `"_part": "b"`)
	s.start(actors.Config{TargetID: func(view.Partition, bson.ObjectID, bson.RawValue) bson.RawValue { return raw.Value("same") }})
	s.requireErrored("at once", "TargetID")
	s.Insert("orders", `{"_id": 5, "_part": "b", "item": "salt", "price": 1}`)
	s.requireErrored("later", "TargetID", `{"_id": "same", "total": 100}`)
}

func TestATargetIDWithoutTheGenerationWorksUntilANewOneIsNeeded(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{TargetID: withoutGeneration, MaxTransactionRows: 1})
	s.raise()
	kept := []string{`{"_id": "a/tea", "total": 4}`, `{"_id": "a/rice", "total": 10}`}
	s.requireRows("totals", kept...)
	s.edit("totals", counts)
	s.requireErrored("totals", "TargetID", kept...)
}

func TestScopeReplacesTheGuard(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.define("refused", `"_part": "b"`)
	expensive := mongotest.Pipeline(t, `[{"$match": {"_part": "a", "price": {"$gt": 1}}}]`)
	s.start(actors.Config{Scope: func(d view.Definition) ([]bson.Raw, error) {
		if d.Partition.String() != "a" {
			return nil, errors.New("the tenant is suspended")
		}
		return slices.Concat(expensive, d.Pipeline), nil
	}})
	s.requireRows("totals", `{"_id": "tea", "total": 2}`, rice)
	s.requireErrored("refused", "the tenant is suspended")
	s.raise()
	s.requireRows("totals", `{"_id": "tea", "total": 4}`, rice)
	require.Equal(t, view.ModeFull, s.Status("totals").Mode)
}
