package format

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

const (
	ledger = "_aggregations_engine"
	// counts changes both rows of the usual view.
	counts = `"pipeline": [{"$group": {"_id": "$item", "total": {"$sum": 1}}}]`
)

func TestOnlyALargeChangeMakesANewGenerationUnderALease(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{MaxTransactionRows: 1})
	first := s.Status("totals")
	s.raise()
	s.RequireExact()
	require.Equal(t, first.Generation, s.Status("totals").Generation, "the rows that change count, not all rows")

	stream, err := s.DB.Collection(rig.Views).Watch(s.Context(), mongo.Pipeline{raw.D("$match", raw.D("updateDescription.updatedFields._materializerStatus", raw.D("$exists", true)))})
	require.NoError(t, err)
	defer stream.Close(s.Context())
	began := s.serverTime()
	s.edit("totals", counts)
	s.RequireExact()
	second := s.Status("totals")
	require.NotEqual(t, first.Generation, second.Generation)
	require.Nil(t, second.Lease)
	require.Equal(t, first.Generation, second.Previous.Generation)
	require.WithinRange(t, second.Previous.FlippedAt, began, s.serverTime())
	require.Len(t, s.find("totals", inGeneration(first.Generation)), 2)

	require.True(t, stream.Next(s.Context()))
	leased := view.Layout{}.ParseStatus(stream.Current.Lookup("updateDescription", "updatedFields").Document())
	require.Equal(t, first.Generation, leased.Generation)
	require.Equal(t, second.Generation, leased.Lease.Generation)
	require.NotEmpty(t, leased.Lease.Owner)
	require.WithinRange(t, leased.Lease.Until.Add(-actors.DefaultPassLease), began, second.Previous.FlippedAt)
}

func TestEveryReplacedGenerationStaysForTheGraceTime(t *testing.T) {
	const grace = time.Second
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{MaxTransactionRows: 1, GenerationGrace: grace})
	var replaced []view.Previous
	for factor := range 3 {
		s.edit("totals", fmt.Sprintf(`"pipeline": [{"$group": {"_id": "$item", "total": {"$sum": %d}}}]`, factor))
		s.Settle()
		replaced = append(replaced, *s.Status("totals").Previous)
	}
	for _, previous := range replaced {
		s.awaitCount("totals", inGeneration(previous.Generation), 0)
		require.GreaterOrEqual(t, s.serverTime().Sub(previous.FlippedAt), grace)
	}
	s.RequireExact()
	s.awaitCount(ledger, `{"view": "totals"}`, 1)
}

func TestAnotherHoldersLeaseIsAwaitedAndItsRowsAreRemoved(t *testing.T) {
	s := newShop(t)
	abandoned, until := bson.NewObjectID(), s.serverTime().Add(time.Second)
	s.define("totals", fmt.Sprintf(`"_materializerStatus": {"lease": {"owner": "gone", "generation": {"$oid": %q}, "until": {"$date": %q}}}`,
		abandoned.Hex(), until.UTC().Format("2006-01-02T15:04:05.000Z")))
	s.Insert("totals", originalRow(abandoned, "half written", 1))
	s.start(actors.Config{GenerationGrace: shortGrace})
	require.False(t, s.serverTime().Before(until))
	s.requireRows("totals", tea, rice)
	require.Nil(t, s.Status("totals").Lease)
	s.awaitCount("totals", inGeneration(abandoned), 0)
}

