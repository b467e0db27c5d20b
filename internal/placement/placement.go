// Package placement gives each partition to one of several tenures, by
// rendezvous hashing: when one joins or leaves, only its own share moves.
// Stored positions rely on it, so it is part of the engine's format.
package placement

import (
	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Keeper returns which of the tenures keeps a partition, given as its
// value.Key. It is zero if there are none.
func Keeper(among []bson.ObjectID, partition string) (keeper bson.ObjectID) {
	if len(among) == 1 {
		return among[0]
	}
	var room [64]byte
	pair := append(room[:len(keeper)], partition...)
	var highest uint64
	for _, id := range among {
		copy(pair, id[:])
		if score := xxhash.Sum64(pair); score >= highest {
			keeper, highest = id, score
		}
	}
	return keeper
}
