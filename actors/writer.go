package actors

import (
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/writer"
)

// writerActor does one run of one view, reports it, and stops.
type writerActor struct {
	tenure *tenure
	parent *actor.PID
	run    *schedule.Run
	keeper *writer.Keeper
	ctx    context.Context //nolint:containedctx // Cancelling it is the only way to stop an actor that does I/O.

	// These are the partition actor's.
	cancel context.CancelFunc
	pid    *actor.PID
}

// Receive implements actor.Actor.
func (w *writerActor) Receive(ctx actor.Context) {
	if _, ok := ctx.Message().(*actor.Started); !ok {
		return
	}
	result := w.tenure.observer.observe(w.ctx, w.run.View, func(ctx context.Context) writer.Result {
		return w.keeper.Run(ctx, w.run.Job)
	})
	ctx.Send(w.parent, &runEnded{run: w.run, keeper: w.keeper, result: result})
	ctx.Stop(ctx.Self())
}
