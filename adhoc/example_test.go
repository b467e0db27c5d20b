package adhoc_test

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/view"
)

func ExampleRun() {
	ctx := context.Background()
	db, drop := mongotest.ExampleDatabase()
	defer drop()
	_, err := db.Collection("orders").InsertMany(ctx, []bson.M{
		{"_part": "acme", "item": "anvil", "amount": 30},
		{"_part": "acme", "item": "anvil", "amount": 12},
		{"_part": "acme", "item": "rope", "amount": 5},
		{"_part": "globex", "item": "anvil", "amount": 1000},
	})
	if err != nil {
		panic(err)
	}

	var pipeline []bson.Raw
	fromTenant := `[{"$group": {"_id": "$item", "total": {"$sum": "$amount"}}}, {"$sort": {"total": -1}}]`
	if err := bson.UnmarshalExtJSON([]byte(fromTenant), false, &pipeline); err != nil {
		panic(err)
	}
	acme, err := view.NewPartition("acme")
	if err != nil {
		panic(err)
	}

	result, err := adhoc.Run(ctx, db, adhoc.Request{
		Partition:   acme,
		Collections: []string{"orders"},
		Pipeline:    pipeline,
		MaxRows:     1,
	})
	if err != nil {
		panic(err)
	}
	for _, row := range result.Rows {
		fmt.Println(row.Lookup("_id").StringValue(), row.Lookup("total").AsInt64())
	}
	fmt.Println("truncated:", result.Truncated)
	// Output:
	// anvil 42
	// truncated: true
}
