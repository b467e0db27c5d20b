//go:build unix

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// A tripwire sits in each hook that the engine calls, and panics when the
// call comes from a given function. Only a Go program can set such hooks, so
// these tests embed the engine.
type tripwire struct {
	clockwork.Clock
	within atomic.Pointer[string]
	left   atomic.Int64
	// logTrips makes the log panic at the next report of a partition actor's panic.
	logTrips atomic.Bool

	meter *metric.ManualReader
	mu    sync.Mutex
	log   strings.Builder
}

func (w *tripwire) arm(within string, times int64) {
	w.within.Store(&within)
	w.left.Store(times)
}

func (w *tripwire) trip() {
	if w.left.Load() > 0 && strings.Contains(string(debug.Stack()), *w.within.Load()) && w.left.Add(-1) >= 0 {
		panic("tripped")
	}
}

func (w *tripwire) Now() time.Time {
	w.trip()
	return w.Clock.Now()
}

func (w *tripwire) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte(`"actor":"partition"`)) && w.logTrips.Swap(false) {
		panic("tripped")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(line)
}

func (w *tripwire) logged() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.String()
}

// counted returns the number of panics on the meter.
func (w *tripwire) counted(ctx context.Context) (count int64, err error) {
	var collected metricdata.ResourceMetrics
	err = w.meter.Collect(ctx, &collected)
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			if sum, ok := m.Data.(metricdata.Sum[int64]); ok && m.Name == "actorview.panics" {
				for _, point := range sum.DataPoints {
					count += point.Value
				}
			}
		}
	}
	return count, err
}

// wiredBank embeds an engine. When the test ends, stopping it must leave no goroutine.
func wiredBank(t *testing.T, config actors.Config) (*bank, *tripwire) {
	b := newBank(t, "")
	wire := &tripwire{Clock: clockwork.NewRealClock(), meter: metric.NewManualReader()}
	monitor := &event.CommandMonitor{Started: func(context.Context, *event.CommandStartedEvent) { wire.trip() }}
	client := mongotest.Connect(t, b.uri, options.Client().SetMonitor(monitor))
	config.Database, config.Clock, config.Logger = client.Database(b.DB.Name()), wire, new(zerolog.New(wire))
	config.MeterProvider = metric.NewMeterProvider(metric.WithReader(wire.meter))
	b.addAccounts("accounts")
	b.addViews()

	ownGoroutines := []goleak.Option{goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology.(*rttMonitor).start")}
	b.Start(config)
	b.RequireExact()
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(wire.logged())
		}
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		require.NoError(t, b.Engine.Stop(ctx))
		goleak.VerifyNone(t, ownGoroutines...)
	})
	return b, wire
}

func (b *bank) awaitPanics(wire *tripwire, atLeast int64) {
	b.T.Helper()
	b.await(func(ctx context.Context) error {
		count, err := wire.counted(ctx)
		if count < atLeast {
			return errors.Join(fmt.Errorf("%d panics are counted", count), err)
		}
		return nil
	})
}

func TestPanicCostsAFullRun(t *testing.T) {
	for name, within := range map[string]string{
		"a writer actor":                 "(*Keeper).Run",
		"a partition actor, on a batch":  "(*partitionActor).takeIn",
		"a partition actor, after a run": "(*partitionActor).finish",
		"the router":                     "(*Router).locate",
		"a run's read of old documents":  "flow.bothSides[...].func",
		"a shared commit":                "(*committer).runLane",
		"a build's inserts":              "server.InsertDurably",
		"the sweeper":                    "(*sweeper).sweep",
	} {
		t.Run(name, func(t *testing.T) {
			b, wire := wiredBank(t, actors.Config{MaxTransactionRows: 5})
			wire.arm(within, 1)
			b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
			b.addView("copies", "a", "accounts", copied)
			b.awaitPanics(wire, 1)
			b.awaitExact()

			count, err := wire.counted(b.Context())
			require.NoError(t, err)
			require.EqualValues(t, 1, count)
			require.Contains(t, wire.logged(), `"reason":"tripped"`)
			require.Contains(t, wire.logged(), within, "the log lacks the stack")

			b.deposit()
			b.Settle()
			b.TakeRuns()
			b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
			b.RequireExact()
			runs := b.TakeRuns()
			require.NotEmpty(t, runs)
			for _, run := range runs {
				require.Equal(t, view.ModeIncremental, run.Mode, "%+v", run)
			}
		})
	}
}

