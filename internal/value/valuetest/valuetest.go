// Package valuetest generates BSON values for property tests. They come from
// small pools, so that equal values and near misses meet often.
package valuetest

import (
	"flag"
	"fmt"
	"math"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/internal/raw"
)

// FixSeed makes rapid repeatable unless -rapid.seed is given. Call it in
// TestMain, before the flags are parsed.
func FixSeed() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}

// Decimal parses a decimal, and panics if text is not one.
func Decimal(text string) bson.RawValue {
	d, err := bson.ParseDecimal128(text)
	if err != nil {
		panic(err)
	}
	return raw.Value(d)
}

// Pool encodes each of its arguments.
func Pool(values ...any) []bson.RawValue {
	pool := make([]bson.RawValue, len(values))
	for i, v := range values {
		pool[i] = raw.Value(v)
	}
	return pool
}

// EdgeNumbers returns numbers at the limits of each type, and where types meet.
func EdgeNumbers() []bson.RawValue {
	pool := Pool(
		0, 1, -1, math.MaxInt32, math.MinInt32,
		int64(0), int64(1), int64(1<<53), int64(1<<53+1), int64(-1<<53-1), int64(1e18+1),
		int64(math.MaxInt64), int64(math.MaxInt64-1), int64(math.MinInt64), int64(math.MinInt64+1),
		0.0, math.Copysign(0, -1), 1.0, 0.5, 0.1, -0.1, 0.3, 0x1p53, 0x1p63, -0x1p63, 1e40,
		math.MaxFloat64, -math.MaxFloat64, 5e-324, -5e-324, math.Inf(1), math.Inf(-1), math.NaN(),
	)
	for _, text := range []string{
		"0", "0E+20", "1", "1.00", "0.5", "0.1", "0.10", "1E+40", "1E+400", "2E+400", "1E-400", "1E-6176",
		"0.1000000000000000055511151231257827", "0.1000000000000000055511151231257828",
		"9007199254740993", "9007199254740993.0", "9007199254740992.5", "9223372036854775807",
		"9223372036854775808", "1000000000000000001", "999999999999999999.5",
		"1.797693134862315708145274237317044E+308", "9.999999999999999999999999999999999E+6144", "Infinity",
	} {
		pool = append(pool, Decimal(text), Decimal("-"+text))
	}
	return append(pool, Decimal("NaN"))
}

// EdgeScalars returns a few values of every type but numbers, documents and arrays.
func EdgeScalars() []bson.RawValue {
	low, high := bson.ObjectID{11: 1}, bson.ObjectID{0: 0x80}
	return Pool(
		bson.MinKey{}, bson.MaxKey{}, bson.Undefined{}, bson.Null{}, false, true, low, high,
		"", "\x00", "a", "a\x00", "a\x00b", "a\x01", "ab", "B", "é", bson.Symbol("a"), bson.Symbol("b"),
		bson.Binary{}, bson.Binary{Data: []byte{9}}, bson.Binary{Data: []byte{0, 0}},
		bson.Binary{Subtype: 0x80, Data: []byte{1}}, bson.Binary{Data: make([]byte, 256)},
		bson.DateTime(-1), bson.DateTime(0), bson.DateTime(256),
		bson.Timestamp{T: 1, I: 2}, bson.Timestamp{T: 2, I: 1}, bson.Timestamp{T: math.MaxUint32},
		bson.Regex{Pattern: "a"}, bson.Regex{Pattern: "a", Options: "i"}, bson.Regex{Pattern: "ab"},
		bson.DBPointer{DB: "b", Pointer: low}, bson.DBPointer{DB: "b", Pointer: high}, bson.DBPointer{DB: "aa", Pointer: low},
		bson.JavaScript("b"), bson.JavaScript("aa"),
		bson.CodeWithScope{Code: "b", Scope: raw.D("x", 1)}, bson.CodeWithScope{Code: "b", Scope: raw.D("x", 1.0)},
		bson.CodeWithScope{Code: "b", Scope: raw.D("x", 2)}, bson.CodeWithScope{Code: "aa", Scope: raw.D()},
	)
}

// Number generates numbers of every type and size.
func Number() *rapid.Generator[bson.RawValue] {
	return rapid.OneOf(
		rapid.SampledFrom(EdgeNumbers()),
		Encoded(rapid.Int32()), Encoded(rapid.Int64()), Encoded(rapid.Float64()),
		Decimals(math.MaxInt64, 25),
		rapid.Map(rapid.Float64(), func(f float64) bson.RawValue { return Decimal(strconv.FormatFloat(f, 'e', 33, 64)) }),
	)
}

// Decimals generates decimals whose coefficient and exponent are within ± the limits.
func Decimals(coefficient int64, exponent int) *rapid.Generator[bson.RawValue] {
	return rapid.Custom(func(t *rapid.T) bson.RawValue {
		return Decimal(fmt.Sprintf("%dE%d",
			rapid.Int64Range(-coefficient, coefficient).Draw(t, "coefficient"),
			rapid.IntRange(-exponent, exponent).Draw(t, "exponent")))
	})
}

// Value generates values of every type, nested up to depth.
func Value(depth int) *rapid.Generator[bson.RawValue] {
	ones := rapid.SampledFrom(Pool(1, int64(1), 1.0, Decimal("1.00"), 2))
	scalar := rapid.OneOf(ones, Number(), rapid.SampledFrom(EdgeScalars()))
	if depth == 0 {
		return scalar
	}
	return rapid.OneOf(scalar, Document(depth), Encoded(rapid.SliceOfN(Value(depth-1), 0, 2)))
}

// Document generates documents nested up to depth, which is at least 1.
func Document(depth int) *rapid.Generator[bson.RawValue] {
	names, values := rapid.SampledFrom([]string{"a", "ab", "b", ""}), Value(depth-1)
	field := rapid.Custom(func(t *rapid.T) bson.E {
		return bson.E{Key: names.Draw(t, "name"), Value: values.Draw(t, "value")}
	})
	fields := rapid.SliceOfNDistinct(field, 0, 3, func(e bson.E) string { return e.Key })
	return rapid.Map(fields, func(doc []bson.E) bson.RawValue { return raw.Embed(raw.Encode(append(bson.D{}, doc...))) })
}

// Encoded turns a generator of Go values into one of BSON values.
func Encoded[T any](values *rapid.Generator[T]) *rapid.Generator[bson.RawValue] {
	return rapid.Map(values, func(v T) bson.RawValue { return raw.Value(v) })
}
