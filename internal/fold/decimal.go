package fold

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"unsafe"

	"github.com/cockroachdb/apd/v3"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/value"
)

const (
	decimalDigits = 34
	// quotientPlaces leaves more than 34 digits after division by any int64.
	quotientPlaces = decimalDigits + 20

	decimalSign     = 1 << 63
	decimalInfinity = 0x1e << 58
	decimalNaN      = 0x1f << 58
)

// decimalSum is an exact sum of finite decimals. It sums each exponent apart,
// because the result has the least exponent among the terms still present.
type decimalSum []subtotal

type subtotal struct {
	coefficient apd.BigInt // holds 128 bits in place
	terms       int64
	exponent    int32
}

// count adds d if delta is 1 and takes it back if delta is -1.
func (s *decimalSum) count(d *apd.Decimal, delta int64) error {
	i, found := slices.BinarySearchFunc(*s, d.Exponent, func(part subtotal, exponent int32) int {
		return cmp.Compare(part.exponent, exponent)
	})
	if !found {
		if delta < 0 {
			return ErrUnknownTerm
		}
		*s = slices.Insert(*s, i, subtotal{exponent: d.Exponent})
	}
	part := &(*s)[i]
	if d.Negative == (delta < 0) {
		part.coefficient.Add(&part.coefficient, &d.Coeff)
	} else {
		part.coefficient.Sub(&part.coefficient, &d.Coeff)
	}
	if part.terms += delta; part.terms == 0 {
		*s = slices.Delete(*s, i, i+1)
	}
	return nil
}

// total starts from a zero with no decimal places, as the server's sum does.
func (s decimalSum) total() decimal {
	total := decimal{coefficient: new(big.Int)}
	for i := range s {
		total = total.plus(decimal{coefficient: s[i].coefficient.MathBigInt(), exponent: int(s[i].exponent)})
	}
	return total
}

func (s decimalSum) referenced() int { return cap(s) * int(unsafe.Sizeof(subtotal{})) }

// decimal is the immutable number coefficient × 10^exponent. Its arithmetic
// picks exponents as IEEE 754 does, which apd's division does not.
type decimal struct {
	coefficient *big.Int
	exponent    int
}

// decimalOfDouble rounds the finite f to 34 digits.
func decimalOfDouble(f float64) decimal {
	d := value.DecimalOfDouble(f)
	coefficient := d.Coeff.MathBigInt()
	if d.Negative {
		coefficient.Neg(coefficient)
	}
	return decimal{coefficient: coefficient, exponent: int(d.Exponent)}.rounded()
}

// plus is exact.
func (d decimal) plus(e decimal) decimal {
	if d.exponent < e.exponent {
		d, e = e, d
	}
	total := powerOfTen(d.exponent - e.exponent)
	total.Mul(total, d.coefficient).Add(total, e.coefficient)
	return decimal{coefficient: total, exponent: e.exponent}
}

// dividedBy is exact, with the exponent nearest to d's, or else has enough
// digits to be rounded correctly.
func (d decimal) dividedBy(n int64) decimal {
	scaled, ten := new(big.Int).Set(d.coefficient), big.NewInt(10)
	divisor, quotient, remainder := big.NewInt(n), new(big.Int), new(big.Int)
	for places := range quotientPlaces + 1 {
		if quotient.QuoRem(scaled, divisor, remainder); remainder.Sign() == 0 {
			return decimal{coefficient: quotient, exponent: d.exponent - places}
		}
		scaled.Mul(scaled, ten)
	}
	// One more digit stands for the remainder, lest the quotient look like a tie.
	quotient.Mul(quotient, ten).Add(quotient, big.NewInt(int64(remainder.Sign())))
	return decimal{coefficient: quotient, exponent: d.exponent - quotientPlaces - 1}
}

// rounded fits d to a BSON decimal's digits and least exponent, with ties to even.
func (d decimal) rounded() decimal {
	magnitude := new(big.Int).Abs(d.coefficient)
	excess := max(len(magnitude.String())-decimalDigits, bson.MinDecimal128Exp-d.exponent)
	if excess <= 0 {
		return d
	}
	unit, remainder := powerOfTen(excess), new(big.Int)
	magnitude.QuoRem(magnitude, unit, remainder)
	if side := remainder.Lsh(remainder, 1).Cmp(unit); side > 0 || side == 0 && magnitude.Bit(0) == 1 {
		magnitude.Add(magnitude, big.NewInt(1))
	}
	if d.coefficient.Sign() < 0 {
		magnitude.Neg(magnitude)
	}
	// Rounding up may have carried into a 35th digit.
	return decimal{coefficient: magnitude, exponent: d.exponent + excess}.rounded()
}

// encode rounds d, to an infinity if it is too large, and reports whether it is finite.
func (d decimal) encode() (v bson.RawValue, finite bool) {
	rounded := d.rounded()
	encoded, ok := bson.ParseDecimal128FromBigInt(rounded.coefficient, rounded.exponent)
	if !ok {
		return nonFiniteDecimal(math.Inf(d.coefficient.Sign())), false
	}
	high, low := encoded.GetBytes()
	if d.coefficient.Sign() < 0 { // the sign survives rounding to zero
		high |= decimalSign
	}
	return decimalValue(high, low), true
}

func nonFiniteDecimal(f float64) bson.RawValue {
	switch {
	case math.IsNaN(f):
		return decimalValue(decimalNaN, 0)
	case f < 0:
		return decimalValue(decimalSign|decimalInfinity, 0)
	default:
		return decimalValue(decimalInfinity, 0)
	}
}

func decimalValue(high, low uint64) bson.RawValue {
	return bson.RawValue{Type: bson.TypeDecimal128, Value: bsoncore.AppendDecimal128(nil, high, low)}
}

func powerOfTen(n int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil)
}
