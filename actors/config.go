package actors

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/jonboulle/clockwork"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.opentelemetry.io/otel/metric"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// The defaults of Config.
const (
	DefaultDebounce           = 2 * time.Millisecond
	DefaultMaxDelay           = 30 * time.Millisecond
	DefaultMaxTransactionRows = 10_000
	DefaultMaxConcurrentRuns  = 4
	DefaultGenerationGrace    = time.Minute
	DefaultPassLease          = 6 * time.Second
	DefaultMaxRows            = 10_000_000
	DefaultMaxTime            = 10 * time.Minute
	DefaultRewatch            = 100 * time.Millisecond
	DefaultStateBudget        = 256 << 20
)

// Config sets up an engine. Only Database is required; a zero field has its default.
type Config struct {
	// Database holds the views, their sources and their targets. It must be on
	// a replica set of MongoDB 6.0 or later. The engine never disconnects it.
	Database *mongo.Database
	// Layout names the views collection, the partition field and the status field.
	Layout view.Layout

	// Debounce is the pause that ends a burst of changes. A lone change runs at once.
	Debounce time.Duration
	// MaxDelay is the longest that a steady flow of changes postpones a pass.
	MaxDelay time.Duration
	// MaxTransactionRows is the most rows that a run changes in place. A run
	// that changes more writes a new generation.
	MaxTransactionRows int
	// MaxConcurrentRuns is the number of full runs at once.
	MaxConcurrentRuns int
	// GenerationGrace is how long replaced rows stay for readers.
	GenerationGrace time.Duration
	// PassLease is how long a dead process can hold a view whose new generation it was writing.
	PassLease time.Duration
	// MaxRows is the most rows of one view. A view with more is errored.
	MaxRows int64
	// MaxTime is the most time that one run may spend on reading its result.
	MaxTime time.Duration
	// Rewatch is the first wait before a failed change stream opens again. It grows with each failure.
	Rewatch time.Duration
	// StateBudget is the memory, in bytes, for the group state of all views.
	StateBudget int64

	// StorageSources names the sources whose ids tell their partition, which
	// saves a read for each batch of updates. router.SamePartition is the usual mapping.
	StorageSources map[string]router.StorageMapping
	// SharedSources are read whole by every partition.
	SharedSources []string
	// TargetID replaces the stored _id of rows.
	TargetID writer.TargetID
	// Scope replaces the scope guard. Views then run in full.
	Scope planner.CustomScope

	// System is the host's actor system. Without one the engine makes its own.
	System *actor.ActorSystem
	// Clock drives debouncing, pacing and retries. Leases and grace use the server's clock.
	Clock clockwork.Clock
	// Logger gets no document's content. Without one the engine is silent.
	Logger *zerolog.Logger
	// TracerProvider gets a trace for each batch of changes that wakes a view.
	// CommandMonitor adds the commands of Database's client to it.
	TracerProvider trace.TracerProvider
	// MeterProvider gets counts of passes, runs and rows, and gauges of lag, backlog and memory.
	MeterProvider metric.MeterProvider
	// OnRun is told of each finished run, from many goroutines. It must not block.
	OnRun func(Run)
	// OnVolatile is told of each change of a row's volatile fields that is not stored
	// yet, on any member of the cluster. It must not block. live.Hub.Volatile fits it.
	OnVolatile func(id view.ID, seq int64, storedID bson.RawValue, fields bson.Raw)
}

// Run reports one attempt to bring a view up to date.
type Run struct {
	View      view.ID
	Partition view.Partition
	writer.Report
	// Lag is the time since the oldest of its changes came from the stream. It is
	// zero unless the outcome is Done, and for a run that no change asked for.
	Lag time.Duration
}

// Validate names the first field that the engine cannot work with.
func (c Config) Validate() error {
	if c.Database == nil {
		return errors.New("config: Database is required")
	}
	if err := c.Layout.Validate(); err != nil {
		return fmt.Errorf("config: %w", err)
	}
	c = c.withDefaults()
	if err := cmp.Or(
		atLeast("Debounce", c.Debounce, 0),
		atLeast("MaxDelay", c.MaxDelay, c.Debounce),
		atLeast("MaxTransactionRows", c.MaxTransactionRows, 1),
		atLeast("MaxConcurrentRuns", c.MaxConcurrentRuns, 1),
		atLeast("GenerationGrace", c.GenerationGrace, time.Millisecond),
		atLeast("PassLease", c.PassLease, 100*time.Millisecond),
		atLeast("MaxRows", c.MaxRows, 1),
		atLeast("MaxTime", c.MaxTime, time.Millisecond),
		atLeast("Rewatch", c.Rewatch, time.Millisecond),
		atLeast("StateBudget", c.StateBudget, 1),
	); err != nil {
		return err
	}
	for name, mapping := range c.StorageSources {
		if mapping == nil {
			return fmt.Errorf("config: StorageSources has no mapping for %q; router.SamePartition is the usual one", name)
		}
	}
	for _, name := range c.SharedSources {
		if err := view.CheckCollectionName(name); err != nil {
			return fmt.Errorf("config: SharedSources: %w", err)
		}
	}
	return nil
}

func atLeast[T cmp.Ordered](field string, v, least T) error {
	if v < least {
		return fmt.Errorf("config: %s is %v, and must be at least %v", field, v, least)
	}
	return nil
}

func (c Config) withDefaults() Config {
	silent := zerolog.Nop()
	c.Layout = c.Layout.WithDefaults()
	c.Debounce = cmp.Or(c.Debounce, min(DefaultDebounce, cmp.Or(max(c.MaxDelay, 0), DefaultDebounce)))
	c.MaxDelay = cmp.Or(c.MaxDelay, max(DefaultMaxDelay, c.Debounce))
	c.MaxTransactionRows = cmp.Or(c.MaxTransactionRows, DefaultMaxTransactionRows)
	c.MaxConcurrentRuns = cmp.Or(c.MaxConcurrentRuns, DefaultMaxConcurrentRuns)
	c.GenerationGrace = cmp.Or(c.GenerationGrace, DefaultGenerationGrace)
	c.PassLease = cmp.Or(c.PassLease, DefaultPassLease)
	c.MaxRows = cmp.Or(c.MaxRows, DefaultMaxRows)
	c.MaxTime = cmp.Or(c.MaxTime, DefaultMaxTime)
	c.Rewatch = cmp.Or(c.Rewatch, DefaultRewatch)
	c.StateBudget = cmp.Or(c.StateBudget, DefaultStateBudget)
	c.Logger = cmp.Or(c.Logger, &silent)
	if c.Clock == nil {
		c.Clock = clockwork.NewRealClock()
	}
	if c.TracerProvider == nil {
		c.TracerProvider = tracenoop.NewTracerProvider()
	}
	if c.MeterProvider == nil {
		c.MeterProvider = metricnoop.NewMeterProvider()
	}
	if c.OnRun == nil {
		c.OnRun = func(Run) {}
	}
	return c
}
