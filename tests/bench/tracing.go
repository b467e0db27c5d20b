package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"time"

	"github.com/jonboulle/clockwork"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/telemetry"
)

// tracing gives each way of tracing an engine and a database of its own, and
// lets them take turns write by write, so that all meet the same noise.
func tracing(b *bench) {
	const partitions, eachLoad = 100, 20 * time.Second
	check(os.Setenv("OTEL_TRACES_EXPORTER", "none"))
	ways := []struct {
		name     string
		provider *sdktrace.TracerProvider
		goal     goal
	}{
		{name: "off"},
		{"unsampled", sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))), atMost(1.03)},
		{name: "the inspector's sample", provider: must(telemetry.NewTracing(b.ctx, "", telemetry.NewRing(clockwork.NewRealClock())))},
	}
	rounds := make([]func(partitions int) time.Duration, len(ways))
	for i, way := range ways {
		own := *b
		own.db = b.db.Client().Database(fmt.Sprint(b.db.Name(), i))
		var stop func()
		rounds[i], stop = own.startTraced(smallShops(partitions), way.provider)
		defer stop()
	}
	b.flush()
	for _, reached := range []int{1, partitions} {
		samples := make([]sample, len(ways))
		for started := time.Now(); time.Since(started) < eachLoad; {
			for _, i := range rand.Perm(len(ways)) {
				samples[i] = append(samples[i], rounds[i](reached))
			}
		}
		for i, way := range ways[1:] {
			b.table.times(fmt.Sprintf("tracing, a write to %d of %d views", reached, partitions), "", way.name+" / off", samples[i+1].median(), samples[0].median(), way.goal)
		}
	}
}

// startTraced returns a round, which changes an order in some partitions and times that until their views have committed it.
func (b *bench) startTraced(s shop, provider *sdktrace.TracerProvider) (round func(partitions int) time.Duration, stop func()) {
	b.fill(s)
	for partition := range s.partitions {
		b.define(byStatus, tenant(partition))
	}
	committed, settings := make(chan struct{}, s.partitions), options.Client().ApplyURI(b.uri)
	config := actors.Config{OnRun: func(run actors.Run) {
		if run.Rows > 0 {
			committed <- struct{}{}
		}
	}}
	if provider != nil {
		config.TracerProvider = provider
		settings.SetMonitor(actors.CommandMonitor())
	}
	client := must(mongo.Connect(settings))
	config.Database = client.Database(b.db.Name())
	engine := must(actors.Start(b.ctx, config))
	await := func(views int) {
		for range views {
			select {
			case <-committed:
			case <-b.ctx.Done():
				check(b.ctx.Err())
			}
		}
	}
	await(s.partitions)
	round = func(partitions int) time.Duration {
		time.Sleep(actors.DefaultDebounce) // Or a way that comes twice in a row would be debounced.
		return timed(func() {
			must(b.db.Collection("orders").UpdateMany(b.ctx, raw.D("_id", raw.D("$lt", partitions)), raw.D("$inc", raw.D("amount", 1))))
			await(partitions)
		})
	}
	return round, func() {
		check(engine.Stop(b.ctx))
		b.verify()
		check(client.Disconnect(b.ctx))
		check(b.db.Drop(b.ctx))
	}
}
