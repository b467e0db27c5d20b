package actors

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/writer"
)

// writerActor does one run of one view, reports it, and stops.
type writerActor struct {
	inTrace
	tenure *tenure
	parent *actor.PID
	run    *schedule.Run
	origin origin
	keeper *writer.Keeper
	ctx    context.Context // Cancelling it is the only way to stop an actor that does I/O.
	// failure, if set, is stored in the view's status in place of the run.
	failure error

	// These are the partition actor's.
	cancel context.CancelFunc
	pid    *actor.PID
}

// changesWanted asks the partition actor to feed a run in progress.
type changesWanted struct {
	unlogged
	run *schedule.Run
	// answer has room for one.
	answer chan writer.Job
}

// commitPromised tells the partition actor of a run's commit before it is made.
type commitPromised struct {
	unlogged
	run     *schedule.Run
	promise *writer.Promise
	// span is the run's.
	span trace.SpanContext
}

// slotVacated tells the partition actor that a run needs its slot no longer.
type slotVacated struct {
	unlogged
	run *schedule.Run
}

// Receive implements actor.Actor.
func (w *writerActor) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(*actor.Started); !ok {
		return
	}
	w.tenure.progress.traffic.Done()
	defer panics.KeepStack()
	var result writer.Result
	result, w.span = w.tenure.observer.observe(w.ctx, w.run, w.origin, func(ctx context.Context) writer.Result {
		if w.failure != nil {
			return w.keeper.Fail(ctx, w.failure)
		}
		job := w.run.Job
		job.Feed = w.feed
		job.Vacate = func() { w.tenure.send(w.parent, &slotVacated{run: w.run}) }
		job.Tell = func(promise *writer.Promise) {
			w.tenure.send(w.parent, &commitPromised{run: w.run, promise: promise, span: trace.SpanContextFromContext(ctx)})
		}
		return w.keeper.Run(ctx, job)
	})
	ctx.Send(w.parent, &runEnded{run: w.run, keeper: w.keeper, result: result})
	ctx.Stop(ctx.Self())
}

// feed is a writer.Feed. A parent that restarts or stops gives no answer, but ends ctx.
func (w *writerActor) feed(ctx context.Context) writer.Job {
	m := &changesWanted{run: w.run, answer: make(chan writer.Job, 1)}
	w.tenure.send(w.parent, m)
	select {
	case job := <-m.answer:
		return job
	case <-ctx.Done():
		return writer.Job{}
	}
}
