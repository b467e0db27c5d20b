package schedule

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFullRunsWaitForASlotOldestFirstAndIncrementalOnesDoNot(t *testing.T) {
	h := newHarness(t, inFull(over("newer", "source")), inFull(over("older", "source")), over("cheap", "source"))
	h.slots = 0
	h.write("older")
	h.write("newer", "cheap")
	h.requireStarts("cheap")
	require.True(t, h.orders.WantSlot)

	h.slots = 1
	h.requireStarts("older")
	h.commit("older")
	h.requireStarts("newer")
	h.commit("newer")
	h.requireStarts()
	require.Equal(t, 1, h.slots)
}

func TestAChangeTooLargeForADeltaNeedsASlot(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	h.slots = 0
	for range deltaLimit + 1 {
		h.write("v")
	}
	h.sleep(maxDelay)
	h.requireStarts()
	require.True(t, h.orders.WantSlot)
}

func TestASlotThatIsNoLongerNeededGoesBack(t *testing.T) {
	h := newHarness(t, over("v", "source"))
	h.Grant()
	require.Equal(t, 1, h.Next(h.now).FreeSlots)
}

func grantAll(slots *Slots[string]) (granted []string) {
	for slots.CanGrant() {
		granted = append(granted, slots.Grant())
	}
	return granted
}

func TestSlotsGoRoundAndNoPartitionHoldsMoreThanHalf(t *testing.T) {
	slots := NewSlots[string](4)
	for _, partition := range []string{"greedy", "greedy", "greedy", "a", "b", "c"} {
		slots.Want(partition)
	}
	require.Equal(t, []string{"greedy", "greedy", "a", "b"}, grantAll(slots))
	slots.Free("a", 1)
	require.Equal(t, []string{"c"}, grantAll(slots))
	slots.Want("a")
	slots.Free("greedy", 2)
	require.Equal(t, []string{"greedy", "a"}, grantAll(slots))
}

func TestASingleSlotIsStillGranted(t *testing.T) {
	slots := NewSlots[string](1)
	slots.Want("a")
	slots.Want("b")
	require.Equal(t, []string{"a"}, grantAll(slots))
	slots.Free("a", 1)
	require.Equal(t, []string{"b"}, grantAll(slots))
}

func TestARunThatVacatesItsSlotFreesItOnce(t *testing.T) {
	h := newHarness(t, inFull(over("v", "source")))
	h.slots = 1
	h.write("v")
	h.requireStarts("v")
	h.Vacate(h.running["v"])
	h.requireStarts()
	require.Equal(t, 1, h.slots)
	h.commit("v")
	h.requireIdle()
	require.Equal(t, 1, h.slots)
}
