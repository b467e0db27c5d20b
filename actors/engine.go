// Package actors is the engine: a router actor that hands change events to
// partition actors, which spawn a writer actor for each view that must run.
//
// Start embeds it in a program. Readers need only package view.
package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/peer"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/planner"
)

var (
	// ErrStandalone means that the server has no change streams or transactions.
	ErrStandalone = errors.New("the server is standalone, and actorview needs a replica set: start mongod with --replSet and run rs.initiate()")
	// ErrServerTooOld means that the server is older than MongoDB 6.0.
	ErrServerTooOld = errors.New("the server is too old: upgrade it to MongoDB 6.0 or later")
	// ErrNewerFormat means that a later release has written the engine's collection.
	ErrNewerFormat = ledger.ErrNewerFormat
	// ErrStopped ends a wait that the engine can no longer serve.
	ErrStopped = errors.New("the engine has stopped")
	// ErrPaused ends a wait for a view that is paused, or that reads a paused one.
	ErrPaused = schedule.ErrPaused
	// ErrErrored ends a wait for a view that is errored or in a cycle. It is wrapped with the cause.
	ErrErrored = errors.New("the view is errored")
)

// Engine keeps the views of one database. Of several engines on the same views,
// one keeps them and the others stand by to take over, unless they are members
// of a cluster, which share the partitions.
type Engine struct {
	config     Config
	ledger     *ledger.Ledger
	planning   planner.Options
	observer   *observer
	system     *actor.ActorSystem
	ownsSystem bool
	// network is nil unless the engine is a member of a cluster.
	network peer.Network
	contact contact
	// mustered is when the roster was last read.
	mustered atomic.Pointer[time.Time]
	gauges   metric.Registration

	// intake ends with StopIntake, and life with Close.
	intake, life         context.Context // They are the engine's lifetimes.
	stopIntake, stopLife context.CancelFunc
	closed               chan struct{}
	closing              sync.Once

	mu sync.Mutex
	// tenure is nil while the engine stands by.
	tenure *tenure
}

// Start checks the config and the server, and starts an engine. It returns once
// the engine follows the change stream, or stands by for another that does;
// views may still be building. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Engine, error) { return StartMember(ctx, config, nil) }

// StartMember is Start for package cluster, whose Start is the one to call. An
// engine that it returns closes the network when it is closed.
func StartMember(ctx context.Context, config Config, network peer.Network) (*Engine, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config = config.withDefaults()
	config.Database = server.Durable(config.Database)
	planning, err := config.planning(ctx)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		config: config, planning: planning, network: network, system: config.System, closed: make(chan struct{}),
		ledger: ledger.New(config.Database.Collection(config.Layout.EngineCollection())),
	}
	if e.observer, err = newObserver(config); err != nil {
		return nil, err
	}
	if e.gauges, err = e.observer.gauge(e.Activity); err != nil {
		return nil, err
	}
	if e.ownsSystem = e.system == nil; e.ownsSystem {
		e.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(zerolog.NewSlogHandler(config.Logger.Level(max(zerolog.WarnLevel, config.Logger.GetLevel()))))
		}))
	}
	// The engine's own commands are no part of the caller's trace.
	e.life, e.stopLife = context.WithCancel(trace.ContextWithSpan(context.WithoutCancel(ctx), spans.None))
	e.intake, e.stopIntake = context.WithCancel(e.life)
	started := make(chan error, 1)
	go func() {
		defer close(e.closed)
		e.serve(started)
	}()
	select {
	case err = <-started:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// planning checks the server, and returns the settings that bear on plans.
func (c Config) planning(ctx context.Context) (planner.Options, error) {
	hello, err := server.SayHello(ctx, c.Database)
	switch {
	case err != nil:
		return planner.Options{}, fmt.Errorf("reach the server: %w", err)
	case hello.WireVersion < server.Wire60:
		return planner.Options{}, ErrServerTooOld
	case hello.ReplicaSet == "" && !hello.Sharded():
		return planner.Options{}, ErrStandalone
	}
	return planner.Options{Layout: c.Layout, Shared: c.SharedSources, Scope: c.Scope, CustomIDs: c.TargetID != nil, Sharded: hello.Sharded()}, nil
}

// Explain tells how an engine with this config would keep a view, given as its
// document. It needs no running engine, and writes nothing.
func Explain(ctx context.Context, config Config, document bson.Raw) (planner.Explanation, error) {
	if err := config.Validate(); err != nil {
		return planner.Explanation{}, err
	}
	config = config.withDefaults()
	definition, err := config.Layout.ParseDefinition(document)
	if err != nil {
		return planner.Explanation{}, err
	}
	planning, err := config.planning(ctx)
	if err != nil {
		return planner.Explanation{}, err
	}
	catalog, err := adhoc.LoadCatalog(ctx, config.Database)
	if err != nil {
		return planner.Explanation{}, err
	}
	plan, err := planner.New(definition, catalog, planning)
	if err != nil {
		return planner.Explanation{}, err
	}
	if definition.Partition.IsNone() && !definition.Template {
		return plan.Explain(""), nil
	}
	return plan.Explain(config.Layout.PartitionField), nil
}

func (e *Engine) current() *tenure {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.tenure
}

// Active reports whether this engine keeps the views or a share of them, rather than stands by.
func (e *Engine) Active() bool { return e.current() != nil }

// Ready returns nil if the engine keeps its views or stands by to, and else why
// not: it is stopping, or has not heard from the server for some seconds.
func (e *Engine) Ready() error {
	if e.intake.Err() != nil {
		return ErrStopped
	}
	heard := e.mustered.Load()
	if t := e.current(); t != nil {
		heard = t.lastBeat.Load()
	}
	if heard == nil || time.Since(*heard) >= ledger.Lease {
		return errors.New("the server does not answer")
	}
	return nil
}

// StateBytes is the estimated memory of all views' group state.
func (e *Engine) StateBytes() int64 {
	if t := e.current(); t != nil {
		return t.writer.StateBytes()
	}
	return 0
}

// InFlight counts the views with changes that are not committed yet, and the
// batches of events that are still on their way to them.
func (e *Engine) InFlight() int {
	if t := e.current(); t != nil {
		return t.progress.inFlight()
	}
	return 0
}

// Stop is StopIntake, Drain and Close. It closes the engine even if ctx ends
// first; what was not committed is taken up by the next start.
func (e *Engine) Stop(ctx context.Context) error {
	defer e.Close()
	return e.Drain(ctx)
}

// StopIntake stops reading the change stream, for good. Changes that were read still run.
func (e *Engine) StopIntake() { e.stopIntake() }

// Drain stops the intake, and waits until the changes that were read are
// committed, another engine has taken them over, or ctx ends.
func (e *Engine) Drain(ctx context.Context) error {
	e.StopIntake()
	t := e.current()
	if t == nil {
		return nil
	}
	if err := t.drain(ctx); err != nil {
		return fmt.Errorf("drain with %d in flight: %w", t.progress.inFlight(), err)
	}
	return nil
}

// Close cancels the runs in progress, stores the position, and hands the views
// to any engine that stands by. It leaves the client and a host's actor system running.
func (e *Engine) Close() {
	e.closing.Do(func() {
		e.stopLife()
		_ = e.gauges.Unregister() // The provider may have been shut down.
		if <-e.closed; e.ownsSystem {
			e.system.Shutdown()
		}
		if e.network != nil {
			e.network.Close()
		}
	})
}
