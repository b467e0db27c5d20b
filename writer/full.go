package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

const (
	// deltaCost is about what one changed document costs an incremental run.
	deltaCost = 25 * time.Microsecond
	// minDeltaLimit keeps small views incremental, however quick their full run is.
	minDeltaLimit = 2000
	// minDemotion is the least time for which a view does without a plan that failed.
	minDemotion = 30 * time.Second
	// maxParsed bounds the memory of which pipelines the server has accepted.
	maxParsed = 10_000
)

// full evaluates the whole view at one snapshot, and writes what differs.
func (r *run) full(ctx context.Context) error {
	r.Close()
	// A view that had no status commits in any case, and the fence then tells if it has one by now.
	if cohort := r.job.Change.Cohort; cohort == nil || !cohort.Unbuilt || !r.stored.IsZero() || r.inDoubt {
		if err := r.readStatus(ctx); err != nil {
			return err
		}
	}
	if err := r.awaitTurn(ctx); err != nil {
		return err
	}
	generations, upstreamAsOf, err := r.readUpstream(ctx)
	if err != nil {
		return err
	}
	r.setAsOf(upstreamAsOf)
	r.scope = r.newScope(generations)
	if err := r.prepareTarget(ctx); err != nil {
		return err
	}
	started := r.options.Clock.Now()
	var results spool.Spool
	defer r.discard(&results)
	if r.mayDraft() {
		r.outgrown = sync.OnceFunc(func() { r.beginDraft(ctx, &results) })
	}
	if err := r.evaluate(ctx, &results); err != nil {
		return err
	}
	if err := r.confirmSources(ctx, r.job.At); err != nil {
		return err
	}
	err = r.storeAndCatchUp(ctx, &results)
	r.limit = max(minDeltaLimit, int(r.options.Clock.Since(started)/deltaCost))
	return err
}

func (k *Keeper) newScope(generations map[string][]bson.ObjectID) guard.Scope {
	return guard.Scope{
		PartitionField: k.options.Layout.PartitionField, Partition: k.view.Partition, Shared: k.options.Shared,
		Generations: generations, PlainToo: k.view.Partition.IsNone() && !k.view.Follower, Collated: k.view.Plan.Query.Collation != nil,
	}
}

// awaitTurn postpones a run that would take asOf back, or cut into another's lease.
func (r *run) awaitTurn(ctx context.Context) error {
	lease := r.status.Lease
	isAhead, isLeased := r.status.AsOf.After(r.job.At), lease != nil && lease.Owner != r.options.Owner
	isLeased = isLeased && (r.options.Relieved == nil || !r.options.Relieved(lease.Owner))
	if !isAhead && !isLeased {
		return nil
	}
	hello, err := server.SayHello(ctx, r.db)
	switch {
	case err != nil:
		return err
	// An asOf in the future came with a copy from another cluster, and is no time of this one.
	case isAhead && int64(r.status.AsOf.T) <= hello.Now.Add(time.Minute).Unix():
		return fmt.Errorf("%w: the stored rows are newer than the frontier", ErrPostponed)
	case isLeased && lease.Until.After(hello.Now):
		return fmt.Errorf("%w: %s holds the lease", ErrPostponed, lease.Owner)
	}
	return nil
}

// setAsOf labels the run. A follower reads its upstream's rows later than the
// time for which they are right, and takes that time as its own.
func (r *run) setAsOf(upstream bson.Timestamp) {
	r.asOf = r.job.At
	if r.view.Follower && !upstream.IsZero() {
		r.asOf = value.Earlier(value.Later(upstream, r.status.AsOf), r.job.At)
	}
}

// evaluate fills results, through the plan if there is one. The plain pipeline
// is the safety net: it alone decides that a view is errored.
func (r *run) evaluate(ctx context.Context, results *spool.Spool) error {
	return r.bounded(ctx, func(ctx context.Context) error {
		var planErr error
		if plan := r.view.Plan; plan.Flow != nil && !r.options.Clock.Now().Before(r.demotedUntil) {
			if planErr = r.validate(ctx); planErr == nil {
				planErr = r.buildState(ctx, results)
			}
			if planErr == nil || ctx.Err() != nil || server.IsPassing(planErr) || errors.As(planErr, &lastingError{}) {
				return planErr
			}
			r.Close()
			r.discard(results)
		}
		started := r.options.Clock.Now()
		err := r.evaluatePlain(ctx, results)
		if err == nil && planErr != nil {
			r.demotedUntil = r.options.Clock.Now().Add(max(minDemotion, 50*r.options.Clock.Since(started)))
			r.result.Reason = "the incremental plan does not fit the data: " + server.WithoutData(planErr)
		}
		if err != nil && !server.IsPassing(err) {
			return lastingError{err}
		}
		return err
	})
}

// bounded gives reading the time that MaxTime allows.
func (r *run) bounded(ctx context.Context, read func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, r.options.MaxTime)
	defer cancel()
	err := read(limited)
	// The driver gives up a little early, when the time left is less than a round trip.
	outOfTime := limited.Err() != nil || server.HasCode(err, server.MaxTimeExpired) || errors.Is(err, context.DeadlineExceeded)
	if err != nil && ctx.Err() == nil && outOfTime && (limited.Err() != nil || !server.IsUnreachable(err)) {
		return lastingError{fmt.Errorf("the pipeline takes longer than maxTime (%s)", r.options.MaxTime)}
	}
	return err
}

