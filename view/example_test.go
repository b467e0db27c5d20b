package view_test

import (
	"context"
	"fmt"
	"log"
	"testing"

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

// shop returns a database in which an engine has kept the view "revenue".
func shop(ctx context.Context) (db *mongo.Database, drop func()) {
	db, drop = mongotest.ExampleDatabase()
	_, err := db.Collection("orders").InsertMany(ctx, []bson.M{
		{"_part": "acme", "item": "tea", "price": 5},
		{"_part": "acme", "item": "rice", "price": 20},
		{"_part": "acme", "item": "salt", "price": 1},
		{"_part": "acme", "item": "tea", "price": 7},
	})
	check(err)
	_, err = db.Collection("_aggregations").InsertOne(ctx, bson.M{
		"_id": "revenue", "_part": "acme", "collections": bson.A{"orders"}, "targetCollection": "revenue",
		"pipeline": bson.A{bson.M{"$group": bson.M{"_id": "$item", "total": bson.M{"$sum": "$price"}}}},
	})
	check(err)
	engine, err := actors.Start(ctx, actors.Config{Database: db})
	check(err)
	check(engine.Stop(ctx))
	return db, drop
}

func ExampleReader_Read() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()

	rows, err := view.Reader{Database: db}.Read(ctx, view.Named("revenue"), view.Query{
		Filter: bson.D{{Key: "_id.id", Value: bson.M{"$ne": "rice"}}},
		Sort:   bson.D{{Key: "total", Value: -1}},
		Limit:  1,
	})
	check(err)
	defer rows.Close(ctx)
	fmt.Println(rows.Status.State)
	for rows.Next(ctx) {
		var row struct {
			Item  string `bson:"_id"`
			Total int
		}
		check(rows.Decode(&row))
		fmt.Println(row.Item, row.Total)
	}
	check(rows.Err())
	// Output:
	// ok
	// tea 12
}

func ExampleLayout_Filter() {
	ctx := context.Background()
	db, drop := shop(ctx)
	defer drop()

	var layout view.Layout
	document, err := db.Collection("_aggregations").FindOne(ctx, bson.M{"_id": "revenue"}).Raw()
	check(err)
	partition, err := view.NewPartition("acme")
	check(err)
	items, err := db.Collection("revenue").CountDocuments(ctx, layout.Filter(partition, layout.ParseStatus(document)))
	check(err)
	fmt.Println(items, "items")
	// Output: 3 items
}
