package format

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

const cohortSize = 40

// defineCohort stores the same view for many partitions, each named as its partition, with the target "totals".
func (s shop) defineCohort(fields string) {
	for i := range cohortSize {
		s.Insert("orders", fmt.Sprintf(`{"_part": "p%d", "item": "tea", "price": %[1]d}`, i))
		s.define(fmt.Sprint("p", i), fmt.Sprintf(`"_part": "p%d", "targetCollection": "totals"%s`, i, fields))
	}
}

func TestManyFirstBuildsPrepareTheirTargetTogether(t *testing.T) {
	s := newShop(t)
	s.defineCohort(`, "indexes": [{"total": 1}]`)
	var config actors.Config
	commands := s.spyOn(&config)
	s.start(config)
	require.Less(t, len(commands.take("aggregate totals", "createIndexes")), cohortSize, "each alone would send three")
	indexes, err := s.DB.Collection("totals").Indexes().ListSpecifications(s.Context())
	require.NoError(t, err)
	require.Len(t, indexes, 3)
	s.RequireExact()
}

func TestOnePartitionsFaultSparesTheOthersThatAreBuiltWithIt(t *testing.T) {
	s := newShop(t)
	s.Command(`{"create": "totals", "validator": {"total": {"$ne": 7}}}`)
	s.Insert("totals", `{"_id": "the application's", "_part": "p3"}`)
	s.defineCohort(``)
	s.start(actors.Config{})
	s.requireErrored("p3", "adoptTarget")
	s.requireErrored("p7", "validation")
	require.Len(t, s.find("totals", `{"_id": "the application's"}`), 1)
	for i := range cohortSize {
		if i != 3 && i != 7 {
			s.requireRows(fmt.Sprint("p", i), fmt.Sprintf(`{"_id": "tea", "total": %d}`, i))
		}
	}
}

func TestViewsWithAStatusButNoRowsAreBuiltAtTheFirstTry(t *testing.T) {
	s := newShop(t)
	s.defineCohort(`, "_materializerStatus": {"paused": true, "seq": 1}`)
	s.start(actors.Config{})
	require.Len(t, s.TakeRuns(), cohortSize)
	s.RequireExact()
}

func TestAGenerationThatLostRowsToADropIsNotShown(t *testing.T) {
	s := newShop(t)
	s.addLongOrders()
	s.define("totals", `"_part": "long", "pipeline": []`)
	drop := sync.OnceFunc(func() { assert.NoError(t, s.DB.Collection("totals").Drop(s.Context())) })
	monitor := &event.CommandMonitor{Succeeded: func(_ context.Context, e *event.CommandSucceededEvent) {
		if e.CommandName == "insert" {
			drop()
		}
	}}
	s.start(actors.Config{Database: mongotest.Connect(t, mongotest.URI(t), options.Client().SetMonitor(monitor)).Database(s.DB.Name())})
	first := s.TakeRuns()[0]
	require.Equal(t, writer.Interrupted, first.Outcome)
	require.ErrorContains(t, first.Err, "were removed")
	s.RequireExact()
}

// addLongOrders adds more than one reply holds, with the prices from 1 on.
func (s shop) addLongOrders() (count int) {
	orders := make([]string, 25_000)
	for i := range orders {
		orders[i] = fmt.Sprintf(`{"_id": %d, "_part": "long", "price": %d, "item": %q}`, 100+i, i+1, strings.Repeat("x", 100))
	}
	s.Insert("orders", orders...)
	return len(orders)
}

func TestALongFirstBuildKeepsRowsThatRepeatAnID(t *testing.T) {
	s := newShop(t)
	count := s.addLongOrders()
	s.define("totals", `"_part": "long", "pipeline": [{"$set": {"_id": {"$mod": ["$price", 1000]}}}]`)
	s.start(actors.Config{MaxTransactionRows: 1000})
	s.RequireExact()
	require.Len(t, s.find("totals", `{}`), count)
}

func TestRowsWrittenBeforeAFirstBuildFailsAreNeverShownAndGo(t *testing.T) {
	s := newShop(t)
	count := s.addLongOrders()
	s.define("totals", fmt.Sprintf(`"_part": "long", "pipeline": [{"$set": {"n": {"$divide": [1, {"$subtract": ["$price", %d]}]}}}]`, count))
	config := actors.Config{MaxTransactionRows: 1000, GenerationGrace: shortGrace}
	commands := s.spyOn(&config)
	s.start(config)
	s.requireErrored("totals", "zero")
	require.Nil(t, s.Status("totals").Lease)
	s.outlastGrace()
	s.awaitCount("totals", `{}`, 0)

	commands.take()
	s.Update("orders", `{"_id": 100}`, `{"$set": {"price": -1}}`)
	s.requireErrored("totals", "zero")
	require.Empty(t, commands.take("insert totals"), "only the first try writes ahead")

	s.Delete("orders", fmt.Sprintf(`{"price": %d}`, count))
	s.RequireExact()
	require.Equal(t, view.StateOK, s.Status("totals").State)
}
