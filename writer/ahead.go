package writer

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

const (
	// readAheadEvery is on the real clock, as the server's history is.
	readAheadEvery = 250 * time.Millisecond
	// maxAheadBytes bounds the deltas that wait for a result to be stored.
	maxAheadBytes = 64 << 20
)

var errTooFarAhead = errors.New("too much changed while the result was stored")

// Feed hands a running job the changes that have reached its view since, as a
// job that follows it. Its Change is nil if there are none to be had.
type Feed func(ctx context.Context) Job

// storeAndCatchUp stores a full run's result. That can take longer than the
// server keeps history, and the changes of that time could then be taken in only
// by another full run, for ever. So it evaluates them as they arrive, and
// commits them afterwards.
func (r *run) storeAndCatchUp(ctx context.Context, results *spool.Spool) error {
	if r.state == nil || r.view.Plan.Mode != view.ModeIncremental || r.job.Feed == nil {
		return r.store(ctx, results)
	}
	reading, cancel := context.WithCancel(ctx)
	ahead := r.startReadingAhead(reading)
	defer func() {
		cancel()
		ahead.finish()
	}()
	if err := r.store(ctx, results); err != nil {
		return err
	}
	err := r.commitSteps(ctx, ahead)
	if err == nil {
		ahead.finish()
		err = errors.Join(r.commitSteps(ctx, ahead), ahead.err)
	}
	if err != nil {
		cancel()
		ahead.finish()
		r.Close()
		r.inDoubt = r.inDoubt || errors.Is(err, errInDoubt)
		r.result.Unfinished = err
	}
	return nil
}

// commitSteps commits each waiting delta as the incremental run that it is.
func (r *run) commitSteps(ctx context.Context, ahead *readAhead) error {
	for next, ok := ahead.take(); ok; next, ok = ahead.take() {
		later := &run{Keeper: r.Keeper, job: next.job}
		later.setAsOf(next.job.Change.AsOf)
		s := later.shelf(later.status.Generation)
		writes, err := later.writesForDelta(ctx, s, next.delta)
		if later.job.Flush = true; err == nil {
			writes, err = later.holdBack(ctx, s, writes, false)
		}
		if err == nil && len(writes) > 0 {
			err = later.commitRows(ctx, s, writes, nil)
		}
		if err != nil {
			return err
		}
		if r.result.At = next.job.At; len(writes) > 0 {
			r.result.Rows += later.result.Rows
			r.result.CommittedAt, r.result.Handover = later.result.CommittedAt, r.result.Handover.Then(later.result.Handover)
		}
	}
	return nil
}

// readAhead moves a view's state on while its rows stay behind.
type readAhead struct {
	// finish waits for the step in progress, and lets no other begin.
	finish func()
	// err is what ended it early. It may be read after finish.
	err error

	mu    sync.Mutex
	steps []step
	bytes int
}

// step is a job whose delta is known, and not yet committed.
type step struct {
	job   Job
	delta flow.Delta
}

func (s step) size() (bytes int) {
	for _, docs := range [][]bson.Raw{s.delta.Removed, s.delta.Added} {
		for _, doc := range docs {
			bytes += len(doc)
		}
	}
	return bytes
}

func (r *run) startReadingAhead(ctx context.Context) *readAhead {
	var reading sync.WaitGroup
	enough := make(chan struct{})
	ahead := &readAhead{finish: sync.OnceFunc(func() {
		close(enough)
		reading.Wait()
	})}
	advance := panics.AsError(func() error { return r.advanceAhead(ctx, ahead) })
	reading.Go(func() {
		for ahead.err == nil {
			select {
			case <-enough:
				return
			case <-time.After(readAheadEvery):
				ahead.err = advance()
			}
		}
	})
	return ahead
}

func (r *run) advanceAhead(ctx context.Context, ahead *readAhead) error {
	job := r.job.Feed(ctx)
	if job.Change == nil {
		return ctx.Err()
	}
	return r.bounded(ctx, func(ctx context.Context) error {
		delta, err := r.state.Advance(ctx, job.Change, job.At, change.MaxDocuments)
		if err != nil || delta.IsEmpty() {
			return err
		}
		if err := r.confirmSources(ctx, job.At); err != nil {
			return err
		}
		job.Change = &change.Set{AsOf: job.Change.AsOf} // Its ids need not be kept.
		return ahead.add(step{job, delta})
	})
}

func (a *readAhead) add(s step) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes += s.size(); a.bytes > maxAheadBytes {
		return errTooFarAhead
	}
	a.steps = append(a.steps, s)
	return nil
}

func (a *readAhead) take() (s step, ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.steps) == 0 {
		return step{}, false
	}
	s, a.steps[0], a.steps = a.steps[0], step{}, a.steps[1:]
	a.bytes -= s.size()
	return s, true
}
