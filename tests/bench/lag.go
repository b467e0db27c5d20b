package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
)

// probe is a write, and the row that must change because of it.
type probe struct {
	write func()
	// collection and id name the row.
	collection string
	id         any
}

type sample []time.Duration

func (s sample) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1))]
}

func (s sample) median() time.Duration { return s.quantile(0.5) }

// lag is the time from the start of a write until a reader that polls sees its row change.
func (b *bench) lag(p probe) time.Duration {
	read := func() bson.Raw {
		row, err := b.db.Collection(p.collection).FindOne(b.ctx, raw.D("_id", p.id)).Raw()
		if !errors.Is(err, mongo.ErrNoDocuments) {
			check(err)
		}
		return row
	}
	before := read()
	started := time.Now()
	p.write()
	b.await(func() bool { return !slices.Equal(read(), before) })
	return time.Since(started)
}

// lags takes that many probes, one at a time, with a pause that keeps them from merging.
func (b *bench) lags(count int, next func() probe) (s sample) {
	for range count {
		s = append(s, b.lag(next()))
		time.Sleep(5 * time.Millisecond)
	}
	return s
}

// lagsFor takes probes for a time.
func (b *bench) lagsFor(d time.Duration, next func() probe) (s sample) {
	for started := time.Now(); time.Since(started) < d; {
		s = append(s, b.lags(1, next)...)
	}
	return s
}

// rowProbe is a probe of a view's row.
func (b *bench) rowProbe(s shape, partition string, id any, write func()) probe {
	row := must(b.db.Collection(s.name).FindOne(b.ctx, raw.D("_part", partition)).Raw())
	return probe{write, s.name, raw.D("partition", partition, "generation", row.Lookup("_viewGen"), "id", id)}
}

func (b *bench) raise(collection string, id int) func() {
	return func() { must(b.db.Collection(collection).UpdateByID(b.ctx, id, raw.D("$inc", raw.D("amount", 1.25)))) }
}

func pick(n int) int { return rand.IntN(n) } // Which order is probed is of no consequence.

// background repeats a step until the returned function is called, which waits for it.
func (b *bench) background(step func(ctx context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	var failed error
	var done sync.WaitGroup
	done.Go(func() {
		for ctx.Err() == nil {
			if err := step(ctx); err != nil && ctx.Err() == nil {
				failed = err
				return
			}
		}
	})
	return func() {
		cancel()
		done.Wait()
		check(failed)
	}
}

// raiseAll updates some orders in one request.
func (b *bench) raiseAll(collection string, count int, id func() int) error {
	models := make([]mongo.WriteModel, count)
	for i := range models {
		models[i] = mongo.NewUpdateOneModel().SetFilter(raw.D("_id", id())).SetUpdate(raw.D("$inc", raw.D("amount", 1.25)))
	}
	_, err := b.db.Collection(collection).BulkWrite(b.ctx, models)
	return err
}
