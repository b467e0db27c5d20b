package schedule

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

func TestAChainRunsInOrderAndStopsWhereNoRowChanges(t *testing.T) {
	h := newHarness(t, over("third", "second"), over("second", "first"), over("first", "source"))
	answers := h.await("third", h.write("first"))
	h.requireStarts("first")
	require.True(t, h.running["first"].Job.Followed)
	committed := h.commit("first")

	h.requireStarts("second")
	require.Equal(t, committed, h.running["second"].Job.At)
	require.Empty(t, *answers)
	h.finish("second", h.unchanged("second"))
	h.requireIdle()
	require.Equal(t, []Answer{{}}, *answers)
}

func diamond(t *testing.T) *harness {
	h := newHarness(t, over("left", "source"), over("right", "source"), over("both", "left", "right"))
	h.write("left", "right")
	h.requireStarts("left", "right")
	return h
}

func TestADependantOfTwoViewsRunsOnceAfterBoth(t *testing.T) {
	h := diamond(t)
	h.commit("left")
	h.sleep(maxDelay)
	h.write("left", "right")
	h.requireStarts() // Were left to go on, both would never see the two at one frontier.

	h.commit("right")
	h.requireStarts("both")
	require.ElementsMatch(t, []string{"left", "right"}, slices.Collect(maps.Keys(h.running["both"].Job.Change.Sources)))
	h.commit("both")
	h.requireStarts("left", "right")
}

func TestADependantOfTwoViewsWaitsForOneThatFellBehind(t *testing.T) {
	h := diamond(t)
	h.commit("left")
	h.finish("right", failed(writer.FellBack))
	h.requireStarts("right")
	h.commit("right")
	h.requireStarts("both")
}

func TestASlowDependantDoesNotHoldUpItsOneUpstream(t *testing.T) {
	h := newHarness(t, over("first", "source"), over("slow", "first"))
	h.write("first")
	h.requireStarts("first")
	h.commit("first")
	h.requireStarts("slow")
	h.sleep(maxDelay)
	h.write("first")
	h.requireStarts("first")
}

func TestADependantThatReadsASourceTooRunsAtAFrontierAfterTheUpstreamsCommit(t *testing.T) {
	h := newHarness(t, over("first", "source"), over("mixed", "source", "first"))
	h.write("first", "mixed")
	h.requireStarts("first")
	committed := h.commit("first")
	h.requireStarts()
	require.Equal(t, committed, h.orders.WantFrontier)

	h.Advance(committed)
	h.requireStarts("mixed")
	require.Equal(t, committed, h.running["mixed"].Job.At)
}

func TestARedefinedViewsRunIsRetiredAndEndsBeforeTheNext(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	h.write("v")
	h.requireStarts("v")
	old := h.running["v"].View
	views := planner.Arrange([]planner.View{over("v", "other")}, nil)
	require.Equal(t, []*planner.View{old}, h.Define(views))
	h.write("v")
	h.requireStarts()
	h.commit("v")
	h.requireStarts("v")
	require.Same(t, views[0], h.running["v"].View)
}

func TestAWaitForADeletedViewEnds(t *testing.T) {
	h := newHarness(t, inFull(over("v", "source")))
	slots := h.slots
	answers := h.await("v", h.write("v"))
	h.requireStarts("v")
	h.Define(nil)
	h.requireStarts()
	require.Equal(t, []Answer{{Err: view.ErrNotFound}}, *answers)
	h.commit("v")
	h.requireIdle()
	require.Equal(t, slots, h.slots)
}
