package value_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
)

func TestNeighbouringClusterTimes(t *testing.T) {
	for _, pair := range [][2]bson.Timestamp{
		{{}, {I: 1}},
		{{T: 5, I: 1}, {T: 5, I: 2}},
		{{T: 4, I: math.MaxUint32}, {T: 5}},
	} {
		early, late := pair[0], pair[1]
		require.Equal(t, early, value.Before(late))
		require.Equal(t, late, value.After(early))
		require.Equal(t, early, value.Earlier(early, late))
		require.Equal(t, early, value.Earlier(late, early))
		require.Equal(t, late, value.Later(early, late))
		require.Equal(t, late, value.Later(late, early))
	}
}

func TestClusterTimesDoNotWrap(t *testing.T) {
	last := bson.Timestamp{T: math.MaxUint32, I: math.MaxUint32}
	require.Zero(t, value.Before(bson.Timestamp{}))
	require.Equal(t, last, value.After(last))
}
