package actors

import (
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// freshFrontier is the age past which a full run waits for a newer frontier.
// The run needs the server's history to last from there to its end.
const freshFrontier = 200 * time.Millisecond

// routerActor hands batches to the partition actors, and shares the slots for
// full runs among them. All that a partition hears of the frontier comes from
// here, so it never learns of one before the changes that it covers.
type routerActor struct {
	inTrace
	tenure     *tenure
	partitions map[router.PartitionKey]*partitionRef
	homes      map[view.ID]router.PartitionKey
	slots      *schedule.Slots[router.PartitionKey]
	// keeps is the tenure's share. Of other partitions, only the views are known.
	keeps func(router.PartitionKey) bool

	frontier bson.Timestamp
	// heardAt is when the frontier last moved.
	heardAt  time.Time
	deferred []deferred
	draining bool
}

type partitionRef struct {
	// pid is nil for a partition that has never been in the share.
	pid   *actor.PID
	views []*planner.View
}

// deferred is something to do once the frontier has reached a time.
type deferred struct {
	at bson.Timestamp
	do func()
}

func newRouterActor(t *tenure) *routerActor {
	return &routerActor{
		tenure: t, partitions: map[router.PartitionKey]*partitionRef{}, homes: map[view.ID]router.PartitionKey{},
		slots: schedule.NewSlots[router.PartitionKey](t.config.MaxConcurrentRuns), keeps: func(router.PartitionKey) bool { return false },
	}
}

// Receive implements actor.Actor.
func (r *routerActor) Receive(ctx actor.Context) {
	defer panics.KeepStack()
	switch m := ctx.Message().(type) {
	case *batchRead:
		r.route(ctx, m)
	case *slotWanted:
		r.slots.Want(m.partition)
	case *slotsFreed:
		r.slots.Free(m.partition, m.count)
	case *frontierWanted:
		r.whenReached(m.at, func() { r.tell(ctx, m.partition, &frontierReached{frontier: r.frontier}) })
	case *partitionRestarted:
		r.redeliver(ctx, m.partition)
	case *await:
		r.whenReached(m.at, func() {
			switch home, ok := r.homes[m.view]; {
			case !ok:
				m.answer <- schedule.Answer{Err: view.ErrNotFound}
			case !r.keeps(home):
				m.answer <- schedule.Answer{Err: elsewhereError{home}}
			default:
				r.tell(ctx, home, m)
			}
		})
	case *drain:
		r.draining = true
		for partition := range r.partitions {
			r.tell(ctx, partition, m)
		}
	default:
		return
	}
	r.grantSlots(ctx)
}

// HandleFailure implements actor.SupervisorStrategy. A partition is restarted however often it fails.
func (r *routerActor) HandleFailure(_ *actor.ActorSystem, supervisor actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	r.tenure.observer.panicked("partition", reason)
	supervisor.RestartChildren(child)
}

func (r *routerActor) tell(ctx actor.Context, partition router.PartitionKey, message any) {
	if pid := r.partitions[partition].pid; pid != nil {
		ctx.Send(pid, message)
	}
}

func (r *routerActor) route(ctx actor.Context, m *batchRead) {
	r.frontier, r.heardAt = m.batch.Frontier, time.Now()
	kept := r.keeps
	if m.keeps != nil {
		r.keeps = m.keeps
		r.tenure.reshares.Add(1)
	}
	// Many full runs are quicker in the order of the indexes.
	for _, key := range slices.Sorted(maps.Keys(m.batch.Deliveries)) {
		delivery := m.batch.Deliveries[key]
		if r.partitions[key] == nil {
			r.partitions[key] = &partitionRef{}
		}
		if delivery.Views != nil {
			r.rehome(key, delivery.Views)
		}
		// One that leaves is told too, so that it cancels its runs and frees its state.
		if !r.keeps(key) && !kept(key) {
			r.tenure.progress.punch(m.ticket)
			continue
		}
		if r.partitions[key].pid == nil {
			r.partitions[key].pid = r.spawn(ctx, key)
		}
		r.tell(ctx, key, &delivered{Delivery: delivery, frontier: r.frontier, read: m.read, ticket: m.ticket})
	}
	r.tenure.progress.punch(m.ticket)
	r.deferred = slices.DeleteFunc(r.deferred, func(d deferred) bool {
		reached := !r.frontier.Before(d.at)
		if reached {
			d.do()
		}
		return reached
	})
}

func (r *routerActor) spawn(ctx actor.Context, key router.PartitionKey) *actor.PID {
	self, restarts := ctx.Self(), new(int)
	o := r.tenure.observer
	return ctx.SpawnPrefix(o.props(o.tracing, func() actor.Actor { return newPartitionActor(r.tenure, self, key, restarts) }), "partition")
}

func (r *routerActor) rehome(key router.PartitionKey, views []*planner.View) {
	for _, v := range r.partitions[key].views {
		if r.homes[v.ID] == key {
			delete(r.homes, v.ID)
		}
	}
	for _, v := range views {
		r.homes[v.ID] = key
	}
	r.partitions[key].views = views
}

func (r *routerActor) redeliver(ctx actor.Context, key router.PartitionKey) {
	delivery := &router.Delivery{Views: r.partitions[key].views, Changes: map[view.ID]*change.Set{}}
	for _, v := range delivery.Views {
		if r.keeps(key) {
			delivery.Changes[v.ID] = change.Everything(bson.Timestamp{}, "the partition's actor was restarted")
		}
	}
	r.tell(ctx, key, &delivered{Delivery: delivery, frontier: r.frontier})
	if r.draining {
		r.tell(ctx, key, &drain{})
	}
}

func (r *routerActor) whenReached(at bson.Timestamp, do func()) {
	if !r.frontier.IsZero() && !r.frontier.Before(at) {
		do()
		return
	}
	r.deferred = append(r.deferred, deferred{at, do})
	r.tenure.wantFrontier(at)
}

func (r *routerActor) grantSlots(ctx actor.Context) {
	if r.slots.CanGrant() && !r.draining && time.Since(r.heardAt) > freshFrontier {
		r.tenure.wantFrontier(value.After(r.frontier))
		return
	}
	for r.slots.CanGrant() {
		r.tell(ctx, r.slots.Grant(), &slotGranted{frontier: r.frontier})
	}
}
