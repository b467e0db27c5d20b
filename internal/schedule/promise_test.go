package schedule

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/writer"
)

// ofRows is a view that needs only the changed rows of its source.
func ofRows(name, source string) planner.View {
	v := over(name, source)
	v.Plan.Flow = planner.Flow{{Source: source}}
	return v
}

func (h *harness) promise(name string) *writer.Promise {
	promise := &writer.Promise{Change: h.changeOf(name)}
	h.Promise(h.running[name], promise)
	return promise
}

func promisedChain(t *testing.T) *harness {
	h := newHarness(t, over("first", "source"), ofRows("second", "first"), ofRows("third", "second"))
	h.write("first")
	h.requireStarts("first")
	promise := h.promise("first")
	h.requireStarts("second")
	require.Same(t, promise, h.running["second"].Job.After)
	return h
}

func TestAPromisedCommitIsTakenInOnceWhicheverRunEndsFirst(t *testing.T) {
	for _, order := range [][]string{{"first", "second", "third"}, {"third", "second", "first"}} {
		h := promisedChain(t)
		h.promise("second")
		h.requireStarts("third")
		answers := h.await("third", h.cluster)
		for _, name := range order {
			require.Empty(t, *answers)
			h.commit(name)
			h.requireStarts()
		}
		h.requireIdle()
		require.Equal(t, []Answer{{}}, *answers)
	}
}

func TestAFollowerThatIsBusyOrReadsMoreWaitsForTheCommit(t *testing.T) {
	joins := ofRows("joins", "first")
	joins.Plan.Flow[0].Joins = []planner.Join{{From: "first"}}
	h := newHarness(t, over("first", "source"), ofRows("second", "first"), joins)
	h.write("first")
	h.requireStarts("first")
	h.promise("first")
	h.requireStarts("second")
	h.commit("first")
	h.requireStarts("joins")

	h.sleep(maxDelay)
	h.write("first")
	h.requireStarts("first")
	h.promise("first")
	h.commit("second")
	h.requireStarts()
	committed := h.commit("first")
	h.requireStarts("second")
	require.Nil(t, h.running["second"].Job.After)
	require.Equal(t, committed, h.running["second"].Job.At)
}

func TestAfterABrokenPromiseAFollowerWaitsUntilItsUpstreamIsWhole(t *testing.T) {
	h := promisedChain(t)
	h.running["second"].since.T = 0 // Older work of its own would otherwise let it go first.
	h.finish("second", failed(writer.FellBack))
	h.requireStarts()
	h.finish("first", failed(writer.FellBack))
	h.requireStarts("first")
	committed := h.commit("first")
	h.requireStarts("second")
	require.NotEmpty(t, h.running["second"].Job.Change.Full)
	require.Equal(t, committed, h.running["second"].Job.At)
}
