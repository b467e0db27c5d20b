package main

import (
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/actorview/actorview/internal/raw"
)

// floor is the least lag that any engine can have: a write, its change event,
// and one transaction on a row and a status. It is taken with no engine running.
func (b *bench) floor() time.Duration {
	names := []string{"floor_source", "floor_row", "floor_status"}
	for _, name := range names {
		must(b.db.Collection(name).InsertOne(b.ctx, raw.D("_id", 0, "amount", 0.0)))
		defer func() { check(b.db.Collection(name).Drop(b.ctx)) }()
	}
	stream := must(b.db.Collection(names[0]).Watch(b.ctx, mongo.Pipeline{}))
	defer stream.Close(b.ctx)
	session := must(b.db.Client().StartSession())
	defer session.EndSession(b.ctx)
	defer b.background(func(ctx context.Context) error {
		if !stream.Next(ctx) {
			return stream.Err()
		}
		_, err := session.WithTransaction(b.ctx, func(ctx context.Context) (_ any, err error) {
			for _, name := range names[1:] {
				if _, err = b.db.Collection(name).UpdateByID(ctx, 0, raw.D("$inc", raw.D("amount", 1))); err != nil {
					break
				}
			}
			return nil, err
		}, options.Transaction().SetWriteConcern(writeconcern.Majority()))
		return err
	})()
	return b.lags(200, func() probe { return probe{b.raise(names[0], 0), names[1], 0} }).median()
}

func merged(s shape) string { return "merged_" + s.name }

// merge refreshes a view of a partition the way MongoDB offers.
func (b *bench) merge(ctx context.Context, s shape, partition string) error {
	keyed := raw.Doc("$set", raw.D("_id", raw.D("partition", partition, "id", "$_id")))
	cursor, err := b.db.Collection(s.collections[0]).Aggregate(ctx, s.scoped(partition, keyed, raw.Doc("$merge", raw.D("into", merged(s), "whenMatched", "replace"))))
	if err != nil {
		return err
	}
	return cursor.Close(ctx)
}

func timed(do func()) time.Duration {
	started := time.Now()
	do()
	return time.Since(started)
}

// refresh is the median time of a $merge of the one large partition.
func (b *bench) refresh(s shape) time.Duration {
	var times sample
	for range 3 {
		times = append(times, timed(func() { check(b.merge(b.ctx, s, tenant(0))) }))
	}
	return times.median()
}

// mergeOnChange is what users write by hand: one stream, and a $merge of each
// view of each partition that changed. A partition waits in the queue only once.
func (b *bench) mergeOnChange(partitions int, shapes []shape) (stop func()) {
	onlyPartition := mongo.Pipeline{raw.D("$project", raw.D("fullDocument._part", 1))}
	stream := must(b.db.Collection("orders").Watch(b.ctx, onlyPartition, options.ChangeStream().SetFullDocument(options.UpdateLookup)))
	queue := make(chan string, partitions)
	var queued sync.Map
	stops := []func(){b.background(func(ctx context.Context) error {
		if !stream.Next(ctx) {
			return stream.Err()
		}
		partition := stream.Current.Lookup("fullDocument", "_part").StringValue()
		if _, waits := queued.LoadOrStore(partition, true); !waits {
			queue <- partition
		}
		return nil
	})}
	const workers = 2
	for range workers {
		stops = append(stops, b.background(func(ctx context.Context) error {
			select {
			case <-ctx.Done():
			case partition := <-queue:
				queued.Delete(partition)
				for _, s := range shapes {
					if err := b.merge(b.ctx, s, partition); err != nil {
						return err
					}
				}
			}
			return nil
		}))
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
		_ = stream.Close(b.ctx) // Its context may have ended it.
	}
}
