package fold

import (
	"encoding/binary"
	"math/big"
	"math/bits"
)

// int128 is a signed integer in two's complement.
type int128 struct{ high, low uint64 }

func product(a, b int64) int128 {
	high, low := bits.Mul64(uint64(a), uint64(b))
	return int128{high: high - uint64(a>>63&b) - uint64(b>>63&a), low: low}
}

func (x int128) plus(y int128) int128 {
	low, carry := bits.Add64(x.low, y.low, 0)
	return int128{high: x.high + y.high + carry, low: low}
}

func (x int128) shiftedLeft(n int) int128 {
	if n >= 64 {
		return int128{high: x.low << (n - 64)}
	}
	return int128{high: x.high<<n | x.low>>(64-n), low: x.low << n}
}

// bitLen is the number of bits that x needs besides its sign.
func (x int128) bitLen() int {
	sign := uint64(int64(x.high) >> 63)
	if x.high != sign {
		return 64 + bits.Len64(x.high^sign)
	}
	return bits.Len64(x.low ^ sign)
}

func (x int128) big() *big.Int {
	if int64(x.high) < 0 {
		magnitude := int128{high: ^x.high, low: ^x.low}.plus(int128{low: 1})
		n := magnitude.unsigned()
		return n.Neg(n)
	}
	return x.unsigned()
}

func (x int128) unsigned() *big.Int {
	var buf [16]byte
	binary.BigEndian.PutUint64(buf[:], x.high)
	binary.BigEndian.PutUint64(buf[8:], x.low)
	return new(big.Int).SetBytes(buf[:])
}
