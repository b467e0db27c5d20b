//go:build unix

package scaleout

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestStandbyTakesOverFromAStopAndADeath(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(10)
	first, second := s.run("first"), s.run("second")
	s.order(names(10)...)
	s.requireExact()
	require.Empty(t, runs(second, 0))

	stop(t, first)
	require.Equal(t, ledger.Released, s.roster().Tenures[0].Ended, "there is no lease to wait out")
	s.order("p1")
	s.requireExact()
	require.Equal(t, []string{"p1"}, distinct(runs(second, 0)))

	third := s.run("third")
	second.Kill()
	killed := time.Now()
	s.order("p2")
	s.until("the view has the order", func() bool { return s.sum("p2") == 3 })
	require.Less(t, time.Since(killed), takeoverLimit)
	s.requireExact()
	require.Equal(t, []string{"p2"}, distinct(runs(third, 0)))
}

func TestTakeoverFromAProcessFrozenInItsTransaction(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command string
		hold    time.Duration
		flags   []string
	}{
		"between writes":       {rowWrites, time.Second, nil},
		"with its commit sent": {`"commitTransaction"`, 8 * time.Second, nil},
		"in a cluster":         {rowWrites, time.Second, []string{"--cluster"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := dedicatedSite(t)
			s.defineTotals(1)
			s.Delete("orders", `{}`)
			processes := map[string]*binary.Process{"a": s.run("a", c.flags...), "b": s.run("b", c.flags...)}
			s.awaitMembers(1 + len(c.flags))
			s.rest()
			keeper := "a"
			if s.keeperOf("p0").PID != processes[keeper].PID() {
				keeper = "b"
			}
			frozen := processes[keeper]

			s.stall(keeper, c.command, c.hold, func() { s.order("p0") })
			frozen.Signal(syscall.SIGSTOP)
			since := time.Now()
			if c.command == rowWrites {
				s.awaitOpenTransaction()
			}
			s.order("p0")
			s.until("the view has both orders", func() bool { return s.sum("p0") == 2 })
			require.Less(t, time.Since(since), takeoverLimit)

			status := s.Status("p0")
			frozen.Signal(syscall.SIGCONT)
			frozen.AwaitMessage("no longer keeping the views")
			s.awaitMembers(1 + len(c.flags))
			s.requireExact()
			require.Equal(t, status, s.Status("p0"), "nothing was committed on waking")
		})
	}
}

func TestEvictionWhileDrainingIsNoFailure(t *testing.T) {
	t.Parallel()
	s := dedicatedSite(t)
	s.defineTotals(1)
	p := s.run("first")
	s.rest()
	s.stall("first", `"commitTransaction"`, rig.Patience, func() { s.order("p0") })
	p.Signal(syscall.SIGTERM)
	p.AwaitMessage("draining")
	s.until("it is evicted", func() bool {
		for _, tenure := range s.roster().Live() {
			require.NoError(t, s.ledger.Evict(s.Context(), tenure))
		}
		return len(s.roster().Live()) == 0
	})
	require.Zero(t, p.Wait())
	require.Equal(t, "stopped", p.AwaitMessage("stopped").Message())
}

func TestWaitOnAStandby(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(3)
	s.Insert(rig.Views, grandTotal,
		`{"_id": "each", "partitioning": "each", "collections": ["orders"], "targetCollection": "counts", "pipeline": [{"$count": "sum"}]}`,
		`{"_id": "broken", "_part": "p0", "collections": ["orders"], "targetCollection": "broken", "pipeline": [{"$out": "x"}]}`,
		`{"_id": "paused", "_part": "p0", "collections": ["orders"], "targetCollection": "held", "pipeline": [], "paused": true}`,
		`{"_id": "behind", "_part": "p0", "collections": ["held"], "targetCollection": "behind", "pipeline": []}`)
	// The second write of a burst then waits for most of a second, so an early answer shows.
	s.run("keeper", "--debounce=700ms")
	standby := s.Start(actors.Config{})
	catchUp := func(id view.ID) error { return standby.CatchUp(s.Context(), id) }

	for round := range int64(2) {
		s.order("p1")
		s.order("p1")
		require.NoError(t, catchUp(view.Named("p1")))
		require.Equal(t, 3+2*round, s.sum("p1"))
		s.order("p2")
		s.order("p2")
		require.NoError(t, catchUp(view.Named("grand")))
		require.Equal(t, 7+4*round, s.sum("grand"))
	}

	s.order("new")
	partition, err := view.NewPartition("new")
	require.NoError(t, err)
	instance := view.InstanceID(view.Named("each"), partition)
	require.NoError(t, catchUp(instance))
	require.NoError(t, s.Oracle.Check(s.Context(), instance))

	require.ErrorIs(t, catchUp(view.Named("absent")), view.ErrNotFound)
	require.ErrorIs(t, catchUp(view.Named("broken")), actors.ErrErrored)
	require.ErrorIs(t, catchUp(view.Named("paused")), actors.ErrPaused)
	require.ErrorIs(t, catchUp(view.Named("behind")), actors.ErrPaused)
	require.False(t, standby.Active())
	require.Empty(t, s.TakeRuns())
}
