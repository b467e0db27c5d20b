package adhoc_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

func commands(t *testing.T, db *mongo.Database, list string) {
	t.Helper()
	for _, command := range mongotest.Pipeline(t, list) {
		majority := bson.E{Key: "writeConcern", Value: raw.D("w", "majority")}
		var doc bson.D
		require.NoError(t, bson.Unmarshal(command, &doc))
		require.NoError(t, db.RunCommand(t.Context(), append(doc, majority)).Err())
	}
}

func request(t *testing.T, pipeline string, collections ...string) adhoc.Request {
	t.Helper()
	partition, err := view.NewPartition("a")
	require.NoError(t, err)
	return adhoc.Request{Partition: partition, Collections: collections, Pipeline: mongotest.Pipeline(t, pipeline)}
}

func ids(t *testing.T, db *mongo.Database, r adhoc.Request) (found []int32, truncated bool) {
	t.Helper()
	result, err := adhoc.Run(t.Context(), db, r)
	require.NoError(t, err)
	for _, row := range result.Rows {
		found = append(found, row.Lookup("_id").Int32())
	}
	return found, result.Truncated
}

const (
	sorted = `[{"$sort": {"_id": 1}}]`
	orders = `[{"insert": "orders", "documents": [
		{"_id": 1, "_part": "a"}, {"_id": 2, "_part": "b"}, {"_id": 3, "_part": "a"}, {"_id": 4, "_part": "a"}]}]`
)

// lastAggregate returns a client option, and where it keeps the last aggregate sent.
func lastAggregate() (*options.ClientOptions, *bson.Raw) {
	var last bson.Raw
	return options.Client().SetMonitor(&event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
		if e.CommandName == "aggregate" {
			last = e.Command
		}
	}}), &last
}

func TestRunIsScopedAndCut(t *testing.T) {
	db := mongotest.Database(t)
	commands(t, db, orders)
	rowSize := len(raw.Doc("_id", 1, "_part", "a"))

	for name, c := range map[string]struct {
		change    func(*adhoc.Request)
		want      []int32
		truncated bool
	}{
		"defaults":        {func(*adhoc.Request) {}, []int32{1, 3, 4}, false},
		"exactly MaxRows": {func(r *adhoc.Request) { r.MaxRows = 3 }, []int32{1, 3, 4}, false},
		"over MaxRows":    {func(r *adhoc.Request) { r.MaxRows = 2 }, []int32{1, 3}, true},
		"over MaxBytes":   {func(r *adhoc.Request) { r.MaxBytes = 2 * rowSize }, []int32{1, 3}, true},
		"shared":          {func(r *adhoc.Request) { r.Shared = []string{"orders"} }, []int32{1, 2, 3, 4}, false},
		"another field":   {func(r *adhoc.Request) { r.Layout.PartitionField = "tenant" }, nil, false},
		"all partitions": {func(r *adhoc.Request) { r.Partition, r.AllPartitions = view.NoPartition, true },
			[]int32{1, 2, 3, 4}, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := request(t, sorted, "orders")
			c.change(&r)
			found, truncated := ids(t, db, r)
			require.Equal(t, c.want, found)
			require.Equal(t, c.truncated, truncated)
		})
	}
}

func TestRunRefusesBadRequests(t *testing.T) {
	db := mongotest.Database(t)
	for want, change := range map[string]func(*adhoc.Request){
		"no Partition":       func(r *adhoc.Request) { r.Partition = view.Partition{} },
		"set only one":       func(r *adhoc.Request) { r.AllPartitions = true },
		"cannot be negative": func(r *adhoc.Request) { r.MaxRows = -1 },
		"partition field":    func(r *adhoc.Request) { r.Layout.PartitionField = "$x" },
	} {
		r := request(t, sorted, "orders")
		change(&r)
		_, err := adhoc.Run(t.Context(), db, r)
		require.ErrorContains(t, err, want)
	}

	_, err := adhoc.Run(t.Context(), db, request(t, `[{"$out": "orders"}]`, "orders"))
	var refusal *guard.Refusal
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, "$out", refusal.Stage)
}

