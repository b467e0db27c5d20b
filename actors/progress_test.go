package actors

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/schedule"
)

func TestHeldValuesLagOnlyFromWhenTheyFallDue(t *testing.T) {
	p, held := newProgress(), bson.Timestamp{T: 10}
	positionsAt := func(delivered uint32) []uint32 {
		p.delivered.T = delivered
		committed, processed := p.positions()
		return []uint32{committed.T, processed.T}
	}
	p.report("a", backlog{Backlog: schedule.Backlog{Views: 1, Committed: held}})
	require.Equal(t, []uint32{10, 60}, positionsAt(60))

	p.delivered.T = 70
	p.report("a", backlog{Backlog: schedule.Backlog{Views: 1, Busy: 1, Committed: held, Processed: held}})
	require.Equal(t, []uint32{10, 70}, positionsAt(90))

	p.report("a", backlog{})
	require.Equal(t, []uint32{90, 90}, positionsAt(90))
}
