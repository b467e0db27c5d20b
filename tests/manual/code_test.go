package manual_test

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/cluster"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/rangestore"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

var byItem = raw.Doc("$group", raw.D("_id", "$item", "total", raw.D("$sum", "$price")))

// shop returns the database that the manual names, with a view and some orders.
func shop(t *testing.T) (context.Context, *mongo.Database) {
	ctx, db := t.Context(), mongotest.Connect(t, mongotest.URI(t)).Database("shop")
	require.NoError(t, db.Drop(ctx))
	_, err := db.Collection("orders").InsertMany(ctx, []bson.M{
		{"_part": "acme", "item": "tea", "customer": "ann", "price": 150},
		{"_part": "acme", "item": "salt", "customer": "bob", "price": 1},
		{"_part": "globex", "item": "tea", "customer": "ann", "price": 1000},
	})
	require.NoError(t, err)
	define(t, db, "acme revenue", "revenue", byItem)
	return ctx, db
}

func define(t *testing.T, db *mongo.Database, name, target string, stage bson.Raw) {
	_, err := db.Collection("_aggregations").InsertOne(t.Context(), bson.M{
		"_id": name, "_part": "acme", "collections": bson.A{"orders"}, "targetCollection": target, "pipeline": bson.A{stage},
	})
	require.NoError(t, err)
}

func keep(t *testing.T, db *mongo.Database, name string) *actors.Engine {
	engine, err := actors.Start(t.Context(), actors.Config{Database: db})
	require.NoError(t, err)
	t.Cleanup(engine.Close)
	require.NoError(t, engine.CatchUp(t.Context(), view.Named(name)))
	return engine
}

func requireTea(t *testing.T, db *mongo.Database, want int) {
	t.Helper()
	var row struct{ Total int }
	require.NoError(t, db.Collection("revenue").FindOne(t.Context(), bson.M{"_id.id": "tea"}).Decode(&row))
	require.Equal(t, want, row.Total)
}

func TestEmbedding(t *testing.T) {
	ctx, db := shop(t)
	client, shutdownCtx := db.Client(), ctx
	require.NoError(t, func() error {
		engine, err := actors.Start(ctx, actors.Config{Database: client.Database("shop")})
		if err != nil {
			return err
		}
		defer engine.Stop(shutdownCtx) //nolint:errcheck // The rows tell whether it drained.
		return nil
	}())
	requireTea(t, db, 150)
}

func TestWaiting(t *testing.T) {
	ctx, db := shop(t)
	engine := keep(t, db, "acme revenue")
	session, err := db.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(ctx)
	orders, order := db.Collection("orders"), bson.M{"_part": "acme", "item": "tea", "price": 7}

	_, err = orders.InsertOne(mongo.NewSessionContext(ctx, session), order)
	require.NoError(t, err)
	err = engine.Wait(ctx, view.Named("acme revenue"), *session.OperationTime())
	require.NoError(t, err)
	requireTea(t, db, 157)
}

func TestReading(t *testing.T) {
	ctx, db := shop(t)
	keep(t, db, "acme revenue")
	totals := map[string]int{}
	require.NoError(t, func() error {
		rows, err := view.Reader{Database: db}.Read(ctx, view.Named("acme revenue"), view.Query{
			Filter: bson.D{{Key: "total", Value: bson.M{"$gt": 100}}},
			Sort:   bson.D{{Key: "total", Value: -1}},
			Limit:  10,
		})
		if err != nil {
			return err
		}
		defer rows.Close(ctx)
		for rows.Next(ctx) {
			var row struct {
				Item  string `bson:"_id"`
				Total int
			}
			if err := rows.Decode(&row); err != nil {
				return err
			}
			totals[row.Item] = row.Total
		}
		return rows.Err()
	}())
	require.Equal(t, map[string]int{"tea": 150}, totals)
}

func TestSubscribing(t *testing.T) {
	ctx, db := shop(t)
	define(t, db, "totals", "totals", raw.Doc("$group", raw.D("_id", "$customer", "total", raw.D("$sum", "$price"))))
	keep(t, db, "totals")

	hub, err := live.Start(ctx, live.Config{Database: db})
	require.NoError(t, err)
	defer hub.Close()
	subscription, err := hub.Subscribe(ctx, view.Named("totals"), live.Query{Equal: bson.D{{Key: "_id", Value: "ann"}}})
	require.NoError(t, err)
	defer subscription.Close()
	for {
		update, err := subscription.Next(ctx)
		require.NoError(t, err)
		if update.Whole {
			var row struct{ Total int }
			require.Len(t, update.Changed, 1)
			require.NoError(t, update.Changed[0].Decode(&row))
			require.Equal(t, 150, row.Total)
			return
		}
	}
}

func TestObserving(t *testing.T) {
	ctx, _ := shop(t)
	uri, spans, reader := mongotest.URI(t), tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	tracers, meters := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))

	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetMonitor(actors.CommandMonitor()))
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Disconnect(ctx)) }()
	engine, err := actors.Start(ctx, actors.Config{Database: client.Database("shop"), TracerProvider: tracers, MeterProvider: meters})
	require.NoError(t, err)
	require.NoError(t, engine.Stop(ctx))

	require.True(t, slices.ContainsFunc(spans.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() == "actorview.run" }))
	var metrics metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(ctx, &metrics))
	require.NotEmpty(t, metrics.ScopeMetrics)
}

func TestJoiningACluster(t *testing.T) {
	ctx, db := shop(t)
	engine, err := cluster.Start(ctx, actors.Config{Database: db}, cluster.Config{})
	require.NoError(t, err)
	defer engine.Close()
	require.NoError(t, engine.CatchUp(ctx, view.Named("acme revenue")))
	requireTea(t, db, 150)
}

func TestAnAdHocPipeline(t *testing.T) {
	ctx, db := shop(t)
	pipeline := []bson.Raw{byItem, raw.Doc("$sort", raw.D("total", -1))}
	acme, err := view.NewPartition("acme")
	require.NoError(t, err)
	result, err := adhoc.Run(ctx, db, adhoc.Request{
		Partition:   acme,
		Collections: []string{"orders", "customers"},
		Pipeline:    pipeline,
	})
	require.NoError(t, err)
	require.Equal(t, []bson.Raw{raw.Doc("_id", "tea", "total", 150), raw.Doc("_id", "salt", "total", 1)}, result.Rows)
}

func TestReservingARange(t *testing.T) {
	ctx, db := shop(t)
	store := rangestore.New(db, "ranges")
	reserved, err := store.Reserve(ctx, "invoice", 100, 1000)
	require.NoError(t, err)
	require.Equal(t, rangestore.Range{Start: 1000, End: 1100}, reserved)
}
