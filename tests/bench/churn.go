package main

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// churn has 100 gauges move a little ten times a second, under each rule at its default interval.
func churn(b *bench) {
	const gauges, span = 100, 15 * time.Second
	b.insert("gauges", 0, gauges, func(id int) bson.Raw {
		return raw.Doc("_id", id, "_part", tenant(0), "name", fmt.Sprint("host ", id), "cpu", 50.0)
	})
	hosts := newShape("hosts", `[{"$project": {"name": 1, "cpu": 1}}]`, "gauges")
	oplogBytes := func(through via, rule bson.D) float64 {
		b.define(hosts, tenant(0))
		must(b.db.Collection(layout.ViewsCollection).UpdateMany(b.ctx, bson.D{}, raw.D("$set", rule)))
		e := b.start(through)
		b.awaitBuilt(1)
		since := must(b.db.RunCommand(b.ctx, raw.D("ping", 1)).Raw()).Lookup("operationTime")
		jitter := raw.D("$add", bson.A{50, raw.D("$rand", bson.D{})})
		for started := time.Now(); time.Since(started) < span; time.Sleep(100 * time.Millisecond) {
			must(b.db.Collection("gauges").UpdateMany(b.ctx, bson.D{}, bson.A{raw.D("$set", raw.D("cpu", jitter))}))
		}
		time.Sleep(100 * time.Millisecond)
		e.stop() // The drain writes what is held, and that counts.
		b.verify()
		var sum []struct{ Bytes float64 }
		check(must(b.db.Client().Database("local").Collection("oplog.rs").Aggregate(b.ctx, bson.A{
			raw.D("$match", raw.D("ts", raw.D("$gt", since), "ns", raw.D("$ne", b.db.Name()+".gauges"))),
			raw.D("$group", raw.D("_id", nil, "bytes", raw.D("$sum", raw.D("$bsonSize", "$$ROOT")))),
		})).All(b.ctx, &sum))
		b.clear()
		return sum[0].Bytes
	}
	for _, through := range b.interfaces {
		plain := oplogBytes(through, raw.D("paused", false))
		for _, rule := range raw.D("coalesce", raw.D("cpu", raw.D("minDelta", 1)), "volatile", raw.D("fields", bson.A{"cpu"})) {
			held := oplogBytes(through, bson.D{rule})
			b.table.add("100 gauges, "+rule.Key, through, "engine's oplog bytes without / with", fmt.Sprintf("%.0f kB / %.0f kB", plain/1000, held/1000), plain/held, atLeast(10))
		}
	}
}
