package actors

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/ledger"
)

func TestNoOneIsEvictedRightAfterAnOutage(t *testing.T) {
	var c contact
	now := time.Now()
	trustsAfter := func(d time.Duration, reached bool) bool {
		now = now.Add(d)
		c.note(now, reached)
		return now.After(c.trustedFrom)
	}
	requirePatience := func() {
		t.Helper()
		for waited := rosterPoll; waited <= patience; waited += rosterPoll {
			require.False(t, trustsAfter(rosterPoll, true))
		}
		require.True(t, trustsAfter(rosterPoll, true))
	}
	require.True(t, trustsAfter(0, true), "a start does not wait")
	require.False(t, trustsAfter(rosterPoll, false))
	requirePatience()
	require.False(t, trustsAfter(ledger.Lease, true), "a read that outlasts an election need not fail")
	requirePatience()
}
