package actors

import (
	"cmp"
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
	// markDelay lets a write's own event arrive before a marker is spent on it.
	markDelay = 5 * time.Millisecond
)

// tenure is one stretch of time for which an engine keeps its share of the views: its
// actors, and the loops that do their I/O.
type tenure struct {
	*Engine
	id  bson.ObjectID
	ctx context.Context // It is the tenure's lifetime.
	end context.CancelCauseFunc

	writer   *writer.Writer
	progress *progress
	router   *actor.PID

	// roster is the last that was read, and offer one whose share the pump has yet to take up.
	roster, offer atomic.Pointer[ledger.Roster]
	share         share
	// reshares counts the changes of share that the router actor has seen.
	reshares atomic.Int64
	beatSoon chan struct{}
	// lastBeat is when the last beat that succeeded was sent.
	lastBeat atomic.Pointer[time.Time]
	// wanted has the latest time that the frontier is asked to reach.
	wanted   atomic.Pointer[bson.Timestamp]
	markSoon chan struct{}
	// pumped is closed when no more batches will come.
	pumped chan struct{}
}

func (e *Engine) newTenure() (*tenure, error) {
	t := &tenure{
		Engine: e, id: bson.NewObjectID(), progress: newProgress(),
		markSoon: make(chan struct{}, 1), beatSoon: make(chan struct{}, 1), pumped: make(chan struct{}),
	}
	t.ctx, t.end = context.WithCancelCause(e.life)
	t.lastBeat.Store(new(time.Now()))
	c := e.config
	var err error
	t.writer, err = writer.New(t.ctx, writer.Options{
		Database: c.Database, Layout: c.Layout, Shared: c.SharedSources, TargetID: c.TargetID,
		MaxTransactionRows: c.MaxTransactionRows, MaxConcurrentRuns: c.MaxConcurrentRuns, MaxRows: c.MaxRows, MaxTime: c.MaxTime,
		GenerationGrace: c.GenerationGrace, PassLease: c.PassLease, StateBudget: c.StateBudget,
		Clock: c.Clock, Logger: *c.Logger, Traffic: &t.progress.traffic, Owner: t.id.Hex(), MayCommit: t.mayCommit, Relieved: t.hasRelieved, OnVolatile: e.announce,
	})
	if err != nil {
		t.end(err)
		return nil, err
	}
	t.writer.SweepOnly(t.sweeps)
	return t, nil
}

// run lasts as long as the tenure. It reports whether the stream could be opened.
func (t *tenure) run(report func(error)) {
	supervisor := newSupervisor(t)
	root := t.system.Root.SpawnPrefix(actor.PropsFromProducer(func() actor.Actor { return supervisor }), "actorview")
	t.router = <-supervisor.router
	t.setCurrent(t)
	var loops sync.WaitGroup
	loops.Go(func() { t.supervise("beat", t.beat) })
	loops.Go(func() { t.supervise("roster", t.watch) })
	loops.Go(func() { t.supervise("marker", t.mark) })
	loops.Go(func() { t.supervise("sweeper", func() { t.writer.Sweep(t.ctx) }) })
	t.supervise("router", func() { t.pump(report) })
	close(t.pumped)
	<-t.ctx.Done()
	t.setCurrent(nil)
	t.system.Root.Stop(root)
	<-supervisor.stopped
	loops.Wait()
	if t.life.Err() == nil {
		t.config.Logger.Warn().Err(context.Cause(t.ctx)).Msg("no longer keeping the views")
	}
	t.release()
}

// supervise ends the tenure if one of its loops panics. The next starts from the stored position.
func (t *tenure) supervise(name string, loop func()) {
	defer func() {
		if reason := recover(); reason != nil {
			t.observer.panicked(name, reason)
			t.end(fmt.Errorf("the %s panicked: %v", name, reason))
		}
	}()
	loop()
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
	stream := router.New(router.Options{
		Database: t.config.Database, Planner: t.planning, Storage: t.config.StorageSources,
		Sessions: t.writer.Sessions(), Logger: *t.config.Logger,
	})
	defer stream.Close(ctx)
	stream.KeepNothing()
	waits := backoff.ExponentialBackOff{
		InitialInterval: t.config.Rewatch, MaxInterval: max(maxRewatch, t.config.Rewatch), Multiplier: 2, RandomizationFactor: 0.3,
	}
	for t.progress.awaitRoom(ctx) == nil {
		batch, err := stream.Next(ctx)
		if err == nil {
			waits.Reset()
			t.dispatch(batch, nil)
			t.reshare(ctx, stream)
			if t.network != nil || t.share.isTaken() {
				report(nil)
			}
		} else if ctx.Err() == nil {
			if !server.IsPassing(err) {
				report(err)
			}
			t.config.Logger.Warn().Err(err).Msg("the change stream failed; opening it again")
			select {
			case <-ctx.Done():
			case <-t.config.Clock.After(waits.NextBackOff()):
			}
		}
	}
}

func (t *tenure) dispatch(batch *router.Batch, keeps func(router.PartitionKey) bool) {
	if batch.Reloaded || keeps != nil {
		t.writer.Redefined(nil)
	} else if len(batch.Redefined) > 0 {
		t.writer.Redefined(batch.Redefined)
	}
	span := t.observer.startBatch(batch)
	m := &batchRead{batch: batch, read: time.Now(), keeps: keeps, ticket: t.progress.issue(batch.Frontier, len(batch.Deliveries), span)}
	t.send(t.router, withSpan(ifRecorded(span), actor.WrapEnvelope(m)))
}

// wantFrontier makes sure that the frontier soon reaches a time in the past.
func (t *tenure) wantFrontier(at bson.Timestamp) {
	if wanted := t.wanted.Load(); wanted == nil || wanted.Before(at) {
		t.wanted.Store(&at)
	}
	nudge(t.markSoon)
}

func nudge(loop chan<- struct{}) {
	select {
	case loop <- struct{}{}:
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
			ctx, cancel := context.WithTimeout(t.ctx, ledgerTimeout)
			_, _ = t.ledger.Mark(ctx) // If it fails, the next beat does as well.
			cancel()
		}
	}
}

func (t *tenure) drain(ctx context.Context) error {
	select {
	case <-t.pumped:
	case <-ctx.Done():
		return ctx.Err()
	}
	// With no more events, a view cannot follow its upstream's commit. The position must not pass for its own.
	t.share.seal(t.progress, t.share.members())
	t.send(t.router, &drain{})
	draining, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	if t.progress.awaitIdle(draining) == nil || errors.Is(context.Cause(t.ctx), ledger.ErrNotOwner) {
		return nil // After an eviction, what was pending is another engine's.
	}
	return cmp.Or(ctx.Err(), context.Cause(t.ctx))
}