func TestRunStopsAtMaxTime(t *testing.T) {
	monitor, sent := lastAggregate()
	db := mongotest.Database(t, monitor)
	commands(t, db, orders)
	spread := `{"$set": {"n": {"$range": [0, 5000]}}}, {"$unwind": "$n"}, `
	slow := request(t, `[`+spread+spread+spread+`{"$count": "n"}]`, "orders")
	slow.MaxTime = 500 * time.Millisecond

	_, err := adhoc.Run(t.Context(), db, slow)
	require.ErrorIs(t, err, adhoc.ErrTimeLimit)
	require.InDelta(t, 500, sent.Lookup("maxTimeMS").AsInt64(), 1, "the server must stop too")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = adhoc.Run(cancelled, db, slow)
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, adhoc.ErrTimeLimit)
}

func TestRunSeesCurrentGenerations(t *testing.T) {
	monitor, sent := lastAggregate()
	db := mongotest.Database(t, monitor)
	const old, current, other = `{"$oid": "000000000000000000000001"}`, `{"$oid": "000000000000000000000002"}`, `{"$oid": "000000000000000000000003"}`
	commands(t, db, `[
		{"insert": "_aggregations", "documents": [
			{"_part": "a", "targetCollection": "totals", "_materializerStatus": {"generation": `+current+`}},
			{"_part": "b", "targetCollection": "totals", "_materializerStatus": {"generation": `+other+`}},
			{"_part": "a", "targetCollection": "unbuilt"},
			{"_part": "b", "targetCollection": "plain"}]},
		{"insert": "totals", "documents": [
			{"_id": 1, "_part": "a", "_viewGen": `+old+`},
			{"_id": 2, "_part": "a", "_viewGen": `+current+`},
			{"_id": 3, "_part": "b", "_viewGen": `+other+`}]},
		{"insert": "unbuilt", "documents": [{"_id": 4, "_part": "a", "_viewGen": `+old+`}]},
		{"insert": "plain", "documents": [{"_id": 5, "_part": "a"}]},
		{"create": "overTotals", "viewOn": "totals", "pipeline": []}]`)

	found, _ := ids(t, db, request(t, sorted, "plain"))
	require.Equal(t, []int32{5}, found)
	require.True(t, sent.Lookup("readConcern", "atClusterTime").IsZero())

	found, _ = ids(t, db, request(t, `[{"$unionWith": "overTotals"}, {"$unionWith": "unbuilt"}]`, "plain", "overTotals", "unbuilt"))
	require.Equal(t, []int32{5, 2}, found)
	require.False(t, sent.Lookup("readConcern", "atClusterTime").IsZero(), "rows are read at the snapshot of the status")

	shared := request(t, sorted, "totals")
	shared.Shared = []string{"totals"}
	found, _ = ids(t, db, shared)
	require.Equal(t, []int32{2, 3}, found)
}

func TestRunKeepsTheCollation(t *testing.T) {
	db := mongotest.Database(t)
	commands(t, db, `[
		{"create": "names", "collation": {"locale": "en", "strength": 2}},
		{"insert": "names", "documents": [{"_id": 1, "_part": "a", "name": "Ann"}, {"_id": 2, "_part": "A", "name": "ann"}]},
		{"create": "simpleNames", "viewOn": "names", "pipeline": []}]`)
	const ann = `[{"$match": {"name": "ann"}}]`

	found, _ := ids(t, db, request(t, ann, "names"))
	require.Equal(t, []int32{1}, found)
	found, _ = ids(t, db, request(t, ann, "simpleNames"))
	require.Empty(t, found)
}

func TestLoadCatalog(t *testing.T) {
	db := mongotest.Database(t)
	commands(t, db, `[
		{"create": "plain"},
		{"create": "simple", "collation": {"locale": "simple"}},
		{"create": "log", "capped": true, "size": 4096},
		{"create": "readings", "timeseries": {"timeField": "at"}},
		{"create": "names", "collation": {"locale": "fr"}},
		{"create": "open", "viewOn": "plain", "pipeline": [{"$match": {"open": true}}]}]`)

	catalog, err := adhoc.LoadCatalog(t.Context(), db)
	require.NoError(t, err)
	require.Equal(t, "fr", catalog["names"].Collation.Lookup("locale").StringValue())
	delete(catalog, "names")
	require.Equal(t, guard.Catalog{
		"log":      {Capped: true},
		"readings": {TimeSeries: true},
		"open":     {ViewOn: "plain", Pipeline: mongotest.Pipeline(t, `[{"$match": {"open": true}}]`)},
	}, catalog)
}
