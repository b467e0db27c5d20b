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
	b.fill(s)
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

// growth keeps a database of each size at once, and probes them in turn, so that the machine's moods reach all alike.
func growth(b *bench) {
	sizes := []int{100_000, 300_000, 1_000_000}
	benches, trials := make([]*bench, len(sizes)), make([][]trial, len(sizes))
	for i, orders := range sizes {
		sized, s := *b, shop{orders: orders, customers: 5000, partitions: 1}
		sized.db = b.db.Client().Database(fmt.Sprint(b.db.Name(), orders))
		defer func() { check(sized.db.Drop(b.ctx)) }()
		sized.fill(s)
		benches[i], trials[i] = &sized, sized.mainTrials(s)
		b.table.point("$merge, sums by status", orders, sized.refresh(byStatus))
		b.table.point("floor", orders, sized.floor())
	}
	for j, t := range trials[0] {
		for _, through := range b.interfaces {
			lags := make([]sample, len(sizes))
			run := func() {
				for turn := range probes * len(sizes) {
					i := turn % len(sizes)
					lags[i] = append(lags[i], benches[i].lags(1, trials[i][j].next)...)
				}
			}
			for _, sized := range benches {
				inner := run
				run = func() { sized.measure(through, inner, t.view) }
			}
			run()
			b.table.times(t.name, through, "lag at 1,000,000 / at 100,000 orders", lags[len(sizes)-1].median(), lags[0].median(), atMost(1.3))
			for i := 0; j == 0 && i < len(sizes); i++ {
				b.table.point(fmt.Sprint("actorview, ", through), sizes[i], lags[i].median())
			}
		}
	}
}

func bulkUpdates(b *bench) {
	s := largeShop
	b.fill(s)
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
		var alone, beside, lags sample
		for range 3 {
			b.flush()
			alone = append(alone, must(updateAll()))
			b.measure(through, func() {
				done := make(chan error, 1)
				go func() {
					took, err := updateAll()
					beside = append(beside, took)
					done <- err
				}()
				for len(done) == 0 {
					lags = append(lags, b.lag(b.rowProbe(byStatus, tenant(0), "probe", b.raise("orders", -1))))
					time.Sleep(200 * time.Millisecond)
				}
				check(<-done)
			}, byStatus)
		}
		b.table.times("bulk updates", through, "client's time alone / with the engine", alone.median(), beside.median(), atLeast(0.75))
		b.table.times("bulk updates", through, "refresh / lag", refresh, lags.median(), atLeast(8))
	}
}

func firstBuild(b *bench) {
	b.fill(shop{orders: 100_000, customers: 100_000, partitions: 1})
	for _, s := range []shape{
		newShape("projected", `[{"$project": {"status": 1, "customer": 1, "amount": 1, "at": 1}}]`, "orders"),
		newShape("grouped", `[{"$group": {"_id": "$at", "orders": {"$sum": 1}, "total": {"$sum": "$amount"}}}]`, "orders"),
		withNames,
	} {
		for _, through := range b.interfaces {
			var merges, builds sample
			for range 5 {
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
			b.table.times("first build of 100,000 rows: "+s.name, through, "build / $merge", builds.median(), merges.median(), atMost(1.1))
		}
	}
}

func chain(b *bench) {
	s := largeShop
	b.fill(s)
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
	b.fill(s)
	last := s.orders
	rename := func(customers int) func() {
		return func() {
			must(b.db.Collection("customers").UpdateMany(b.ctx, raw.D("_id", raw.D("$lt", customers)), raw.D("$set", raw.D("name", bson.NewObjectID().Hex()))))
		}
	}
	named := newShape("named", `[{"$lookup": {"from": "customers", "let": {"c": {"$mod": ["$customer", 100]}}, "pipeline": [{"$match": {"$expr": {"$eq": ["$_id", "$$c"]}}}], "as": "c"}},
		{"$project": {"name": {"$first": "$c.name"}}}]`, "orders", "customers")
	running := newShape("running", `[{"$setWindowFields": {"partitionBy": "$customer", "sortBy": {"_id": 1},
		"output": {"sofar": {"$sum": "$amount", "window": {"documents": ["unbounded", "current"]}}}}}, {"$project": {"sofar": 1}}]`, "orders")
	b.compare([]trial{
		{"a filter", unpaid, func() probe {
			order := pick(s.orders/len(statuses)) * len(statuses)
			return b.rowProbe(unpaid, tenant(0), order, b.raise("orders", order))
		}},
		{"a running total for each customer", running, b.raising(s, running, func(order int) any { return order })},
		{"a foreign document that 20 rows join", withNames, func() probe { return b.rowProbe(withNames, tenant(0), 0, rename(1)) }},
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
	b.fill(s)
	b.compare([]trial{{"20,000 orders of 20 kB", byStatus, b.raisingByStatus(s)}}, goal{}, goal{})
}
