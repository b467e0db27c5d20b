package ledger

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/placement"
)

var first, second = bson.ObjectID{1}, bson.ObjectID{2}

func claiming(position uint32, among ...bson.ObjectID) Standing {
	return Standing{Claims: []Claim{{Among: among, Position: bson.Timestamp{T: position}}}}
}

func TestAClaimSpeaksForItsOwnShareOnly(t *testing.T) {
	both := []bson.ObjectID{first, second}
	roster := Roster{Tenures: []Tenure{{ID: first, Standing: claiming(20, both...)}, {ID: second}}}
	requirePositions := func(want map[bson.ObjectID]uint32) {
		t.Helper()
		for i := range 20 {
			partition := fmt.Sprint(i)
			require.Equal(t, want[placement.Keeper(both, partition)], roster.Positions()(partition).T)
		}
	}
	requirePositions(map[bson.ObjectID]uint32{first: 20, second: 0})
	require.Zero(t, roster.Position())

	roster.Tenures[0].Claims = append(claiming(10, first).Claims, roster.Tenures[0].Claims...)
	requirePositions(map[bson.ObjectID]uint32{first: 20, second: 10})

	roster.Tenures[1].Standing = claiming(15, both...)
	require.EqualValues(t, 15, roster.Position().T)

	roster.Tenures[1].Ended = Evicted
	requirePositions(map[bson.ObjectID]uint32{first: 20, second: 15})
	require.EqualValues(t, 10, roster.Position().T, "the survivor has not taken the share up yet")
}

func TestAnEndedTenureStaysUntilOthersHaveClaimed(t *testing.T) {
	stopped := time.Unix(0, 0)
	roster := Roster{Tenures: []Tenure{
		{ID: first, Beat: stopped, Ended: Released, Standing: claiming(10, first)},
		{ID: second, Beat: stopped.Add(24 * time.Hour), Ended: Evicted},
	}}
	require.Empty(t, roster.outdated())
	roster.Tenures[1].Standing = claiming(20, second)
	require.Equal(t, []bson.ObjectID{first}, roster.outdated())

	var looping Roster
	for i := range maxEndedKept + 1 {
		looping.Tenures = append(looping.Tenures, Tenure{ID: bson.ObjectID{byte(i + 1)}, Number: int64(i), Ended: Evicted})
	}
	require.Equal(t, []bson.ObjectID{first}, looping.outdated())
}
