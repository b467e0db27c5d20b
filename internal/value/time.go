package value

import (
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Before returns the cluster time one tick before t. The zero time has none, and stays.
func Before(t bson.Timestamp) bson.Timestamp {
	switch {
	case t.I > 0:
		return bson.Timestamp{T: t.T, I: t.I - 1}
	case t.T > 0:
		return bson.Timestamp{T: t.T - 1, I: math.MaxUint32}
	default:
		return t
	}
}

// After returns the cluster time one tick after t. The last time has none, and stays.
func After(t bson.Timestamp) bson.Timestamp {
	switch {
	case t.I < math.MaxUint32:
		return bson.Timestamp{T: t.T, I: t.I + 1}
	case t.T < math.MaxUint32:
		return bson.Timestamp{T: t.T + 1}
	default:
		return t
	}
}

// Later returns the later of two cluster times.
func Later(a, b bson.Timestamp) bson.Timestamp {
	if a.After(b) {
		return a
	}
	return b
}

// Earlier returns the earlier of two cluster times.
func Earlier(a, b bson.Timestamp) bson.Timestamp {
	if a.Before(b) {
		return a
	}
	return b
}
