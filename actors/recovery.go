package actors

import (
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/cenkalti/backoff/v5"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/writer"
)

const (
	// panicsBeforeErrored is the number of panics in a row at which a status tells of them.
	panicsBeforeErrored = 3
	// The waits before a restarted partition takes up its views again.
	firstRestartWait, lastRestartWait = 20 * time.Millisecond, 5 * time.Second
)

// errRestarted has a wait asked again.
var errRestarted = errors.New("the partition's actor was restarted")

// HandleFailure implements actor.SupervisorStrategy. A writer's panic costs its
// view a full run, and a view that keeps panicking is errored.
func (p *partitionActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	p.tenure.observer.panicked("writer", reason)
	supervisor.StopChildren(child)
	for _, w := range p.runs {
		if w.pid.Equal(child) {
			p.tenure.send(w.parent, &writerPanicked{writer: w, cause: panics.Of(reason)})
		}
	}
}

// writerPanicked takes a failure from the supervisor's side of a partition actor to its mailbox.
type writerPanicked struct {
	unlogged
	writer *writerActor
	cause  *panics.Error
}

func (p *partitionActor) replaceWriter(ctx actor.Context, m *writerPanicked) {
	w, v := m.writer, m.writer.run.View
	if w.keeper.Close(); p.runs[v] != w { // It began before a restart.
		return
	}
	if p.panics[v]++; p.panics[v] >= panicsBeforeErrored && w.failure == nil && w.ctx.Err() == nil {
		w.cancel()
		p.spawn(ctx, w.run, w.origin, fmt.Errorf("its runs keep panicking, and the log has the stack: %s", m.cause.Reason))
		return
	}
	report := writer.Report{Outcome: writer.Interrupted, Err: m.cause}
	p.finish(&runEnded{run: w.run, keeper: p.tenure.writer.Keep(v), result: writer.Result{Report: report}})
}

// abandon gives up all that the actor holds, after a panic.
func (p *partitionActor) abandon(ctx actor.Context) {
	p.holdPosition()
	p.setTimer(ctx, time.Time{})
	p.schedule.Abandon(errRestarted)
	p.turnAwayEarlyWaits()
	for _, w := range p.runs {
		w.cancel()
		w.origin.span().End()
	}
	for _, keeper := range p.keepers {
		keeper.Close()
	}
	if clear(p.keepers); p.slotsHeld > 0 {
		ctx.Send(p.router, &slotsFreed{partition: p.key, count: p.slotsHeld})
	}
	if *p.incarnations < panicsBeforeErrored {
		return
	}
	// The restart waits for these children, so no later run can come before them.
	for _, v := range p.views {
		if v.Runs() {
			p.spawn(ctx, &schedule.Run{View: v}, origin{}, errors.New("its partition's actor keeps panicking, and the log has the stack"))
		}
	}
}

// askForViews has the router send the views again, after a wait that grows with each restart.
func (p *partitionActor) askForViews() {
	waits := backoff.ExponentialBackOff{InitialInterval: firstRestartWait, MaxInterval: lastRestartWait, Multiplier: 2, RandomizationFactor: 0.3}
	var wait time.Duration
	for i := 1; i < *p.incarnations && wait < lastRestartWait; i++ {
		wait = waits.NextBackOff()
	}
	// On the real clock, since the caller's may be what panics.
	time.AfterFunc(wait, func() { p.tenure.send(p.router, &partitionRestarted{partition: p.key}) })
}

func (p *partitionActor) turnAwayEarlyWaits() {
	for _, m := range p.earlyWaits {
		m.answer <- schedule.Answer{Err: errRestarted}
	}
	p.earlyWaits = nil
}

// holdPosition keeps the stored position where it is until the partition reports again.
func (p *partitionActor) holdPosition() {
	p.tenure.progress.report(p.key, backlog{Backlog: schedule.Backlog{Views: 1, Busy: 1}})
}
