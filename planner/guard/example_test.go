package guard_test

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

func parse(extendedJSON string) (pipeline []bson.Raw) {
	if err := bson.UnmarshalExtJSON([]byte(extendedJSON), false, &pipeline); err != nil {
		panic(err)
	}
	return pipeline
}

func Example() {
	// adhoc.LoadCatalog reads the catalog from a database.
	catalog := guard.Catalog{"paidOrders": {ViewOn: "orders", Pipeline: parse(`[{"$match": {"paid": true}}]`)}}
	query, err := guard.Check([]string{"paidOrders"}, parse(`[{"$count": "n"}]`), catalog)
	if err != nil {
		panic(err)
	}

	acme, err := view.NewPartition("acme")
	if err != nil {
		panic(err)
	}
	scope := guard.Scope{PartitionField: "_part", Partition: acme, Collated: query.Collation != nil}

	fmt.Println(query.Collection)
	for _, stage := range scope.Apply(query.Collection, query.Pipeline) {
		fmt.Println(stage)
	}
	// Output:
	// orders
	// {"$match": {"_part": {"$eq": "acme","$not": {"$type": "array"}},"$nor": [{"_tomb": {"$eq": true,"$not": {"$type": "array"}},"_id": {"$regex": "\\x1f"}}]}}
	// {"$match": {"paid": true}}
	// {"$count": "n"}
}

func ExampleCheck_refusal() {
	_, err := guard.Check([]string{"orders"}, parse(`[{"$facet": {"all": [{"$unionWith": "users"}]}}]`), nil)
	fmt.Println(err)
	// Output:
	// $unionWith at pipeline[0].$facet.all[0] is refused: it reads "users", which is not in collections; add it there
}
