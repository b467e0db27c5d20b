package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/placement"
)

// tenures have ids that differ in their last byte only, as those of one process do.
func tenures(count int) (ids []bson.ObjectID) {
	for i := range count {
		ids = append(ids, bson.ObjectID{11: byte(i + 1)})
	}
	return ids
}

func TestSharesAreEvenAndOnlyALeaversMoves(t *testing.T) {
	const partitions = 10_000
	for members := 2; members <= 8; members++ {
		among := tenures(members)
		reversed := slices.Clone(among)
		slices.Reverse(reversed)
		shares := map[bson.ObjectID]int{}
		for i := range partitions {
			partition := fmt.Sprint("tenant-", i)
			keeper := placement.Keeper(among, partition)
			shares[keeper]++
			require.Equal(t, keeper, placement.Keeper(reversed, partition))
			if keeper != among[0] {
				require.Equal(t, keeper, placement.Keeper(among[1:], partition))
			}
		}
		for _, id := range among {
			require.InEpsilon(t, partitions/members, shares[id], 0.1)
		}
	}
}

func TestNoTenuresKeepNothing(t *testing.T) { require.Zero(t, placement.Keeper(nil, "a")) }
