package writer

import (
	"context"

	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

// incremental moves the state over the job's change, and writes the rows that
// it reaches. Any error makes the view fall back to a full run.
func (r *run) incremental(ctx context.Context) error {
	r.setAsOf(r.job.Change.AsOf)
	plan := r.view.Plan
	var delta flow.Delta
	var results spool.Spool
	defer results.Close()
	// The tail of a partial plan can read other collections, and the clock.
	tailReads := plan.Clocked || len(plan.Query.Sources) > 1
	whole := false
	err := r.bounded(ctx, func(ctx context.Context) (err error) {
		if after := r.job.After; after != nil {
			delta, err = r.state.Anticipate(ctx, r.job.Change, flow.Coming{Rows: after.rows, Await: after.await}, r.limit)
		} else {
			delta, err = r.state.Advance(ctx, r.job.Change, r.job.At, r.limit)
		}
		if whole = plan.Mode == view.ModePartial && (!delta.IsEmpty() || tailReads); err == nil && whole {
			err = r.evaluatePlan(ctx, &results)
		}
		return err
	})
	if err != nil {
		return err
	}
	s := r.shelf(r.status.Generation)
	var writes []server.Write
	switch {
	case plan.Mode == view.ModeIncremental:
		writes, err = r.writesForDelta(ctx, s, delta)
	case whole:
		writes, err = r.writesFor(ctx, s, false, &results)
	}
	if err == nil && len(writes) > 0 {
		err = r.confirmSources(ctx, r.job.At)
	}
	if err == nil {
		writes, err = r.holdBack(ctx, s, writes, whole)
	}
	if err == nil && len(writes) > 0 {
		err = r.commitRows(ctx, s, writes, nil)
	}
	if err == nil && r.job.After != nil { // Even with nothing to write, the state is right only if that commit is made.
		_, err = r.job.After.await(ctx)
	}
	return err
}

func (r *run) writesForDelta(ctx context.Context, s shelf, delta flow.Delta) ([]server.Write, error) {
	if r.rows += int64(len(delta.Added) - len(delta.Removed)); r.rows > r.options.MaxRows {
		return nil, r.errMaxRows()
	}
	families := familiesOf(s, delta)
	if len(families) > r.options.MaxTransactionRows {
		return nil, errTooManyWrites
	}
	if r.view.Plan.UniqueIDs {
		for _, f := range families {
			f.assumeAlone()
		}
	} else if err := r.survey(ctx, s, families); err != nil {
		return nil, err
	}
	var writes []server.Write
	for _, f := range families {
		own, err := r.writesForFamily(ctx, s, f)
		if err != nil {
			return nil, err
		}
		writes = append(writes, own...)
	}
	if len(writes) > r.options.MaxTransactionRows {
		return nil, errTooManyWrites
	}
	return writes, nil
}