// The router actor calls no hook but the log, when it hears of a partition's panic.
func TestPanicOfTheRouterActor(t *testing.T) {
	b, wire := wiredBank(t, actors.Config{})
	wire.logTrips.Store(true)
	wire.arm("(*partitionActor).takeIn", 1)
	b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
	b.awaitPanics(wire, 1)
	b.awaitExact()
	require.Contains(t, wire.logged(), `"actor":"router"`)
}

func TestViewThatKeepsPanickingIsErrored(t *testing.T) {
	for name, within := range map[string]string{"writer": "(*Keeper).Run", "partition": "(*partitionActor).takeIn"} {
		t.Run(name, func(t *testing.T) {
			b, wire := wiredBank(t, actors.Config{})
			wire.arm(within, 1<<30)
			b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
			b.awaitErrored("branches/a", "panicking")
			b.awaitErrored("total/a", "")

			wire.arm("", 0)
			b.awaitExact()
		})
	}
}

func TestEventThatAlwaysPanicsIsGotPast(t *testing.T) {
	poisoned := func(string) (view.Partition, bool) { panic("tripped") }
	b, wire := wiredBank(t, actors.Config{StorageSources: map[string]router.StorageMapping{"accounts": poisoned}})
	b.Insert("accounts", `{"_id": "a\u001fx", "_part": "a", "branch": 1, "balance": 5}`)
	b.awaitPanics(wire, 1)
	b.awaitExact()
}

func TestPanicInPlanningErrorsOneView(t *testing.T) {
	b, wire := wiredBank(t, actors.Config{Scope: func(definition view.Definition) ([]bson.Raw, error) {
		if definition.Target == "copies" {
			panic("tripped")
		}
		return slices.Concat([]bson.Raw{raw.Doc("$match", raw.D("_part", definition.Partition.Value()))}, definition.Pipeline), nil
	}})
	b.addView("copies", "a", "accounts", copied)
	b.awaitErrored("copies/a", "tripped")
	b.awaitPanics(wire, 1)

	b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
	b.awaitMoney("total/a", accountsEach*openingBalance+1)
}

// timers records the waits that the engine asks of its clock.
type timers struct {
	clockwork.Clock
	waits chan time.Duration
}

func (c timers) After(d time.Duration) <-chan time.Time {
	select {
	case c.waits <- d:
	default:
	}
	return c.Clock.After(time.Millisecond)
}

func TestStreamBacksOffWithJitter(t *testing.T) {
	const attempts = 12
	b := newBank(t, "")
	b.addAccounts("accounts")
	b.addViews()
	clock := timers{Clock: clockwork.NewRealClock(), waits: make(chan time.Duration, attempts)}
	client := mongotest.Connect(t, b.uri, options.Client().SetAppName("actorview"))
	b.Start(actors.Config{Database: client.Database(b.DB.Name()), Clock: clock})
	b.RequireExact()

	b.failCommands(fmt.Sprintf(`{"times": %d}`, attempts), `"failCommands": ["getMore"], "errorCode": 43`)(attempts)
	b.deposit()

	var waits []time.Duration
	for range attempts {
		waits = append(waits, <-clock.waits)
	}
	require.Less(t, waits[0], 2*actors.DefaultRewatch)
	require.Greater(t, waits[4], 4*waits[0])
	longest := slices.Sorted(slices.Values(waits[attempts/2:]))
	require.Less(t, slices.Max(longest), 3*time.Second)
	require.Len(t, slices.Compact(longest), attempts/2, "equal waits have no jitter")
}

// While a partition takes nothing in, the stream must stop after a few batches.
func TestFloodWaitsInTheStream(t *testing.T) {
	b := newBank(t, "")
	b.addAccounts("accounts")
	b.addViews()
	clock := &gate{Clock: clockwork.NewRealClock()}
	b.Start(actors.Config{Clock: clock})
	b.RequireExact()

	clock.closed.Lock()
	open := sync.OnceFunc(clock.closed.Unlock)
	defer open()
	for range 100 {
		b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
		time.Sleep(5 * time.Millisecond) // Each would be a batch of its own.
	}
	require.Positive(t, b.Engine.InFlight())
	require.Less(t, b.Engine.InFlight(), 10)
	open()
	b.RequireExact()
	require.False(t, slices.ContainsFunc(b.TakeRuns(), func(run actors.Run) bool { return run.Outcome != writer.Done }))
}

// gate is a clock that holds up whoever reads it while it is closed.
type gate struct {
	clockwork.Clock
	closed sync.RWMutex
}

func (g *gate) Now() time.Time {
	g.closed.RLock()
	defer g.closed.RUnlock()
	return g.Clock.Now()
}