func TestTheRowsThatAViewLeavesAreRemoved(t *testing.T) {
	for name, leave := range map[string]func(shop){
		"deleted":    func(s shop) { s.drop("totals") },
		"replaced":   func(s shop) { s.define("totals", counts) },
		"moved":      func(s shop) { s.edit("totals", `"_part": "b"`) },
		"retargeted": func(s shop) { s.edit("totals", `"targetCollection": "elsewhere"`) },
		"dropped":    func(s shop) { s.Command(`{"drop": "_aggregations"}`) },
	} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, down=%t", name, down), func(t *testing.T) {
				const grace = 300 * time.Millisecond
				s := newShop(t)
				s.define("totals", ``)
				s.Insert("totals", `{"_id": "another tenant's", "_part": "c"}`, originalRow(bson.NewObjectID(), "never recorded", 1))
				foreign := s.find("totals", `{}`)
				s.start(actors.Config{GenerationGrace: grace})
				left := `{"_part": "a", "_viewGen": {"$oid": "` + s.Status("totals").Generation.Hex() + `"}}`
				if down {
					s.Engine.Close()
				}
				leftAt := s.serverTime()
				if leave(s); down {
					s.Start(actors.Config{GenerationGrace: grace})
				}
				s.awaitCount("totals", left, 0)
				require.GreaterOrEqual(t, s.serverTime().Sub(leftAt), grace)
				s.RequireExact()
				require.Subset(t, s.find("totals", `{}`), foreign)
			})
		}
	}
}

func TestAViewThatComesBackWithinTheGraceTimeKeepsRightRows(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: time.Second})
	s.edit("totals", `"targetCollection": "elsewhere"`)
	s.awaitCount(ledger, `{"retiredAt": {"$exists": true}}`, 1)
	s.raise()
	s.edit("totals", `"targetCollection": "totals"`)
	s.RequireExact()
	s.outlastGrace()
	s.RequireExact()
	s.awaitCount("totals", `{}`, 2)
	s.awaitCount("elsewhere", `{}`, 0)
}

func TestDocumentsThatMayBeTheApplicationsStay(t *testing.T) {
	s := newShop(t)
	s.Insert("totals", `{"_id": "mine", "_part": "a"}`)
	s.define("totals", ``)
	s.define("of b", `"_part": "b", "targetCollection": "totals"`)
	s.start(actors.Config{})
	s.requireErrored("totals", "adoptTarget")
	s.requireSame([]string{`{"_id": "mine", "_part": "a"}`}, s.find("totals", `{"_part": "a"}`))
	s.requireRows("of b", `{"_id": "tea", "total": 100}`)

	s.Delete("totals", `{"_id": "mine"}`)
	s.await("the view heals", func() bool { return s.Status("totals").State == view.StateOK })
	s.RequireExact()
}

func TestAViewAimedAtASourceLeavesItAndItsReadersAlone(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{})
	orders := s.find("orders", `{}`)
	s.define("mistake", `"collections": ["refunds"], "targetCollection": "orders"`)
	s.requireErrored("mistake", "may be the application's own")
	require.Equal(t, orders, s.find("orders", `{}`))
	s.requireSame([]string{`{"_id": 1}`}, s.indexes("orders"))
	s.requireErrored("totals", "the upstream view mistake is errored", tea, rice)
	s.drop("mistake")
	s.requireRows("totals", tea, rice)
}

func TestAdoptTargetReplacesOldRowsOnTheFirstRunOnly(t *testing.T) {
	for _, limit := range []int{100, 1} {
		t.Run(fmt.Sprint("MaxTransactionRows=", limit), func(t *testing.T) {
			s := newShop(t)
			s.Insert("totals", `{"_id": "tea", "_part": "a"}`, `{"_id": "salt", "_part": "a"}`, `{"_id": "of b", "_part": "b"}`, `{"_id": "shared", "_part": ["a", "b"]}`)
			s.define("totals", `"adoptTarget": true`)
			s.start(actors.Config{MaxTransactionRows: limit})
			s.requireRows("totals", tea, rice)
			const strays = `{"_viewGen": {"$exists": false}}`
			require.Len(t, s.find("totals", strays), 2)

			s.Insert("totals", `{"_id": "added later", "_part": "a"}`)
			s.Engine.Close()
			s.raise()
			s.Start(actors.Config{MaxTransactionRows: limit})
			s.requireErrored("totals", "may be the application's own", tea, rice)
			require.Len(t, s.find("totals", strays), 3)
		})
	}
}

// originalRow is a row of partition "a" as the TypeScript materializer writes it.
func originalRow(generation bson.ObjectID, id string, total int) string {
	return fmt.Sprintf(`{"_id": {"partition": "a", "generation": {"$oid": %[1]q}, "id": %q}, "total": %d, "_part": "a", "_viewGen": {"$oid": %[1]q}, "_viewHash": "Zm9v"}`,
		generation.Hex(), id, total)
}

