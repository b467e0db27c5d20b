package fold

import (
	"math"
	"math/big"
	"math/bits"
	"unsafe"
)

const (
	// exactPrecision is enough bits for any sum of squares of doubles, times a
	// count. A big.Float takes memory only for the bits that it uses.
	exactPrecision = 4500
	// addableBits is the width of two numbers whose sum must fit an int128.
	addableBits    = 126
	doubleMantissa = 53
)

// binarySum is an exact sum of integers and finite doubles: mantissa × 2^exponent,
// plus spill. Terms within some twenty decimal orders of each other never spill.
type binarySum struct {
	mantissa int128
	exponent int
	spill    *big.Float
}

// add adds m × 2^exponent.
func (s *binarySum) add(m int128, exponent int) {
	if m == (int128{}) {
		return
	}
	if s.mantissa != (int128{}) {
		common := min(s.exponent, exponent)
		mine, theirs := s.exponent-common, exponent-common
		if s.mantissa.bitLen()+mine <= addableBits && m.bitLen()+theirs <= addableBits {
			s.mantissa, s.exponent = s.mantissa.shiftedLeft(mine).plus(m.shiftedLeft(theirs)), common
			return
		}
		s.spill = s.exact()
	}
	s.mantissa, s.exponent = m, exponent
}

// exact returns the sum as a new number.
func (s *binarySum) exact() *big.Float {
	total := exactFloat().SetInt(s.mantissa.big())
	total.SetMantExp(total, s.exponent)
	if s.spill == nil {
		return total
	}
	return exactFloat().Add(total, s.spill)
}

// double returns the double nearest to the sum.
func (s *binarySum) double() float64 {
	if s.spill == nil && s.mantissa.bitLen() < 64 {
		// This rounds once: a sum of doubles that is subnormal is a double itself.
		return math.Ldexp(float64(int64(s.mantissa.low)), s.exponent)
	}
	f, _ := s.exact().Float64()
	return f
}

// long returns the sum, and whether it is an integer that fits.
func (s *binarySum) long() (int64, bool) {
	if s.spill == nil && s.exponent == 0 {
		return int64(s.mantissa.low), s.mantissa.bitLen() < 64
	}
	n, accuracy := s.exact().Int64()
	return n, accuracy == big.Exact
}

func (s *binarySum) referenced() int {
	if s.spill == nil {
		return 0
	}
	const spareWords = 48 // bytes that math/big allocates beyond a number's length
	return allocated(unsafe.Sizeof(*s.spill)) + spareWords + int(s.spill.MinPrec()/8)
}

func exactFloat() *big.Float { return new(big.Float).SetPrec(exactPrecision) }

// split returns the shortest m for which the finite f is m × 2^exponent.
func split(f float64) (m int64, exponent int) {
	fraction, exponent := math.Frexp(f)
	m = int64(fraction * (1 << doubleMantissa))
	zeros := bits.TrailingZeros64(uint64(m))
	return m >> zeros, exponent - doubleMantissa + zeros
}
