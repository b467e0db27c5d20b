package fold

import (
	"encoding/binary"
	"errors"
	"math"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value/valuetest"
)

// group drives an accumulator as the engine does, and remembers its terms.
type group struct {
	spec  Spec
	acc   Accumulator
	terms []Term
	added uint32
}

func newGroup(spec Spec) *group { return &group{spec: spec, acc: New(spec)} }

// change adds up to most terms, each at a place of its own, then removes some.
func (g *group) change(t *rapid.T, values *rapid.Generator[bson.RawValue], most int) {
	for range rapid.IntRange(1, most).Draw(t, "adds") {
		g.added++
		order := binary.BigEndian.AppendUint32([]byte{rapid.Byte().Draw(t, "place")}, g.added)
		term := Term{Order: order, Value: values.Draw(t, "value")}
		g.terms = append(g.terms, term)

		lent := Term{Order: slices.Clone(order), Value: term.Value}
		lent.Value.Value = slices.Clone(term.Value.Value)
		g.acc.Add(lent)
		clear(lent.Order)
		clear(lent.Value.Value)
	}
	for range rapid.IntRange(0, len(g.terms)).Draw(t, "removes") {
		i := rapid.IntRange(0, len(g.terms)-1).Draw(t, "removed")
		require.NoError(t, g.acc.Remove(g.terms[i]))
		g.terms = slices.Delete(g.terms, i, i+1)
	}
}

func (g *group) result() (bson.RawValue, error) {
	v, err := g.acc.Result()
	if errors.Is(err, ErrExhausted) {
		g.acc = folded(g.spec, g.terms)
		return g.acc.Result()
	}
	return v, err
}

func folded(spec Spec, terms []Term) Accumulator {
	acc := New(spec)
	for _, term := range terms {
		acc.Add(term)
	}
	return acc
}

func inputs(op string) *rapid.Generator[bson.RawValue] {
	switch {
	case slices.Contains(numericOps, op):
		return rapid.OneOf(valuetest.Number(), valuetest.Encoded(rapid.Float64()), valuetest.Value(0))
	case op == "$mergeObjects":
		return rapid.OneOf(valuetest.Document(1), valuetest.Document(2), absent, valuetest.Value(1))
	default:
		return rapid.OneOf(valuetest.Value(1), absent)
	}
}

func TestResultsDoNotDependOnHistory(t *testing.T) {
	for _, op := range allOps {
		values := inputs(op)
		t.Run(op, rapid.MakeCheck(func(t *rapid.T) {
			g := newGroup(Spec{Op: op, N: rapid.IntRange(1, 4).Draw(t, "n")})
			for range 3 {
				g.change(t, values, 100)
				want, wantErr := folded(g.spec, rapid.Permutation(g.terms).Draw(t, "afresh")).Result()
				got, err := g.result()
				require.Equal(t, wantErr, err)
				require.True(t, want.Equal(got), "want %v, got %v", want, got)
			}
		}))
	}
}

func TestSumOfDoublesIsCorrectlyRounded(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := newGroup(Spec{Op: "$sum"})
		g.change(t, valuetest.Encoded(rapid.Float64()), 30)
		g.acc.Add(Term{Value: raw.Value(0.0)})
		total := new(big.Rat)
		for _, term := range g.terms {
			total.Add(total, new(big.Rat).SetFloat64(term.Value.Double()))
		}
		want, _ := total.Float64()
		got, err := g.result()
		require.NoError(t, err)
		require.Equal(t, want, got.Double())
	})
}

func TestATermLeavesNoTrace(t *testing.T) {
	decimal := valuetest.Decimal
	for name, c := range map[string]struct {
		op          string
		stay        []bson.RawValue
		leave, want bson.RawValue
	}{
		"scale":         {"$sum", valuetest.Pool(decimal("1.5")), decimal("0.001"), decimal("1.5")},
		"type":          {"$sum", valuetest.Pool(1, 2), raw.Value(0.5), raw.Value(3)},
		"overflow":      {"$sum", valuetest.Pool(math.MaxFloat64), raw.Value(math.MaxFloat64), raw.Value(math.MaxFloat64)},
		"long overflow": {"$sum", valuetest.Pool(int64(math.MaxInt64)), raw.Value(1), raw.Value(int64(math.MaxInt64))},
		"NaN":           {"$avg", valuetest.Pool(1, 2), decimal("NaN"), raw.Value(1.5)},
		"last number":   {"$avg", valuetest.Pool("a"), raw.Value(1), raw.Null},
		"outlier":       {"$stdDevPop", valuetest.Pool(1e15, 1e15+2), raw.Value(1e300), raw.Value(1.0)},
		"spelling":      {"$addToSet", valuetest.Pool(1), raw.Value(1.0), raw.Value(bson.A{1})},
		"non-object":    {"$mergeObjects", nil, raw.Value(1), raw.Value(raw.D())},
	} {
		t.Run(name, func(t *testing.T) {
			acc := New(Spec{Op: c.op})
			acc.Add(Term{Value: c.leave})
			for _, v := range c.stay {
				acc.Add(Term{Value: v})
			}
			require.NoError(t, acc.Remove(Term{Value: c.leave}))
			got, err := acc.Result()
			require.NoError(t, err)
			require.Equal(t, c.want.String(), got.String())
		})
	}
}

func TestRemovingAnUnknownTermChangesNothing(t *testing.T) {
	for _, op := range allOps {
		acc := New(Spec{Op: op, N: 2})
		want, _ := acc.Result()
		for _, v := range valuetest.Pool(1, int64(1), 1.5, math.NaN(), valuetest.Decimal("1")) {
			require.ErrorIs(t, acc.Remove(Term{Value: v}), ErrUnknownTerm, "%s of %v", op, v)
		}
		got, err := acc.Result()
		require.NoError(t, err)
		require.True(t, want.Equal(got), op)
	}
}

func TestBadSpecs(t *testing.T) {
	require.True(t, Supports("$sum"))
	require.False(t, Supports("$median"))
	require.Panics(t, func() { New(Spec{Op: "$median"}) })
	_, err := New(Spec{Op: "$firstN"}).Result()
	require.ErrorContains(t, err, "n must be greater than 0")
}
