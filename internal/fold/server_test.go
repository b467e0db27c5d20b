package fold

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"strings"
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

var (
	allOps     = slices.Sorted(maps.Keys(operators))
	numericOps = []string{"$sum", "$avg", "$stdDevPop", "$stdDevSamp"}
	absent     = rapid.SampledFrom([]bson.RawValue{{}, raw.Null, {Type: bson.TypeUndefined}})
)

func TestResultsMatchTheServerThroughAddsAndRemoves(t *testing.T) {
	db := mongotest.Database(t)
	for _, op := range allOps {
		t.Run(op, rapid.MakeCheck(func(t *rapid.T) {
			g := newGroup(Spec{Op: op, N: rapid.IntRange(1, 4).Draw(t, "n")})
			values := inputsWithOneAnswer(t, op)
			for range 2 {
				g.change(t, values, 8)
				if len(g.terms) > 0 {
					requireServerResult(t, db, g)
				}
			}
		}))
	}
}

// With two terms, the order in which the server adds them up cannot matter.
func TestSumsOfEdgeNumbersMatchTheServer(t *testing.T) {
	db := mongotest.Database(t)
	edges := valuetest.EdgeNumbers()
	var pairs [][]bson.RawValue
	for i, a := range edges {
		for _, b := range edges[i:] {
			pairs = append(pairs, []bson.RawValue{a, b})
		}
	}
	cursor, err := db.Aggregate(t.Context(), []bson.D{
		raw.D("$documents", raw.Literal([]bson.D{raw.D("v", pairs)})),
		raw.D("$unwind", raw.D("path", "$v", "includeArrayIndex", "pair")),
		raw.D("$unwind", "$v"),
		raw.D("$group", raw.D("_id", "$pair", "sum", raw.D("$sum", "$v"), "avg", raw.D("$avg", "$v"))),
	})
	require.NoError(t, err)
	var rows []bson.Raw
	require.NoError(t, cursor.All(t.Context(), &rows))
	require.Len(t, rows, len(pairs))
	for _, row := range rows {
		pair := pairs[row.Lookup("_id").Int64()]
		for _, name := range []string{"sum", "avg"} {
			terms := []Term{{Value: pair[0]}, {Value: pair[1]}}
			got, err := folded(Spec{Op: "$" + name}, terms).Result()
			require.NoError(t, err)
			requireSameNumber(t, row.Lookup(name), got, terms)
		}
	}
}

// inputsWithOneAnswer leaves out the numbers for which the server's result
// depends on their order: those that overflow, or outgrow 34 digits, midway.
func inputsWithOneAnswer(t *rapid.T, op string) *rapid.Generator[bson.RawValue] {
	if !slices.Contains(numericOps, op) {
		return inputs(op)
	}
	kinds := []*rapid.Generator[bson.RawValue]{
		valuetest.Encoded(rapid.Int32()),
		valuetest.Encoded(rapid.Int64()),
		valuetest.Decimals(1e9, 6),
		rapid.Map(rapid.Int32(), func(n int32) bson.RawValue { return raw.Value(float64(n) / 100) }),
		valuetest.Encoded(rapid.SampledFrom([]float64{1, 2, 3, math.NaN(), math.Inf(1), math.Inf(-1)})),
		rapid.OneOf(absent, rapid.SampledFrom(valuetest.Pool("1", true, bson.A{1}))),
	}
	return rapid.OneOf(rapid.SliceOfN(rapid.SampledFrom(kinds), 1, 4).Draw(t, "kinds")...)
}

func requireServerResult(t *rapid.T, db *mongo.Database, g *group) {
	got, err := g.result()
	want, serverErr := askServer(t, db, g)
	if serverErr != nil {
		require.ErrorContains(t, serverErr, "$mergeObjects requires object inputs")
		require.ErrorContains(t, err, "$mergeObjects requires objects")
		return
	}
	require.NoError(t, err)

	switch op := g.spec.Op; {
	case slices.Contains(numericOps, op):
		requireSameNumber(t, want, got, g.terms)
	case Ordered(op):
		require.True(t, want.Equal(got), "want %v, got %v", want, got)
	default: // the server may choose any of several equal values, and any order for a set
		wanted, chosen := []bson.RawValue{want}, []bson.RawValue{got}
		if op != "$min" && op != "$max" {
			wanted, chosen = elements(t, want), elements(t, got)
		}
		if op == "$addToSet" {
			slices.SortFunc(wanted, func(a, b bson.RawValue) int { return strings.Compare(value.Key(a), value.Key(b)) })
		}
		require.Len(t, chosen, len(wanted))
		for i, v := range chosen {
			require.Equal(t, value.Key(wanted[i]), value.Key(v), "want %v, got %v", want, got)
			present := slices.ContainsFunc(g.terms, func(term Term) bool { return term.Value.Equal(v) })
			require.True(t, present || v.Type == bson.TypeNull, "%v is not among the terms", v)
		}
	}
}

// requireSameNumber allows finite doubles to differ, since the server's are not
// always correctly rounded. Anything else must be the same, down to a decimal's scale.
func requireSameNumber(t require.TestingT, want, got bson.RawValue, terms []Term) {
	if want.Type != bson.TypeDouble || got.Type != bson.TypeDouble || !isFinite(want.Double()) {
		require.Equal(t, want.String(), got.String(), "terms %v", terms)
		return
	}
	magnitude := 0.0
	for _, term := range terms {
		f, _ := term.Value.AsFloat64OK()
		if d, ok := term.Value.Decimal128OK(); ok {
			f = doubleOfDecimal(value.Decimal(d))
		}
		magnitude = max(magnitude, math.Abs(f))
	}
	require.InDelta(t, want.Double(), got.Double(), 1e-14*magnitude, "terms %v", terms)
}

func elements(t *rapid.T, array bson.RawValue) []bson.RawValue {
	values, err := array.Array().Values()
	require.NoError(t, err)
	return values
}

// askServer uses $documents, not a collection: MongoDB 6.0's slot-based engine
// can abort the server when it groups an undefined value.
func askServer(t *rapid.T, db *mongo.Database, g *group) (bson.RawValue, error) {
	terms := slices.SortedFunc(slices.Values(g.terms), func(a, b Term) int { return bytes.Compare(a.Order, b.Order) })
	docs := make([]bson.D, len(terms))
	for i, term := range terms {
		docs[i] = raw.D("position", i)
		if term.Value.Type != 0 {
			docs[i] = append(docs[i], bson.E{Key: "v", Value: term.Value})
		}
	}
	argument := raw.Value("$v")
	switch g.spec.Op {
	case "$minN", "$maxN", "$firstN", "$lastN":
		argument = raw.Value(raw.D("input", "$v", "n", g.spec.N))
	case "$top", "$bottom":
		argument = raw.Value(raw.D("output", "$v", "sortBy", raw.D("position", 1)))
	case "$topN", "$bottomN":
		argument = raw.Value(raw.D("output", "$v", "sortBy", raw.D("position", 1), "n", g.spec.N))
	}
	cursor, err := db.Aggregate(t.Context(), []bson.D{
		raw.D("$documents", raw.Literal(docs)),
		raw.D("$group", raw.D("_id", nil, "result", raw.D(g.spec.Op, argument))),
	})
	if err != nil {
		return bson.RawValue{}, err
	}
	require.True(t, cursor.Next(t.Context()))
	return cursor.Current.Lookup("result"), nil
}
