package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// The works with many partitions.

var tenantViews = []shape{byStatus, byCustomer, unpaid}

func smallShops(partitions int) shop {
	return shop{orders: 200 * partitions, customers: 10, partitions: partitions}
}

// The load leaves the last status alone, so that only a probe changes the row that it watches.
func isProbed(s shop, order int) bool { return s.status(order) == statuses[len(statuses)-1] }

func pickWhere(s shop, probed bool) int {
	for {
		if order := pick(s.orders); isProbed(s, order) == probed {
			return order
		}
	}
}

// steadyLoad updates 1,000 random orders a second, in requests of that size. It
// has as many clients as give each 4 ms for a request.
func (b *bench) steadyLoad(s shop, size int) (stop func()) {
	started := time.Now()
	var sent atomic.Int64
	stops := make([]func(), max(4/size, 1))
	for i := range stops {
		stops[i] = b.background(func(context.Context) error {
			time.Sleep(time.Until(started.Add(time.Duration(sent.Add(int64(size))) * time.Millisecond)))
			return b.raiseAll("orders", size, func() int { return pickWhere(s, false) })
		})
	}
	return func() {
		if rate := float64(sent.Load()) / time.Since(started).Seconds(); rate < 950 {
			fmt.Printf("Note: the load reached only %.0f updates a second.\n", rate)
		}
		for _, stop := range stops {
			stop()
		}
	}
}

func (b *bench) tenantProbes(s shop) func() probe {
	return func() probe {
		order := pickWhere(s, true)
		return b.rowProbe(byStatus, s.partition(order), s.status(order), b.raise("orders", order))
	}
}

// buildTenants starts an engine on the templates, and times it until every instance is built.
func (b *bench) buildTenants(through via, s shop) (e engine, took time.Duration) {
	for _, v := range tenantViews {
		b.define(v, "")
	}
	b.flush()
	took = timed(func() {
		e = b.start(through)
		b.awaitBuilt(len(tenantViews) * s.partitions)
	})
	return e, took
}

func manyTenants(b *bench) {
	const work = "1,000 partitions"
	s := smallShops(1000)
	b.fill(s)
	refresh := timed(func() {
		for partition := range s.partitions {
			for _, v := range tenantViews {
				check(b.merge(b.ctx, v, tenant(partition)))
			}
		}
	})
	stopMerging, stopLoad := b.mergeOnChange(s.partitions, tenantViews), b.steadyLoad(s, 10)
	time.Sleep(5 * time.Second) // The queue grows to its steady length.
	byHand := b.lagsFor(20*time.Second, func() probe {
		order := pickWhere(s, true)
		return probe{b.raise("orders", order), merged(byStatus), raw.D("partition", s.partition(order), "id", s.status(order))}
	})
	stopLoad()
	stopMerging()
	for _, through := range b.interfaces {
		floor := b.floor()
		e, built := b.buildTenants(through, s)
		lagsUnder := func(requestSize int) sample {
			b.flush()
			defer b.steadyLoad(s, requestSize)()
			return b.lagsFor(20*time.Second, b.tenantProbes(s))
		}
		lags, oneByOne := lagsUnder(10), lagsUnder(1)
		megabytes := e.megabytes()
		b.verify()
		e.stop()
		b.clear()
		b.table.times(work, through, "refresh of each view / build", refresh, built, atLeast(2))
		b.table.times(work, through, "lag / floor", lags.median(), floor, atMost(5))
		b.table.times(work, through, "p99 lag / floor", lags.quantile(0.99), floor, atMost(30))
		b.table.times(work, through, "lag / floor, a request for each update", oneByOne.median(), floor, atMost(5))
		b.table.times(work, through, "p99 lag / floor, a request for each update", oneByOne.quantile(0.99), floor, atMost(30))
		b.table.times(work, through, "merge on change / lag", byHand.median(), lags.median(), atLeast(100))
		b.table.add(work, through, "memory / 200 MB", fmt.Sprintf("%.0f MB", megabytes), megabytes/200, atMost(1))
	}
}

