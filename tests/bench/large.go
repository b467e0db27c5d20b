package main

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

// The works with one large partition.

const probes = 200

var largeShop = shop{orders: 300_000, customers: 5000, partitions: 1}

// measure builds views of the large partition, runs do, and checks them.
func (b *bench) measure(through via, do func(), shapes ...shape) {
	for _, s := range shapes {
		b.define(s, tenant(0))
	}
	e := b.start(through)
	b.awaitBuilt(len(shapes))
	b.flush()
	do()
	b.verify()
	e.stop()
	b.clear()
}

func (b *bench) medianLag(through via, next func() probe, shapes ...shape) (lag time.Duration) {
	b.measure(through, func() { lag = b.lags(probes, next).median() }, shapes...)
	return lag
}

// raising probes the row of a view that a random order counts in.
func (b *bench) raising(s shop, v shape, row func(order int) any) func() probe {
	return func() probe {
		order := pick(s.orders)
		return b.rowProbe(v, s.partition(order), row(order), b.raise("orders", order))
	}
}

func (b *bench) raisingByStatus(s shop) func() probe {
	return b.raising(s, byStatus, func(order int) any { return s.status(order) })
}

type trial struct {
	name string
	view shape
	next func() probe
}

func (b *bench) mainTrials(s shop) []trial {
	return []trial{
		{"sums by status", byStatus, b.raisingByStatus(s)},
		{"customers with a maximum", byCustomer, b.raising(s, byCustomer, func(order int) any { return s.customer(order) })},
		{"top ten", topTen, func() probe {
			leader := must(b.db.Collection(topTen.name).FindOne(b.ctx, bson.D{}, options.FindOne().SetSkip(int64(pick(10)))).Raw())
			customer := int(leader.Lookup("_id", "id").Int32())
			return b.rowProbe(topTen, tenant(0), customer, b.raise("orders", customer*len(statuses)))
		}},
		{"join grouped by region", byRegion, b.raising(s, byRegion, func(order int) any { return region(s.customer(order)) })},
	}
}

func singleWrites(b *bench) {
	s := largeShop
	b.fill(s, 0)
	maximumLeaves := trial{"the maximum leaves", byCustomer, func() probe {
		customer := pick(s.customers)
		largest := must(b.db.Collection("orders").FindOne(b.ctx, raw.D("_part", tenant(0), "customer", customer), options.FindOne().SetSort(raw.D("amount", -1))).Raw())
		return b.rowProbe(byCustomer, tenant(0), customer, func() {
			must(b.db.Collection("orders").UpdateByID(b.ctx, largest.Lookup("_id"), raw.D("$set", raw.D("amount", 0.5))))
		})
	}}
	b.compare(append(b.mainTrials(s), maximumLeaves), atMost(3), atLeast(50))
}

// compare holds each trial's lag against the floor and against a refresh.
func (b *bench) compare(trials []trial, ofFloor, ofRefresh goal) {
	for _, t := range trials {
		refresh := b.refresh(t.view)
		for _, through := range b.interfaces {
			floor := b.floor()
			lag := b.medianLag(through, t.next, t.view)
			b.table.times(t.name, through, "lag / floor", lag, floor, ofFloor)
			b.table.times(t.name, through, "refresh / lag", refresh, lag, ofRefresh)
		}
	}
}

func growth(b *bench) {
	sizes := []int{100_000, 300_000, 1_000_000}
	smallest := map[string]time.Duration{}
	s := shop{customers: 5000, partitions: 1}
	for i, orders := range sizes {
		filled := s.orders
		s.orders = orders
		b.fill(s, filled)
		b.table.point("$merge, sums by status", orders, b.refresh(byStatus))
		b.table.point("floor", orders, b.floor())
		trials := b.mainTrials(s)
		if i == 1 { // This size is only for the plot.
			trials = trials[:1]
		}
		for j, t := range trials {
			for _, through := range b.interfaces {
				lag, key := b.medianLag(through, t.next, t.view), t.name+through.String()
				if j == 0 {
					b.table.point(fmt.Sprint("actorview, ", through), orders, lag)
				}
				if i == 0 {
					smallest[key] = lag
				} else if i == len(sizes)-1 {
					b.table.times(t.name, through, "lag at 1,000,000 / at 100,000 orders", lag, smallest[key], atMost(1.3))
				}
			}
		}
	}
}

func bulkUpdates(b *bench) {
	s := largeShop
	b.fill(s, 0)
	// The probes need a row that the bulks leave alone.
	must(b.db.Collection("orders").InsertOne(b.ctx, raw.D("_id", -1, "_part", tenant(0), "status", "probe", "amount", 0.0)))
	updateAll := func() (took time.Duration, err error) {
		started := time.Now()
		for order := -1; order < s.orders-1 && err == nil; {
			err = b.raiseAll("orders", 500, func() int { order++; return order })
		}
		return time.Since(started), err
	}
	refresh := b.refresh(byStatus)
	for _, through := range b.interfaces {
		b.flush()
		alone := must(updateAll())
		b.measure(through, func() {
			var took time.Duration
			done := make(chan error, 1)
			go func() {
				var err error
				took, err = updateAll()
				done <- err
			}()
			var lags sample
			for len(done) == 0 {
				lags = append(lags, b.lag(b.rowProbe(byStatus, tenant(0), "probe", b.raise("orders", -1))))
				time.Sleep(200 * time.Millisecond)
			}
			check(<-done)
			b.table.times("bulk updates", through, "client's time alone / with the engine", alone, took, atLeast(0.75))
			b.table.times("bulk updates", through, "refresh / lag", refresh, lags.median(), atLeast(8))
		}, byStatus)
	}
}

