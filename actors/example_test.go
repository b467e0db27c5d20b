package actors_test

import (
	"context"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

// revenue is a view of one tenant's revenue by item.
var revenue = bson.M{
	"_id":              "revenue",
	"_part":            "acme",
	"collections":      bson.A{"orders"},
	"pipeline":         bson.A{bson.M{"$group": bson.M{"_id": "$item", "total": bson.M{"$sum": "$price"}}}},
	"targetCollection": "revenue",
}

// shop returns a database with that view and one order.
func shop(ctx context.Context) (db *mongo.Database, drop func()) {
	db, drop = mongotest.ExampleDatabase()
	_, err := db.Collection("_aggregations").InsertOne(ctx, revenue)
	check(err)
	order(ctx, db, 5)
	return db, drop
}

func order(ctx context.Context, db *mongo.Database, price int) {
	_, err := db.Collection("orders").InsertOne(ctx, bson.M{"_part": "acme", "item": "tea", "price": price})
	check(err)
}

func printRevenue(ctx context.Context, db *mongo.Database) {
	rows, err := view.Reader{Database: db}.Read(ctx, view.Named("revenue"), view.Query{})
	check(err)
	defer rows.Close(ctx)
	for rows.Next(ctx) {
		var row struct {
			Item  string `bson:"_id"`
			Total int
		}
		check(rows.Decode(&row))
		fmt.Println(row.Item, row.Total)
	}
	check(rows.Err())
}

func ExampleStart() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()

	engine, err := actors.Start(ctx, actors.Config{Database: db})
	check(err)
	check(engine.CatchUp(ctx, view.Named("revenue")))
	printRevenue(ctx, db)
	check(engine.Stop(ctx))
	// Output: tea 5
}

func ExampleStart_hostActorSystem() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()

	system := actor.NewActorSystem()
	defer system.Shutdown()
	engine, err := actors.Start(ctx, actors.Config{Database: db, System: system})
	check(err)
	check(engine.Stop(ctx))
	fmt.Println("the host's system has stopped:", system.IsStopped())
	// Output: the host's system has stopped: false
}

func ExampleEngine_Wait() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()
	engine, err := actors.Start(ctx, actors.Config{Database: db})
	check(err)
	defer engine.Close()

	session, err := db.Client().StartSession()
	check(err)
	defer session.EndSession(ctx)
	order(mongo.NewSessionContext(ctx, session), db, 7)

	check(engine.Wait(ctx, view.Named("revenue"), *session.OperationTime()))
	printRevenue(ctx, db)
	// Output: tea 12
}

func ExampleEngine_CatchUp() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()
	engine, err := actors.Start(ctx, actors.Config{Database: db})
	check(err)
	defer engine.Close()

	order(ctx, db, 1)
	order(ctx, db, 2)
	check(engine.CatchUp(ctx, view.Named("revenue")))
	printRevenue(ctx, db)
	fmt.Println(engine.CatchUp(ctx, view.Named("costs")))
	// Output:
	// tea 8
	// wait for the view costs: no such view
}

// A host that shuts down in phases stops the engine in parts.
func ExampleEngine_Drain() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()
	engine, err := actors.Start(ctx, actors.Config{Database: db})
	check(err)

	engine.StopIntake()
	deadline, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	check(engine.Drain(deadline))
	fmt.Println("in flight:", engine.InFlight())
	engine.Close()

	printRevenue(ctx, db)
	// Output:
	// in flight: 0
	// tea 5
}

func ExampleExplain() {
	ctx := context.Background()
	db, drop := mongotest.ExampleDatabase()
	defer drop()

	document, err := bson.Marshal(revenue)
	check(err)
	explanation, err := actors.Explain(ctx, actors.Config{Database: db}, document)
	check(err)
	fmt.Println(explanation.Mode, explanation.Reads["orders"])
	// Output: incremental [_part _tomb item price]
}

func ExampleConfig_Validate() {
	db, drop := mongotest.ExampleDatabase()
	defer drop()

	fmt.Println(actors.Config{Database: db, Debounce: time.Second, MaxDelay: time.Millisecond}.Validate())
	// Output: config: MaxDelay is 1ms, and must be at least 1s
}
