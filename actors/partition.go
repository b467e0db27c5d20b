package actors

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/jonboulle/clockwork"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/writer"
)

// partitionActor carries out one partition's schedule, with a writer actor for each run.
type partitionActor struct {
	inTrace
	tenure *tenure
	router *actor.PID
	key    router.PartitionKey

	views    []*planner.View
	schedule *schedule.Partition
	// keepers has the keepers that are at rest. One that runs is with its writer actor.
	keepers map[*planner.View]*writer.Keeper
	runs    map[*planner.View]*writerActor
	causes  causes

	// incarnations outlives a restart. It counts the actor's lives since it last had all its work done.
	incarnations *int
	// blank is set from a restart until the router has sent the views again, and earlyWaits come meanwhile.
	blank      bool
	earlyWaits []*await
	// panics counts those of each view's writers since one last ended a run.
	panics map[*planner.View]int

	slotsHeld      int
	slotWanted     bool
	frontierWanted bson.Timestamp
	timer          clockwork.Timer
	timerAt        time.Time
}

// newPartitionActor is called again for each restart.
func newPartitionActor(t *tenure, router *actor.PID, key router.PartitionKey, incarnations *int) *partitionActor {
	*incarnations++
	return &partitionActor{
		tenure: t, router: router, key: key, incarnations: incarnations, blank: *incarnations > 1, causes: causes{observer: t.observer},
		schedule: schedule.New(schedule.Options{Debounce: t.config.Debounce, MaxDelay: t.config.MaxDelay}),
		keepers:  map[*planner.View]*writer.Keeper{}, runs: map[*planner.View]*writerActor{}, panics: map[*planner.View]int{},
	}
}

// Receive implements actor.Actor.
func (p *partitionActor) Receive(ctx actor.Context) {
	defer panics.KeepStack()
	switch m := ctx.Message().(type) {
	case *actor.Started:
		if p.blank {
			p.askForViews()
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
			p.earlyWaits = append(p.earlyWaits, m)
			return
		}
		p.schedule.Await(m.view, m.at, func(answer schedule.Answer) { m.answer <- answer })
	case *changesWanted:
		job := p.schedule.TakeAhead(m.run)
		if w := p.runs[m.run.View]; w != nil && job.Change != nil {
			p.causes.feed(m.run.View.ID, w.origin)
		}
		m.answer <- job
		return
	case *commitPromised:
		if w := p.runs[m.run.View]; w != nil && w.run == m.run {
			p.schedule.Promise(m.run, m.promise)
			for _, follower := range m.run.Promised {
				p.causes.note(follower.ID, w.origin.read, m.span)
			}
		}
	case *slotVacated:
		if w := p.runs[m.run.View]; w != nil && w.run == m.run {
			p.schedule.Vacate(m.run)
		}
	case *runEnded:
		if w := p.runs[m.run.View]; w != nil && w.failure == nil {
			delete(p.panics, m.run.View)
		}
		p.finish(m)
	case *writerPanicked:
		p.replaceWriter(ctx, m)
	case *drain:
		p.schedule.Drain()
	case *timerFired:
		p.timerAt = time.Time{}
	default:
		return
	}
	p.act(ctx)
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
	if p.turnAwayEarlyWaits(); m.Views != nil {
		p.views = m.Views
		for _, retired := range p.schedule.Define(m.Views) {
			delete(p.panics, retired)
			if w := p.runs[retired]; w != nil {
				w.cancel()
			} else if keeper := p.keepers[retired]; keeper != nil {
				keeper.Close()
				delete(p.keepers, retired)
			}
		}
	}
	for id, changed := range m.Changes {
		if changed.Wakes {
			p.causes.note(id, m.read, p.span)
		}
	}
	p.schedule.Add(m.frontier, m.Changes, p.tenure.config.Clock.Now())
	p.act(ctx)
	taken = true
}

// act does what the schedule says.
func (p *partitionActor) act(ctx actor.Context) {
	orders := p.schedule.Next(p.tenure.config.Clock.Now())
	for i, from := range p.causes.begin(orders.Start) {
		p.spawn(ctx, orders.Start[i], from, nil)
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
		b := backlog{Backlog: p.schedule.Backlog(), writers: len(p.runs)}
		if len(p.views) > 0 {
			b.partition = p.views[0].Partition
		}
		if p.tenure.progress.report(p.key, b); b.Views == 0 {
			*p.incarnations, p.causes.pending = 1, nil
		}
	}
}

// spawn starts a writer actor, which stores the failure if there is one, and else does the run.
func (p *partitionActor) spawn(ctx actor.Context, run *schedule.Run, from origin, failure error) {
	w := &writerActor{tenure: p.tenure, parent: ctx.Self(), run: run, origin: from, failure: failure, keeper: p.keepers[run.View]}
	if delete(p.keepers, run.View); w.keeper == nil {
		w.keeper = p.tenure.writer.Keep(run.View)
	}
	w.ctx, w.cancel = context.WithCancel(p.tenure.ctx)
	p.runs[run.View] = w
	p.tenure.progress.traffic.Add(1)
	w.pid = ctx.SpawnPrefix(p.tenure.observer.props(from.span().IsRecording(), func() actor.Actor { return w }), "writer")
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
		delete(p.panics, m.run.View)
	}
	w.cancel()
	p.causes.end(m.run, w.origin, m.result, p.span, p.views)
	p.schedule.Finish(m.run, m.result, p.tenure.config.Clock.Now())
	m.run.Job = writer.Job{} // Proto.Actor holds on to a stopped child, and so would to all that the job has read.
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
		fire := func() { p.tenure.send(self, &timerFired{}) }
		// A caller's clock can jump between telling the wait and starting it.
		if p.timer = clock.AfterFunc(clock.Until(at), fire); !clock.Now().Before(at) {
			fire()
		}
	}
}
