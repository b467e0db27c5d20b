package actors

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/cenkalti/backoff/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/writer"
)

const (
	// maxRewatch is the longest wait before a failed stream opens again.
	maxRewatch = 2 * time.Second
	// releaseTimeout bounds the last write of a tenure. Without it, a successor waits for the lease.
	releaseTimeout = 2 * time.Second
	// markDelay lets a write's own event arrive before a marker is spent on it.
	markDelay = 5 * time.Millisecond
)

// tenure is one stretch of time for which an engine keeps the views: its
// actors, and the loops that do their I/O.
type tenure struct {
	*Engine
	id  bson.ObjectID
	ctx context.Context //nolint:containedctx // It is the tenure's lifetime.
	end context.CancelCauseFunc

	writer   *writer.Writer
	progress *progress
	position bson.Timestamp
	router   *actor.PID
	// lastBeat is when the last beat that succeeded was sent.
	lastBeat atomic.Pointer[time.Time]
	// wanted has the latest time that the frontier is asked to reach.
	wanted   atomic.Pointer[bson.Timestamp]
	markSoon chan struct{}
	// pumped is closed when no more batches will come.
	pumped chan struct{}
}

func (e *Engine) newTenure(position bson.Timestamp) (*tenure, error) {
	t := &tenure{
		Engine: e, id: bson.NewObjectID(), position: position, progress: newProgress(),
		markSoon: make(chan struct{}, 1), pumped: make(chan struct{}),
	}
	t.ctx, t.end = context.WithCancelCause(e.life)
	t.lastBeat.Store(new(time.Now()))
	c := e.config
	var err error
	t.writer, err = writer.New(t.ctx, writer.Options{
		Database: c.Database, Layout: c.Layout, Shared: c.SharedSources, TargetID: c.TargetID,
		MaxTransactionRows: c.MaxTransactionRows, MaxConcurrentRuns: c.MaxConcurrentRuns, MaxRows: c.MaxRows, MaxTime: c.MaxTime,
		GenerationGrace: c.GenerationGrace, PassLease: c.PassLease, StateBudget: c.StateBudget,
		Clock: c.Clock, Logger: *c.Logger, Owner: t.id.Hex(), MayCommit: t.mayCommit,
	})
	if err != nil {
		t.end(err)
		return nil, err
	}
	return t, nil
}

// mayCommit refuses once another engine could have taken over, as after a freeze.
func (t *tenure) mayCommit() error {
	if time.Since(*t.lastBeat.Load()) >= ownerLease {
		return ledger.ErrNotOwner
	}
	return nil
}

// run lasts as long as the tenure. It reports whether the stream could be opened.
func (t *tenure) run(report func(error)) {
	supervisor := newSupervisor(t)
	root := t.system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return supervisor }), "actorview")
	t.router = <-supervisor.router
	t.setCurrent(t)
	var loops sync.WaitGroup
	loops.Go(t.beat)
	loops.Go(t.mark)
	loops.Go(func() { t.writer.Sweep(t.ctx) })
	t.pump(report)
	close(t.pumped)
	<-t.ctx.Done()
	t.setCurrent(nil)
	t.system.Root.Stop(root)
	<-supervisor.stopped
	loops.Wait()
	if t.life.Err() == nil {
		t.config.Logger.Warn().Err(context.Cause(t.ctx)).Msg("no longer keeping the views")
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), releaseTimeout)
	defer cancel()
	// Otherwise a successor kills the sessions, so the host must never get them from the pool.
	if t.ledger.Release(ctx, t.id, t.progress.position()) == nil {
		t.writer.EndSessions()
	}
}

func (e *Engine) setCurrent(t *tenure) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tenure = t
}

func (t *tenure) send(to *actor.PID, message any) { t.system.Root.Send(to, message) }

// pump feeds the router actor from the stream, no faster than the partitions take it in.
func (t *tenure) pump(report func(error)) {
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(t.intake, cancel)()
	defer func() {
		if reason := recover(); reason != nil {
			t.observer.panicked("router", reason)
			t.end(fmt.Errorf("the router panicked: %v", reason))
		}
	}()
	stream := router.New(router.Options{
		Database: t.config.Database, Planner: t.planning, Storage: t.config.StorageSources,
		Position: t.position, Sessions: t.writer.Sessions(), Logger: *t.config.Logger,
	})
	defer stream.Close(ctx)
	waits := backoff.ExponentialBackOff{
		InitialInterval: t.config.Rewatch, MaxInterval: max(maxRewatch, t.config.Rewatch), Multiplier: 2, RandomizationFactor: 0.3,
	}
	for t.progress.awaitRoom(ctx) == nil {
		batch, err := stream.Next(ctx)
		if !server.IsPassing(err) {
			report(err)
		}
		if err == nil {
			waits.Reset()
			t.dispatch(batch)
		} else if ctx.Err() == nil {
			t.config.Logger.Warn().Err(err).Msg("the change stream failed; opening it again")
			select {
			case <-ctx.Done():
			case <-t.config.Clock.After(waits.NextBackOff()):
			}
		}
	}
}

func (t *tenure) dispatch(batch *router.Batch) {
	if batch.Reloaded {
		t.writer.Redefined(nil)
	} else if len(batch.Redefined) > 0 {
		t.writer.Redefined(batch.Redefined)
	}
	t.send(t.router, &batchRead{batch: batch, ticket: t.progress.issue(batch.Frontier, len(batch.Deliveries))})
}

// beat renews the tenure and stores the position. Its event also keeps the frontier recent.
func (t *tenure) beat() {
	ticker := time.NewTicker(beatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		}
		sent := time.Now()
		ctx, cancel := context.WithTimeout(t.ctx, ownerLease)
		err := t.ledger.Beat(ctx, t.id, t.progress.position())
		cancel()
		if err == nil {
			t.lastBeat.Store(&sent)
		} else if errors.Is(err, ledger.ErrNotOwner) {
			t.end(err)
		}
	}
}

// wantFrontier makes sure that the frontier soon reaches a time in the past.
func (t *tenure) wantFrontier(at bson.Timestamp) {
	if wanted := t.wanted.Load(); wanted == nil || wanted.Before(at) {
		t.wanted.Store(&at)
	}
	select {
	case t.markSoon <- struct{}{}:
	default:
	}
}

// mark writes a marker when the frontier is wanted further than events have taken it.
func (t *tenure) mark() {
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-t.markSoon:
		}
		if sleep(t.ctx, markDelay); t.progress.frontier().Before(*t.wanted.Load()) {
			_, _ = t.ledger.Mark(t.ctx) // If it fails, the next beat does as well.
		}
	}
}

func (t *tenure) drain(ctx context.Context) error {
	select {
	case <-t.pumped:
	case <-ctx.Done():
		return ctx.Err()
	}
	t.send(t.router, &drain{})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	return t.progress.awaitIdle(ctx)
}
