package live_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/golang-jwt/jwt/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

// keepTotals runs an engine on the view "totals", which sums each customer's orders.
func keepTotals(ctx context.Context) (db *mongo.Database, stop func()) {
	db, drop := mongotest.ExampleDatabase()
	must(db.Collection("orders").InsertMany(ctx, []bson.M{
		{"_part": "acme", "customer": "ann", "amount": 5},
		{"_part": "acme", "customer": "bob", "amount": 7},
	}))
	must(db.Collection("_aggregations").InsertOne(ctx, bson.M{
		"_id": "totals", "_part": "acme", "collections": bson.A{"orders"}, "targetCollection": "totals",
		"pipeline": bson.A{bson.M{"$group": bson.M{"_id": "$customer", "total": bson.M{"$sum": "$amount"}}}},
	}))
	engine := must(actors.Start(ctx, actors.Config{Database: db}))
	check(engine.CatchUp(ctx, view.Named("totals")))
	return db, func() {
		engine.Close()
		drop()
	}
}

func ExampleHub_Subscribe() {
	ctx := context.Background()
	db, stop := keepTotals(ctx)
	defer stop()

	hub := must(live.Start(ctx, live.Config{Database: db}))
	defer hub.Close()
	subscription := must(hub.Subscribe(ctx, view.Named("totals"), live.Query{Equal: bson.D{{Key: "_id", Value: "ann"}}}))
	defer subscription.Close()

	must(db.Collection("orders").InsertOne(ctx, bson.M{"_part": "acme", "customer": "ann", "amount": 10}))
	for range 2 {
		update := must(subscription.Next(ctx))
		for _, row := range update.Changed {
			var customer struct{ Total int }
			check(row.Decode(&customer))
			fmt.Println(update.Whole, customer.Total)
		}
	}
	// Output:
	// true 5
	// false 15
}

func ExampleHub_Handler() {
	ctx := context.Background()
	db, stop := keepTotals(ctx)
	defer stop()

	// Each customer may see their own total.
	must(db.Collection(view.SubscribablesCollection).InsertOne(ctx, bson.M{
		"_id": "my_total", "targetCollection": "totals", "allow": bson.A{bson.M{"field": "_id"}},
	}))
	secret := []byte("thirty-two or more random bytes.")
	hub := must(live.Start(ctx, live.Config{Database: db}))
	defer hub.Close()
	mux := http.NewServeMux()
	mux.Handle("/live", must(hub.Handler(live.HandlerConfig{Authenticate: must(live.HS256(secret))})))
	server := httptest.NewServer(mux)
	defer server.Close()

	claims := jwt.MapClaims{"sub": "bob", "part": "acme", "exp": time.Now().Add(time.Hour).Unix()}
	token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret))
	conn, _, err := websocket.Dial(ctx, server.URL+"/live", nil)
	check(err)
	defer conn.Close(websocket.StatusNormalClosure, "")
	call := func(method string, params map[string]string) (rows []map[string]any) {
		check(wsjson.Write(ctx, conn, map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
		var response struct {
			Result struct{ Data []map[string]any }
		}
		check(wsjson.Read(ctx, conn, &response))
		return response.Result.Data
	}
	call("auth", map[string]string{"token": token})
	for _, row := range call("subscribe_my_total", nil) {
		fmt.Println(row["_id"], row["total"])
	}
	// Output: bob 7
}