func startup(b *bench) {
	const work = "10,000 partitions"
	type cost struct {
		took      time.Duration
		megabytes float64
	}
	tenth := map[via]cost{}
	for _, partitions := range []int{1000, 10_000} {
		s := smallShops(partitions)
		check(b.db.Drop(b.ctx))
		b.fill(s)
		for _, through := range b.interfaces {
			var times sample
			for partitions == 1000 && len(times) < 2 { // One build that short is too noisy a yardstick.
				e, took := b.buildTenants(through, s)
				times = append(times, took)
				e.stop()
				b.clear()
			}
			e, took := b.buildTenants(through, s)
			took = append(times, took).median()
			if megabytes := e.megabytes(); partitions == 1000 {
				tenth[through] = cost{took, megabytes}
			} else {
				base := tenth[through]
				b.table.times(work, through, "build / build of 1,000", took, base.took, atMost(10))
				b.table.add(work, through, "memory / memory of 1,000", fmt.Sprintf("%.0f MB / %.0f MB", megabytes, base.megabytes), megabytes/base.megabytes, atMost(10))
				queries := b.idleQueries(5 * time.Second)
				b.table.add(work, through, "queries in 5 idle seconds", fmt.Sprint(queries), float64(queries), atMost(0.5))
			}
			b.verify()
			e.stop()
			b.clear()
		}
	}
}

// idleQueries counts the finds and aggregates that the server gets while nothing is written.
func (b *bench) idleQueries(d time.Duration) int64 {
	count := func() int64 {
		commands := must(b.db.RunCommand(b.ctx, raw.D("serverStatus", 1)).Raw()).Lookup("metrics", "commands").Document()
		return commands.Lookup("find", "total").AsInt64() + commands.Lookup("aggregate", "total").AsInt64()
	}
	time.Sleep(time.Second) // The events of the last commits are still on their way.
	before := count()
	time.Sleep(d)
	return count() - before
}

func isolation(b *bench) {
	const heavy, heavyOrders = "heavy", 100_000
	s := smallShops(100)
	b.fill(s)
	random := rand.New(rand.NewPCG(1, 1)) // It is seeded so that runs are alike.
	for _, collection := range []string{"orders", "unwatched"} {
		b.insert(collection, s.orders, s.orders+heavyOrders, func(id int) bson.Raw {
			return raw.Doc("_id", id, "_part", heavy, "status", s.status(id), "customer", id%5000, "amount", random.Float64())
		})
	}
	heavyOrder := func() int { return s.orders + pick(heavyOrders) }
	slow := newShape("slow", `[{"$set": {"work": {"$reduce": {"input": {"$range": [0, 200]}, "initialValue": "$amount", "in": {"$add": ["$$value", "$$this"]}}}}},
		{"$bucketAuto": {"groupBy": "$work", "buckets": 5}}]`, "orders")
	loads := []struct {
		name  string
		views []shape
		write func(collection string) error
	}{
		{"one tenant floods", tenantViews[:2], func(collection string) error { return b.raiseAll(collection, 500, heavyOrder) }},
		{"one tenant has a slow view", []shape{slow}, func(collection string) error {
			time.Sleep(100 * time.Millisecond)
			return b.raiseAll(collection, 1, heavyOrder)
		}},
	}
	for _, load := range loads {
		for _, through := range b.interfaces {
			for partition := range s.partitions {
				b.define(byStatus, tenant(partition))
			}
			for _, v := range load.views {
				b.define(v, heavy)
			}
			e := b.start(through)
			b.awaitBuilt(s.partitions + len(load.views))
			lagUnder := func(collection string) time.Duration {
				b.flush()
				defer b.background(func(context.Context) error { return load.write(collection) })()
				return b.lagsFor(10*time.Second, b.tenantProbes(s)).median()
			}
			unwatched := lagUnder("unwatched")
			b.table.times(load.name, through, "others' lag / with unwatched writes", lagUnder("orders"), unwatched, atMost(2))
			b.verify()
			e.stop()
			b.clear()
		}
	}
}
