package value

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"

	"github.com/cockroachdb/apd/v3"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// A number's key is the greatest double that is not above it, then one of these
// marks. After inexact come the number's own digits.
const (
	exact byte = iota
	inexact
)

const (
	decimalDigits = 34
	exponentBias  = 1 << 15
)

func appendDouble(dst []byte, f float64) []byte {
	return append(appendFloor(dst, f), exact)
}

func appendFloor(dst []byte, f float64) []byte {
	var ordered uint64
	switch {
	case math.IsNaN(f): // below every other number
	case f < 0:
		ordered = ^math.Float64bits(f)
	default: // also merges -0 with 0
		ordered = math.Float64bits(f) | signBit
	}
	return binary.BigEndian.AppendUint64(dst, ordered)
}

func appendInteger(dst []byte, n int64) []byte {
	floor := float64(n)
	if floor >= 1<<63 || int64(floor) > n {
		floor = math.Nextafter(floor, math.Inf(-1))
	}
	if int64(floor) == n {
		return appendDouble(dst, floor)
	}
	var buf [20]byte
	digits := strconv.AppendInt(buf[:0], n, 10)
	if n < 0 {
		digits = digits[1:]
	}
	return appendDigits(appendFloor(dst, floor), n < 0, digits, 0)
}

func appendDecimal(dst []byte, encoded bson.Decimal128) []byte {
	d := Decimal(encoded)
	switch {
	case d.Form == apd.NaN:
		return appendDouble(dst, math.NaN())
	case d.Form == apd.Infinite:
		return appendDouble(dst, math.Inf(d.Sign()))
	case d.IsZero():
		return appendDouble(dst, 0)
	}
	nearest, _ := d.Float64() // an infinity when d is out of range
	floor := max(-math.MaxFloat64, min(nearest, math.MaxFloat64))
	side := d.Cmp(DecimalOfDouble(floor))
	if side == 0 {
		return appendDouble(dst, floor)
	}
	if side < 0 {
		floor = math.Nextafter(floor, math.Inf(-1))
	}
	return appendDigits(appendFloor(dst, floor), d.Negative, d.Coeff.Append(nil, 10), int(d.Exponent))
}

// appendDigits orders the numbers that lie between two neighbouring doubles,
// which all have one sign. The magnitude is digits × 10^exponent.
func appendDigits(dst []byte, negative bool, digits []byte, exponent int) []byte {
	dst = append(dst, inexact)
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(dst, uint16(exponentBias+exponent+len(digits)))
	for digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	dst = append(append(dst, digits...), 0)
	if negative {
		invert(dst[start:])
	}
	return dst
}

// Decimal decodes a BSON decimal, with its scale and the sign of its zero.
func Decimal(encoded bson.Decimal128) *apd.Decimal {
	high, _ := encoded.GetBytes()
	d := &apd.Decimal{Negative: high&signBit != 0}
	coefficient, exponent, err := encoded.BigInt()
	switch {
	case encoded.IsInf() != 0:
		d.Form = apd.Infinite
	case err != nil:
		d.Form = apd.NaN
	default:
		d.Exponent = int32(exponent)
		d.Coeff.SetMathBigInt(coefficient.Abs(coefficient))
		if d.NumDigits() > decimalDigits { // IEEE 754 reads such a coefficient as zero
			d.Coeff.SetInt64(0)
		}
	}
	return d
}

// DecimalOfDouble returns the very value of f, which must be finite, with as
// many decimal places as that takes.
func DecimalOfDouble(f float64) *apd.Decimal {
	ratio := new(big.Rat).SetFloat64(math.Abs(f))
	places := int64(ratio.Denom().BitLen() - 1) // n / 2^k = n × 5^k / 10^k
	coefficient := new(big.Int).Exp(big.NewInt(5), big.NewInt(places), nil)
	d := &apd.Decimal{Negative: f < 0, Exponent: int32(-places)}
	d.Coeff.SetMathBigInt(coefficient.Mul(coefficient, ratio.Num()))
	return d
}