func firstBuild(b *bench) {
	b.fill(shop{orders: 100_000, customers: 100_000, partitions: 1}, 0)
	for _, s := range []shape{
		newShape("rows", `[{"$project": {"status": 1, "customer": 1, "amount": 1, "at": 1}}]`, "orders"),
		newShape("groups", `[{"$group": {"_id": "$at", "orders": {"$sum": 1}, "total": {"$sum": "$amount"}}}]`, "orders"),
	} {
		for _, through := range b.interfaces {
			var merges, builds sample
			for range 3 {
				check(b.db.Collection(merged(s)).Drop(b.ctx))
				b.flush()
				merges = append(merges, timed(func() { check(b.merge(b.ctx, s, tenant(0))) }))
				b.measure(through, func() {
					builds = append(builds, timed(func() {
						b.define(s, tenant(0))
						b.awaitBuilt(1)
					}))
				})
			}
			b.table.times("first build of 100,000 "+s.name, through, "build / $merge", builds.median(), merges.median(), atMost(1.1))
		}
	}
}

func chain(b *bench) {
	s := largeShop
	b.fill(s, 0)
	links := []shape{byCustomer}
	for i, pipeline := range []string{
		`[{"$project": {"_id": "$_id.id", "total": {"$multiply": ["$total", 2]}}}]`,
		`[{"$group": {"_id": {"$mod": ["$_id.id", 100]}, "total": {"$sum": "$total"}}}]`,
		`[{"$match": {"total": {"$gt": 0}}}, {"$project": {"_id": "$_id.id", "total": 1}}]`,
		`[{"$group": {"_id": null, "total": {"$sum": "$total"}}}]`,
	} {
		links = append(links, newShape(fmt.Sprint("link", i+2), pipeline, links[i].name))
	}
	for _, through := range b.interfaces {
		one := b.medianLag(through, b.raising(s, byCustomer, func(order int) any { return s.customer(order) }), byCustomer)
		five := b.medianLag(through, b.raising(s, links[4], func(int) any { return nil }), links...)
		b.table.times("chain of five views", through, "lag / lag of one", five, one, atMost(3))
	}
}

// otherShapes are loads with no goal of their own.
func otherShapes(b *bench) {
	s := shop{orders: 100_000, customers: 5000, partitions: 1}
	b.fill(s, 0)
	last := s.orders
	rename := func(customers int) func() {
		return func() {
			must(b.db.Collection("customers").UpdateMany(b.ctx, raw.D("_id", raw.D("$lt", customers)), raw.D("$set", raw.D("name", bson.NewObjectID().Hex()))))
		}
	}
	named := newShape("named", `[{"$lookup": {"from": "customers", "let": {"c": {"$mod": ["$customer", 100]}}, "pipeline": [{"$match": {"$expr": {"$eq": ["$_id", "$$c"]}}}], "as": "c"}},
		{"$project": {"name": {"$first": "$c.name"}}}]`, "orders", "customers")
	flat := newShape("flat", `[{"$lookup": {"from": "customers", "localField": "customer", "foreignField": "_id", "as": "c"}}, {"$unwind": "$c"},
		{"$project": {"amount": 1, "name": "$c.name"}}]`, "orders", "customers")
	running := newShape("running", `[{"$setWindowFields": {"partitionBy": "$customer", "sortBy": {"_id": 1},
		"output": {"sofar": {"$sum": "$amount", "window": {"documents": ["unbounded", "current"]}}}}}, {"$project": {"sofar": 1}}]`, "orders")
	b.compare([]trial{
		{"a filter", unpaid, func() probe {
			order := pick(s.orders/len(statuses)) * len(statuses)
			return b.rowProbe(unpaid, tenant(0), order, b.raise("orders", order))
		}},
		{"a running total for each customer", running, b.raising(s, running, func(order int) any { return order })},
		{"a foreign document that 20 rows join", flat, func() probe { return b.rowProbe(flat, tenant(0), 0, rename(1)) }},
		{"a foreign document that 1,000 rows join by a computed key", named, func() probe { return b.rowProbe(named, tenant(0), 0, rename(1)) }},
		{"deletes", byStatus, func() probe {
			last--
			return b.rowProbe(byStatus, tenant(0), s.status(last), func() { must(b.db.Collection("orders").DeleteOne(b.ctx, raw.D("_id", last))) })
		}},
	}, goal{}, goal{})

	s.orders = last
	check(b.db.RunCommand(b.ctx, raw.D("collMod", "orders", "changeStreamPreAndPostImages", raw.D("enabled", true))).Err())
	b.compare([]trial{{"pre-images on", byStatus, b.raisingByStatus(s)}}, goal{}, goal{})

	check(b.db.Drop(b.ctx))
	s = shop{orders: 20_000, customers: 100, partitions: 1, padding: 20_000}
	b.fill(s, 0)
	b.compare([]trial{{"20,000 orders of 20 kB", byStatus, b.raisingByStatus(s)}}, goal{}, goal{})
}