func TestTheTypeScriptMaterializersRowsAreTakenOver(t *testing.T) {
	s := newShop(t)
	current, previous := bson.NewObjectID(), bson.NewObjectID()
	s.Insert("totals", originalRow(current, "tea", 3), originalRow(current, "rice", 9), originalRow(current, "salt", 1), originalRow(previous, "tea", 2))
	s.define("totals", fmt.Sprintf(`"sourceFields": {"orders": ["item", "price"]}, "_materializerStatus": {
		"state": "ok", "lastError": null, "at": 1.9e12, "generation": {"$oid": %q}, "lease": null,
		"previous": {"generation": {"$oid": %q}, "flippedAt": {"$date": "2020-01-01T00:00:00Z"}}}`, current.Hex(), previous.Hex()))
	before, _ := s.read(view.Reader{Database: s.DB}, "totals")
	require.Len(t, before, 3)

	s.start(actors.Config{GenerationGrace: shortGrace})
	s.requireRows("totals", tea, rice)
	require.Equal(t, current, s.Status("totals").Generation, "a reader that knows the generation goes on")
	s.awaitCount("totals", `{}`, 2)
	s.TakeRuns()
	s.raise()
	s.RequireExact()
	s.requireIncremental()
	s.drop("totals")
	s.awaitCount("totals", `{}`, 0)
}

func TestLosingTheEnginesCollectionCostsNoRow(t *testing.T) {
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("down=", down), func(t *testing.T) {
			s := newShop(t)
			s.define("totals", ``)
			s.start(actors.Config{GenerationGrace: shortGrace})
			if down {
				s.Engine.Close()
			}
			s.raise()
			if s.Command(`{"drop": "` + ledger + `"}`); down {
				s.Start(actors.Config{GenerationGrace: shortGrace})
			}
			s.awaitCount(ledger, `{"view": "totals"}`, 1)
			s.outlastGrace()
			s.RequireExact()
			s.drop("totals")
			s.awaitCount("totals", `{}`, 0)
		})
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	s := newShop(t)
	s.start(actors.Config{})
	s.Engine.Close()
	s.Update(ledger, `{"_id": "format"}`, `{"$inc": {"version": 1}}`)
	s.define("totals", ``)
	records := s.find(ledger, `{}`)
	_, err := actors.Start(s.Context(), actors.Config{Database: s.DB})
	require.ErrorIs(t, err, actors.ErrNewerFormat)
	require.Equal(t, records, s.find(ledger, `{}`))
	require.Zero(t, s.Status("totals"))
}

func TestAViewRestoredWithItsStatusAfterItsRowsWentIsBuiltAgain(t *testing.T) {
	for _, down := range []bool{false, true} {
		t.Run(fmt.Sprint("down=", down), func(t *testing.T) {
			s := newShop(t)
			s.define("totals", ``)
			s.start(actors.Config{GenerationGrace: shortGrace})
			backup := s.find(rig.Views, `{}`)
			s.drop("totals")
			if s.awaitCount("totals", `{}`, 0); down {
				s.Engine.Close()
			}
			_, err := s.DB.Collection(rig.Views).InsertMany(s.Context(), backup)
			require.NoError(t, err)
			if down {
				s.Start(actors.Config{GenerationGrace: shortGrace})
			}
			s.requireRows("totals", tea, rice)
			s.outlastGrace()
			s.requireRows("totals", tea, rice)
		})
	}
}

func TestARenamedViewKeepsRightRows(t *testing.T) {
	s := newShop(t)
	s.define("totals", ``)
	s.start(actors.Config{GenerationGrace: shortGrace})
	s.Command(`{"aggregate": "_aggregations", "pipeline": [{"$set": {"_id": "renamed"}}, {"$merge": "_aggregations"}], "cursor": {}}`)
	s.drop("totals")
	s.outlastGrace()
	s.requireRows("renamed", tea, rice)
	s.awaitCount("totals", `{}`, 2)
}
