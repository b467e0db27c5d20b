package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/jonboulle/clockwork"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/writer"
)

// errRestarted has a wait asked again.
var errRestarted = errors.New("the partition's actor was restarted")

// partitionActor carries out one partition's schedule, with a writer actor for each run.
type partitionActor struct {
	tenure *tenure
	router *actor.PID
	key    router.PartitionKey

	schedule *schedule.Partition
	// keepers has the keepers that are at rest. One that runs is with its writer actor.
	keepers map[*planner.View]*writer.Keeper
	runs    map[*planner.View]*writerActor
	// blank is set from a restart until the router has sent the views again.
	blank bool

	slotsHeld      int
	slotWanted     bool
	frontierWanted bson.Timestamp
	timer          clockwork.Timer
	timerAt        time.Time
}

// newPartitionActor is called again for each restart, which incarnations counts.
func newPartitionActor(t *tenure, router *actor.PID, key router.PartitionKey, incarnations *int) *partitionActor {
	*incarnations++
	return &partitionActor{
		tenure: t, router: router, key: key, blank: *incarnations > 1,
		schedule: schedule.New(schedule.Options{Debounce: t.config.Debounce, MaxDelay: t.config.MaxDelay}),
		keepers:  map[*planner.View]*writer.Keeper{}, runs: map[*planner.View]*writerActor{},
	}
}

// Receive implements actor.Actor.
func (p *partitionActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		if p.blank {
			ctx.Send(p.router, &partitionRestarted{partition: p.key})
		}
		return
	case *actor.Restarting:
		p.abandon(ctx)
		return
	case *actor.Stopping:
		p.setTimer(ctx, time.Time{})
		return
	case *delivered:
		p.takeIn(ctx, m)
		return
	case *slotGranted:
		p.slotsHeld, p.slotWanted = p.slotsHeld+1, false
		p.schedule.Advance(m.frontier)
		p.schedule.Grant()
	case *frontierReached:
		p.schedule.Advance(m.frontier)
	case *await:
		if p.blank {
			m.answer <- schedule.Answer{Err: errRestarted}
			return
		}
		p.schedule.Await(m.view, m.at, func(answer schedule.Answer) { m.answer <- answer })
	case *runEnded:
		p.finish(m)
	case *drain:
		p.schedule.Drain()
	case *timerFired:
		p.timerAt = time.Time{}
	default:
		return
	}
	p.act(ctx)
}

// HandleFailure implements actor.SupervisorStrategy. A writer's panic costs its view a full run.
func (p *partitionActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	p.tenure.observer.panicked("writer", reason)
	supervisor.StopChildren(child)
	for _, w := range p.runs {
		if w.pid.Equal(child) {
			report := writer.Report{Outcome: writer.Interrupted, Err: fmt.Errorf("the writer panicked: %v", reason)}
			w.keeper.Close()
			p.tenure.send(w.parent, &runEnded{run: w.run, keeper: p.tenure.writer.Keep(w.run.View), result: writer.Result{Report: report}})
		}
	}
}

func (p *partitionActor) takeIn(ctx actor.Context, m *delivered) {
	taken := false
	if m.ticket != nil {
		defer func() {
			if !taken { // A panic must not let the position pass the batch.
				p.holdPosition()
			}
			p.tenure.progress.punch(m.ticket)
		}()
	}
	if p.blank = p.blank && m.ticket != nil; p.blank {
		return // The views that are on their way cover this batch.
	}
	if m.Views != nil {
		for _, retired := range p.schedule.Define(m.Views) {
			if w := p.runs[retired]; w != nil {
				w.cancel()
			} else if keeper := p.keepers[retired]; keeper != nil {
				keeper.Close()
				delete(p.keepers, retired)
			}
		}
	}
	p.schedule.Add(m.frontier, m.Changes, p.tenure.config.Clock.Now())
	p.act(ctx)
	taken = true
}

func (p *partitionActor) holdPosition() { p.tenure.progress.report(p.key, backlog{views: 1}) }

// act does what the schedule says.
func (p *partitionActor) act(ctx actor.Context) {
	orders := p.schedule.Next(p.tenure.config.Clock.Now())
	for _, run := range orders.Start {
		p.spawn(ctx, run)
	}
	if orders.FreeSlots > 0 {
		p.slotsHeld -= orders.FreeSlots
		ctx.Send(p.router, &slotsFreed{partition: p.key, count: orders.FreeSlots})
	}
	if orders.WantSlot && !p.slotWanted {
		p.slotWanted = true
		ctx.Send(p.router, &slotWanted{partition: p.key})
	}
	if orders.WantFrontier.After(p.frontierWanted) {
		p.frontierWanted = orders.WantFrontier
		ctx.Send(p.router, &frontierWanted{partition: p.key, at: orders.WantFrontier})
	}
	p.setTimer(ctx, orders.WakeAt)
	if !p.blank {
		views, committed := p.schedule.Backlog()
		p.tenure.progress.report(p.key, backlog{views, committed})
	}
}

func (p *partitionActor) spawn(ctx actor.Context, run *schedule.Run) {
	w := &writerActor{tenure: p.tenure, parent: ctx.Self(), run: run, keeper: p.keepers[run.View]}
	if delete(p.keepers, run.View); w.keeper == nil {
		w.keeper = p.tenure.writer.Keep(run.View)
	}
	w.ctx, w.cancel = context.WithCancel(p.tenure.ctx)
	p.runs[run.View] = w
	w.pid = ctx.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return w }), "writer")
}

func (p *partitionActor) finish(m *runEnded) {
	w := p.runs[m.run.View]
	if w == nil || w.run != m.run { // It began before a restart.
		m.keeper.Close()
		return
	}
	delete(p.runs, m.run.View)
	if w.ctx.Err() == nil {
		p.keepers[m.run.View] = m.keeper
	} else {
		m.keeper.Close()
	}
	w.cancel()
	p.schedule.Finish(m.run, m.result, p.tenure.config.Clock.Now())
}

// setTimer uses the clock and not the actor's receive timeout, which has a data race.
func (p *partitionActor) setTimer(ctx actor.Context, at time.Time) {
	if at.Equal(p.timerAt) {
		return
	}
	if p.timerAt = at; p.timer != nil {
		p.timer.Stop()
	}
	if self, clock := ctx.Self(), p.tenure.config.Clock; !at.IsZero() {
		p.timer = clock.AfterFunc(clock.Until(at), func() { p.tenure.send(self, &timerFired{}) })
	}
}

// abandon gives up all that the actor holds, after a panic.
func (p *partitionActor) abandon(ctx actor.Context) {
	p.holdPosition()
	p.setTimer(ctx, time.Time{})
	p.schedule.Abandon(errRestarted)
	for _, w := range p.runs {
		w.cancel()
	}
	for _, keeper := range p.keepers {
		keeper.Close()
	}
	if p.slotsHeld > 0 {
		ctx.Send(p.router, &slotsFreed{partition: p.key, count: p.slotsHeld})
	}
}