func (r *run) plain() server.Read {
	plan := r.view.Plan
	read := server.Read{Collection: plan.Query.Collection, Pipeline: plan.Query.Pipeline, Collation: plan.Query.Collation, At: r.job.At}
	if !plan.Prescoped {
		read.Pipeline = r.scope.Apply(read.Collection, read.Pipeline)
	}
	return read
}

func (r *run) evaluatePlain(ctx context.Context, results *spool.Spool) error {
	read := r.plain()
	err := read.Each(ctx, r.db, r.collect(results))
	if r.view.Plan.Capped && server.HasCode(err, server.SnapshotUnavailable) {
		r.discard(results)
		read.At = bson.Timestamp{}
		return read.Each(ctx, r.db, r.collect(results))
	}
	return err
}

// validate has the server parse the pipeline as the user wrote it. The plan
// rewrites some stages, and could make sense of what the server refuses.
func (r *run) validate(ctx context.Context) error {
	hash := r.view.Plan.Hash
	r.mu.Lock()
	known := r.parsed[hash]
	r.mu.Unlock()
	if known {
		return nil
	}
	read := r.plain()
	read.Pipeline, read.At = slices.Concat([]bson.Raw{server.MatchIDs(nil)}, read.Pipeline), bson.Timestamp{}
	if err := read.Validate(ctx, r.db); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.parsed) >= maxParsed {
		clear(r.parsed)
	}
	r.parsed[hash] = true
	return nil
}

// buildState evaluates the plan from nothing. Its quick form of a join fetches
// documents of other partitions before it drops them, which must decide nothing for this one.
func (r *run) buildState(ctx context.Context, results *spool.Spool) error {
	quick := r.scope
	quick.FilterAfter = true
	r.state = flow.New(r.view.Plan.Flow, quick, r.budget, r.sharing)
	if err := r.evaluatePlan(ctx, results); !server.HasCode(err, server.JoinTooLarge) {
		return err
	}
	r.Close()
	r.discard(results)
	r.state = flow.New(r.view.Plan.Flow, r.scope, r.budget, r.sharing)
	return r.evaluatePlan(ctx, results)
}

// evaluatePlan streams the state's output, through the tail of a partial plan.
func (r *run) evaluatePlan(ctx context.Context, results *spool.Spool) error {
	if r.view.Plan.Mode != view.ModePartial {
		return r.state.Scan(ctx, r.job.At, r.job.Company, r.collect(results))
	}
	return r.state.Scan(ctx, r.job.At, r.job.Company, func(gathered bson.Raw) error {
		groups, _ := raw.Documents(gathered.Lookup(planner.Bag))
		pipeline := slices.Concat([]bson.Raw{server.Documents(groups)}, r.scope.Apply("", r.view.Plan.Tail))
		return server.Read{Pipeline: pipeline, At: r.job.At}.Each(ctx, r.db, r.collect(results))
	})
}

func (r *run) collect(results *spool.Spool) func(bson.Raw) error {
	return func(doc bson.Raw) error {
		if int64(results.Len()) >= r.options.MaxRows {
			return r.errMaxRows()
		}
		if results.Len() == r.options.MaxTransactionRows && r.outgrown != nil {
			r.outgrown()
		}
		return results.Add(doc)
	}
}

// discard empties a result, and stops what was being written of it.
func (r *run) discard(results *spool.Spool) {
	r.dropDraft()
	results.Close()
}

func (r *run) errMaxRows() error {
	return lastingError{fmt.Errorf("the result has more than maxRows (%d) rows", r.options.MaxRows)}
}

// store makes the target hold a whole result: in place if one transaction will
// do, and else as a new generation.
func (r *run) store(ctx context.Context, results *spool.Spool) error {
	if r.rows = int64(results.Len()); r.draft != nil {
		return r.finishDraft(ctx)
	}
	records, usable, err := r.claimGeneration(ctx)
	if err != nil {
		return err
	}
	strays, err := r.strays(ctx)
	if err != nil {
		return err
	}
	s := r.shelf(r.status.Generation)
	if !usable {
		s = r.shelf(bson.NewObjectID())
	}
	writes, err := r.writesFor(ctx, s, !usable, results)
	if err == nil && len(writes)+len(strays) <= r.options.MaxTransactionRows {
		if !usable {
			records = append(records, r.ledger.Record(s.place(), r.view.ID))
		}
		if writes, err = r.holdBack(ctx, s, writes, true); err != nil {
			return err
		}
		err = r.commitRows(ctx, s, writes, slices.Concat(records, strays))
		keepsFailing := server.IsPassing(err) && r.interruptions >= 1 && len(writes) > 0
		if !server.HasCode(err, server.TransactionTooLarge) && !keepsFailing {
			return err
		}
		if !usable {
			records = records[:len(records)-1]
		}
	} else if err != nil && !errors.Is(err, errTooManyWrites) {
		return err
	}
	r.held, r.volatile = nil, nil
	return r.writeGeneration(ctx, results, records, len(strays) > 0)
}
