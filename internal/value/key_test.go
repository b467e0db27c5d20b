package value_test

import (
	"bytes"
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/internal/value/valuetest"
)

func TestMain(m *testing.M) {
	valuetest.FixSeed()
	mongotest.Main(m)
}

func TestKeysOrderEdgeValuesAsTheServerDoes(t *testing.T) {
	requireServerOrder(t.Context(), t, mongotest.Database(t), append(valuetest.EdgeNumbers(), valuetest.EdgeScalars()...))
}

func TestKeysOrderRandomValuesAsTheServerDoes(t *testing.T) {
	db := mongotest.Database(t)
	values := rapid.SliceOfN(rapid.OneOf(valuetest.Number(), valuetest.Value(2)), 20, 40)
	rapid.Check(t, func(t *rapid.T) { requireServerOrder(t.Context(), t, db, values.Draw(t, "values")) })
}

// requireServerOrder checks the keys of every pair of values against $cmp.
func requireServerOrder(ctx context.Context, t require.TestingT, db *mongo.Database, values []bson.RawValue) {
	each := func(name string, in bson.D) bson.D {
		return raw.D("$map", raw.D("input", "$values", "as", name, "in", in))
	}
	var reply struct{ Signs [][]int }
	cursor, err := db.Aggregate(ctx, []bson.D{
		raw.D("$documents", raw.Literal([]bson.D{raw.D("values", values)})),
		raw.D("$project", raw.D("signs", each("a", each("b", raw.D("$cmp", bson.A{"$$a", "$$b"}))))),
	})
	require.NoError(t, err)
	require.True(t, cursor.Next(ctx))
	require.NoError(t, cursor.Decode(&reply))

	var ascending, descending [][]byte
	for _, v := range values {
		ascending = append(ascending, value.AppendKey(nil, v))
		descending = append(descending, value.AppendDescendingKey(nil, v))
	}
	for i, a := range values {
		for j, b := range values {
			sign := reply.Signs[i][j]
			require.Equal(t, sign, bytes.Compare(ascending[i], ascending[j]), "%v against %v", a, b)
			require.Equal(t, -sign, bytes.Compare(descending[i], descending[j]), "%v against %v, descending", a, b)
			require.Equal(t, sign == 0, bytes.HasPrefix(ascending[i], ascending[j]), "%v starts with %v", a, b)
		}
	}
}

func TestMissingHasTheKeyOfNull(t *testing.T) {
	require.Equal(t, value.Key(raw.Null), value.Key(bson.RawValue{}))
}

func TestDescendingKeyLeavesWhatCameBefore(t *testing.T) {
	require.True(t, bytes.HasPrefix(value.AppendDescendingKey([]byte("head"), raw.Value(1)), []byte("head")))
}

func TestCommonKeysDoNotAllocate(t *testing.T) {
	values := valuetest.Pool(7, int64(math.MaxInt64), 0.1, "a\x00b", bson.NewObjectID(), raw.D("a", bson.A{1, "x"}))
	for _, v := range values {
		allocations := testing.AllocsPerRun(10, func() {
			var buf [64]byte
			value.AppendKey(buf[:0], v)
		})
		require.Zero(t, allocations, "%v", v)
	}
}
