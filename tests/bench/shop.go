package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/view"
)

// shop is the data of a work. All but an order's amount follows from its _id.
type shop struct {
	orders, customers, partitions int
	// padding is how many bytes of text each order carries beyond the usual.
	padding int
}

var statuses = []string{"new", "paid", "packed", "shipped", "returned"}

func tenant(n int) string { return fmt.Sprint("t", n) }

func (s shop) partition(order int) string { return tenant(order % s.partitions) }
func (s shop) status(order int) string    { return statuses[order/s.partitions%len(statuses)] }
func (s shop) customer(order int) int     { return order / s.partitions / len(statuses) % s.customers }
func region(customer int) string          { return fmt.Sprint("r", customer%20) }

func (s shop) order(id int, random *rand.Rand) bson.Raw {
	return raw.Doc("_id", id, "_part", s.partition(id), "status", s.status(id), "customer", s.customer(id),
		"amount", float64(random.IntN(100_000))/100, "at", time.Unix(1_700_000_000+int64(id), 0), "note", strings.Repeat("n", 60+s.padding))
}

// fill adds the orders and the customers.
func (b *bench) fill(s shop) {
	random := rand.New(rand.NewPCG(1, 0)) // It is seeded so that runs are alike.
	b.insert("orders", 0, s.orders, func(id int) bson.Raw { return s.order(id, random) })
	b.insert("customers", 0, s.customers, func(id int) bson.Raw {
		return raw.Doc("_id", id, "_part", tenant(0), "name", fmt.Sprint("customer ", id), "region", region(id))
	})
	b.index("orders", "_part", "customer")
	b.flush()
}

func (b *bench) insert(collection string, from, to int, document func(id int) bson.Raw) {
	for ; from < to; from += 10_000 {
		var docs []bson.Raw
		for id := from; id < min(from+10_000, to); id++ {
			docs = append(docs, document(id))
		}
		must(b.db.Collection(collection).InsertMany(b.ctx, docs))
	}
}

func (b *bench) index(collection string, fields ...string) {
	var keys bson.D
	for _, field := range fields {
		keys = append(keys, bson.E{Key: field, Value: 1})
	}
	must(b.db.Collection(collection).Indexes().CreateOne(b.ctx, mongo.IndexModel{Keys: keys}))
}

// flush has the server checkpoint now, and not in the middle of a measurement.
func (b *bench) flush() {
	check(b.db.Client().Database("admin").RunCommand(b.ctx, raw.D("fsync", 1)).Err())
}

// shape is a view but for its partition. Its target has its name.
type shape struct {
	name        string
	collections []string
	pipeline    []bson.Raw
}

func newShape(name, pipeline string, collections ...string) shape {
	var parsed struct{ Pipeline []bson.Raw }
	check(bson.UnmarshalExtJSON([]byte(`{"pipeline":`+pipeline+`}`), false, &parsed))
	return shape{name, collections, parsed.Pipeline}
}

var (
	byStatus   = newShape("by_status", `[{"$group": {"_id": "$status", "orders": {"$sum": 1}, "total": {"$sum": "$amount"}}}]`, "orders")
	byCustomer = newShape("by_customer", `[{"$group": {"_id": "$customer", "total": {"$sum": "$amount"}, "largest": {"$max": "$amount"}}}]`, "orders")
	topTen     = newShape("top_ten", `[{"$group": {"_id": "$customer", "total": {"$sum": "$amount"}}}, {"$sort": {"total": -1, "_id": 1}}, {"$limit": 10}]`, "orders")
	byRegion   = newShape("by_region", `[{"$lookup": {"from": "customers", "localField": "customer", "foreignField": "_id", "as": "c"}},
		{"$unwind": "$c"}, {"$group": {"_id": "$c.region", "total": {"$sum": "$amount"}}}]`, "orders", "customers")
	withNames = newShape("joined", `[{"$lookup": {"from": "customers", "localField": "customer", "foreignField": "_id", "as": "c"}}, {"$unwind": "$c"},
		{"$project": {"amount": 1, "name": "$c.name"}}]`, "orders", "customers")
	unpaid = newShape("unpaid", `[{"$match": {"status": "new"}}, {"$project": {"customer": 1, "amount": 1}}]`, "orders")
)

// define stores a view of a partition, or a template if that is "".
func (b *bench) define(s shape, partition string) {
	doc := raw.D("_id", s.name+partition, "collections", s.collections, "pipeline", s.pipeline, "targetCollection", s.name)
	if partition == "" {
		doc = append(doc, raw.D("partitioning", "each")...)
	} else {
		doc = append(doc, raw.D("_part", partition)...)
	}
	must(b.db.Collection(layout.ViewsCollection).InsertOne(b.ctx, doc))
}

// scoped is the pipeline as a user would confine it to a partition. Only one partition has customers to join.
func (s shape) scoped(partition string, more ...bson.Raw) []bson.Raw {
	return slices.Concat([]bson.Raw{raw.Doc("$match", raw.D("_part", partition))}, s.pipeline, more)
}

// verify waits until each view equals the server's own result.
func (b *bench) verify() {
	var docs []bson.Raw
	check(must(b.db.Collection(layout.ViewsCollection).Find(b.ctx, raw.D("_part", raw.D("$exists", true)))).All(b.ctx, &docs))
	for _, doc := range docs {
		d := must(layout.ParseDefinition(doc))
		var err error
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && b.ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			var want []bson.Raw
			pipeline := shape{pipeline: d.Pipeline}.scoped(d.Partition.String(), raw.Doc("$unset", bson.A{"_part", view.GenerationField, view.HashField}))
			check(must(b.db.Collection(d.Collections[0]).Aggregate(b.ctx, pipeline)).All(b.ctx, &want))
			if err = oracle.Compare(want, must(oracle.Oracle{Database: b.db}.Stored(b.ctx, d.ID, bson.Timestamp{})).Rows); err == nil {
				break
			}
		}
		if err != nil {
			check(fmt.Errorf("the view %s is wrong: %w", d.ID, err))
		}
	}
}
