package schedule

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

func TestALoneChangeRunsAtOnceAtItsFrontier(t *testing.T) {
	h := newHarness(t, over("v", "source"), over("untouched", "source"))
	before := h.cluster
	frontier := h.write("v")
	h.requireStarts("v")
	require.Equal(t, frontier, h.running["v"].Job.At)
	require.Equal(t, before, h.running["v"].Job.Change.From)

	views, committed := h.Backlog().Views, h.Backlog().Committed
	require.Equal(t, 1, views)
	require.Equal(t, before, committed)
	h.commit("v")
	h.requireIdle()
}

// inBurst returns a harness in which a change has just run, so that the next one is part of a burst.
func inBurst(t *testing.T) *harness {
	h := newHarness(t, over("v", "source"))
	h.write("v")
	h.requireStarts("v")
	h.commit("v")
	return h
}

func TestABurstIsMergedUntilItPauses(t *testing.T) {
	h := inBurst(t)
	for range 3 {
		h.sleep(time.Millisecond)
		h.write("v")
		h.requireStarts()
	}
	require.Equal(t, h.now.Add(debounce), h.orders.WakeAt)
	h.sleep(debounce)
	h.requireStarts("v")
	require.Equal(t, 3, h.running["v"].Job.Change.Len())
}

func TestASteadyFlowPostponesAPassByMaxDelayAtMost(t *testing.T) {
	h := inBurst(t)
	first := h.now
	for h.write("v"); len(h.next()) == 0; h.write("v") {
		h.sleep(time.Millisecond)
		require.LessOrEqual(t, h.now.Sub(first), maxDelay)
	}
	require.Equal(t, maxDelay, h.now.Sub(first))
}

func TestDrainingWaitsForNoPause(t *testing.T) {
	h := inBurst(t)
	h.write("v")
	h.requireStarts()
	h.Drain()
	h.requireStarts("v")
}

func TestChangesDuringARunWaitForItsEnd(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	first := h.write("v")
	h.requireStarts("v")
	h.sleep(time.Second)
	h.write("v")
	h.requireStarts()
	h.commit("v")
	h.requireStarts("v")
	require.Equal(t, first, h.running["v"].Job.Change.From)
}

func TestACostlyViewRestsAsLongAsItWorkedAndHoldsUpNoOther(t *testing.T) {
	h := newHarness(t, inFull(over("costly", "source")), over("cheap", "source"))
	h.write("costly")
	h.requireStarts("costly")
	result := h.unchanged("costly")
	result.Took = 5 * time.Second
	h.sleep(result.Took)
	h.finish("costly", result)

	h.write("costly", "cheap")
	h.requireStarts("cheap")
	require.Equal(t, h.now.Add(result.Took), h.orders.WakeAt)
	h.sleep(result.Took)
	h.requireStarts("costly")
}

func TestAnUpdateThatStartsNoPassJoinsTheNextOrAWait(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	writeQuietly := func() {
		quiet := h.changeOf("source")
		quiet.Wakes = false
		h.Add(h.tick(), map[view.ID]*change.Set{view.Named("v"): quiet}, h.now)
		h.requireIdle()
	}
	writeQuietly()
	h.write("v")
	h.requireStarts("v")
	require.Equal(t, 2, h.running["v"].Job.Change.Len())
	h.commit("v")

	writeQuietly()
	h.await("v", h.cluster)
	h.requireStarts("v")
}

func TestRefreshEveryRunsInFullHoweverManyChangesComeBetween(t *testing.T) {
	v := over("v", "source")
	v.RefreshEvery = 3 * time.Second
	h := newHarness(t, v)
	h.write("v")
	h.requireStarts("v")
	h.commit("v")
	h.requireIdle()
	require.Equal(t, h.now.Add(2*time.Second), h.orders.WakeAt)
	h.sleep(2 * time.Second)
	h.requireStarts("v")
	require.NotEmpty(t, h.running["v"].Job.Change.Full)
}

var errRun = errors.New("the run failed")

func failed(outcome writer.Outcome) writer.Result {
	return writer.Result{Report: writer.Report{Outcome: outcome, Err: errRun}}
}

func TestARunThatFallsBackIsFollowedAtOnceByAFullOne(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	h.write("v")
	h.requireStarts("v")
	h.finish("v", failed(writer.FellBack))
	h.requireStarts("v")
	require.NotEmpty(t, h.running["v"].Job.Change.Full)
}

func TestInterruptedRunsAreTriedAgainAfterGrowingWaits(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	before := h.cluster
	h.write("v")
	var waits []time.Duration
	for range 12 {
		h.requireStarts("v")
		h.finish("v", failed(writer.Interrupted))
		h.requireStarts()
		committed := h.Backlog().Committed
		require.Equal(t, before, committed)
		waits = append(waits, h.orders.WakeAt.Sub(h.now))
		h.now = h.orders.WakeAt
	}
	require.InEpsilon(t, firstRetry, waits[0], 0.31)
	require.InEpsilon(t, lastRetry, waits[len(waits)-1], 0.31)
}

func TestAnErroredViewIsNoBacklogAndRunsAgainOnAChange(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	answers := h.await("v", h.write("v"))
	h.requireStarts("v")
	result := failed(writer.Errored)
	result.Lasting = true
	h.finish("v", result)
	h.requireIdle()
	require.Equal(t, []Answer{{Err: errRun}}, *answers)
	require.InEpsilon(t, firstLastingRetry, h.orders.WakeAt.Sub(h.now), 0.31)

	h.sleep(debounce)
	answers = h.await("v", h.write("v"))
	h.requireStarts()
	h.sleep(erroredPace - debounce)
	h.requireStarts("v")
	h.commit("v")
	h.requireIdle()
	require.Equal(t, []Answer{{}}, *answers)
}
