package writer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/view"
)

// insertsInFlight lets the server insert one group of rows while the next is prepared or replicated.
const insertsInFlight = 2

// claimGeneration tells whether the status's generation can be changed in
// place. records are the writes that put on record what only the status names,
// as after the TypeScript materializer or the loss of the engine's collection.
func (r *run) claimGeneration(ctx context.Context) (records []server.Write, usable bool, err error) {
	if r.view.Target == "" {
		return nil, false, nil
	}
	if lease := r.status.Lease; lease != nil && lease.Generation != r.status.Generation {
		records = append(records, r.ledger.Inherit(r.shelf(lease.Generation).place(), r.view.ID))
	}
	if r.status.Generation.IsZero() {
		return records, false, nil
	}
	place := r.shelf(r.status.Generation).place()
	known, err := r.ledger.Find(ctx, place)
	switch {
	case err != nil:
		return nil, false, err
	case known != nil && !known.RetiredAt.IsZero():
		return records, false, nil
	// A view that cannot run, such as a copy of another's document, takes nothing from that one.
	case known != nil && (view.IDOf(known.View) == r.view.ID || !r.view.Runs()):
		return records, true, nil
	}
	records = append(records, r.ledger.Record(place, r.view.ID))
	if previous := r.status.Previous; previous != nil && previous.Generation != place.Generation {
		records = append(records, r.ledger.Inherit(r.shelf(previous.Generation).place(), r.view.ID))
	}
	return records, true, nil
}

// switchGeneration makes a status name a generation, and the one that it replaces.
func (r *run) switchGeneration(ctx context.Context, status *view.Status, generation bson.ObjectID) error {
	if replaced := status.Generation; !replaced.IsZero() && replaced != generation {
		hello, err := server.SayHello(ctx, r.db)
		if err != nil {
			return err
		}
		status.Previous = &view.Previous{Generation: replaced, FlippedAt: hello.Now}
	}
	status.Generation = generation
	return nil
}

// writeGeneration writes a result beside the current rows, under the lease, and
// then switches the status to it.
func (r *run) writeGeneration(ctx context.Context, results *spool.Spool, records []server.Write, adopts bool) error {
	s := r.shelf(bson.NewObjectID())
	// Whatever happens, one of two generations will have to go.
	defer r.sweeper.notice([]view.ID{r.view.ID})
	if err := r.fillGeneration(ctx, s, spooled(results), records, adopts); err != nil {
		return err
	}
	return r.publishGeneration(ctx, s)
}

func (r *run) fillGeneration(ctx context.Context, s shelf, results documents, records []server.Write, adopts bool) error {
	if err := r.lease(ctx, s, append(records, r.ledger.Record(s.place(), r.view.ID))...); err != nil {
		return err
	}
	if adopts {
		// They go first, since under a custom TargetID they can have the new rows' ids.
		if _, err := r.db.Collection(s.target).DeleteMany(ctx, r.strayFilter(s.stored)); err != nil {
			return err
		}
	}
	return r.underLease(ctx, s, func(ctx context.Context) error { return r.insertAll(ctx, s, results) })
}

// publishGeneration switches the status to a generation that is full.
func (r *run) publishGeneration(ctx context.Context, s shelf) error {
	status := r.fresh()
	if err := r.switchGeneration(ctx, &status, s.generation); err != nil {
		return err
	}
	// If the lease ran out, the generation may have been retired and its rows removed.
	if _, err := r.commit(ctx, status, r.ledger.Confirm(s.place(), r.view.ID)); err != nil {
		return err
	}
	r.result.Rows = int(r.rows)
	r.handOverEverything()
	return nil
}

// lease takes or renews the lease.
func (r *run) lease(ctx context.Context, s shelf, writes ...server.Write) error {
	hello, err := server.SayHello(ctx, r.db)
	if err != nil {
		return err
	}
	status := r.status
	status.Lease = &view.Lease{Owner: r.options.Owner, Generation: s.generation, Until: hello.Now.Add(r.options.PassLease)}
	_, err = r.commit(ctx, status, writes...)
	return err
}

// underLease renews the lease while work lasts. Losing it ends the work.
func (r *run) underLease(ctx context.Context, s shelf, work func(context.Context) error) error {
	group, working := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(panics.AsError(func() error {
		ticker := r.options.Clock.NewTicker(r.options.PassLease / 3)
		defer ticker.Stop()
		for {
			select {
			case <-done:
				return nil
			case <-ticker.Chan():
				if err := r.lease(ctx, s); err != nil {
					return err
				}
			}
		}
	}))
	err := func() error {
		defer close(done)
		return work(working)
	}()
	if leaseErr := group.Wait(); leaseErr != nil {
		return leaseErr
	}
	return err
}

func (r *run) insertAll(ctx context.Context, s shelf, results documents) error {
	inserts, inserting := errgroup.WithContext(ctx)
	inserts.SetLimit(insertsInFlight)
	var group []server.Write
	var witnesses []bson.RawValue
	bytes := 0
	flush := func() {
		sent := slices.Clone(group)
		if len(sent) > 0 {
			key := keyOf(sent[0])
			key.Value = slices.Clone(key.Value) // Or it would keep its whole row in memory.
			witnesses = append(witnesses, key)
		}
		inserts.Go(panics.AsError(func() error {
			// After a freeze the generation may have been removed, and later rows would stay for ever.
			if err := r.options.MayCommit(); err != nil {
				return err
			}
			return server.InsertDurably(inserting, r.db, sent)
		}))
		group, bytes = group[:0], 0
	}
	d := newDiff(s)
	defer d.close()
	err := d.each(inserting, results, r.view.Plan.UniqueIDs, func(write server.Write) error {
		if _, err := checkRow(write.Document); err != nil {
			return err
		}
		group, bytes = append(group, write), bytes+write.Size()
		if len(group) >= r.options.MaxTransactionRows || bytes >= server.ChunkBytes/2 {
			flush()
		}
		return inserting.Err()
	})
	if err == nil {
		flush()
	}
	if err := cmp.Or(inserts.Wait(), err); err != nil {
		return err
	}
	return r.confirmRows(ctx, s, witnesses)
}

// confirmRows looks for one row of each insert. If the target was dropped or
// emptied meanwhile, the later inserts have gone on with no error.
func (r *run) confirmRows(ctx context.Context, s shelf, keys []bson.RawValue) error {
	found := 0
	err := server.Read{Collection: s.target, Pipeline: []bson.Raw{raw.Doc("$project", raw.D("_id", true))}}.EachByID(ctx, r.db, keys, func(bson.Raw) error {
		found++
		return nil
	})
	if err == nil && found != len(keys) {
		return fmt.Errorf("rows of %q were removed while more were written: %w", s.target, server.ErrUnmatched)
	}
	return err
}
