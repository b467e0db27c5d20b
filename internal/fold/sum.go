package fold

import (
	"math"
	"math/big"
	"unsafe"

	"github.com/cockroachdb/apd/v3"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// quietNaN is the NaN that other drivers write; math.NaN has a payload.
var quietNaN = math.Float64frombits(0x7ff8 << 48)

// sum is $sum. The widest type among the terms present is the result's type,
// so it counts the terms of each.
type sum struct {
	binary               binarySum
	ints, longs, doubles int64
	rare                 *rareTerms // nil while there are none
}

// rareTerms holds the terms that a binarySum cannot: decimals, NaNs and infinities.
type rareTerms struct {
	decimals          int64
	finite            decimalSum
	nans, plus, minus int64 // of either type
}

func (s *sum) Add(t Term) { _ = s.count(t.Value, 1) } // only a removal can fail

func (s *sum) Remove(t Term) error { return s.count(t.Value, -1) }

// count adds v if delta is 1 and takes it back if delta is -1.
func (s *sum) count(v bson.RawValue, delta int64) error {
	var (
		terms    *int64
		m        int64
		exponent int
	)
	switch v.Type {
	case bson.TypeInt32:
		terms, m = &s.ints, int64(v.Int32())
	case bson.TypeInt64:
		terms, m = &s.longs, v.Int64()
	case bson.TypeDouble:
		if !isFinite(v.Double()) {
			return s.countRare(v, delta)
		}
		terms = &s.doubles
		m, exponent = split(v.Double())
	case bson.TypeDecimal128:
		return s.countRare(v, delta)
	default:
		return nil
	}
	if err := tally(terms, delta); err != nil {
		return err
	}
	s.binary.add(product(m, delta), exponent)
	return nil
}

func (s *sum) countRare(v bson.RawValue, delta int64) error {
	rare := s.rare
	if rare == nil {
		rare = &rareTerms{}
	}
	terms := &s.doubles
	if v.Type == bson.TypeDecimal128 {
		terms = &rare.decimals
	}
	if *terms+delta < 0 {
		return ErrUnknownTerm
	}
	if err := rare.count(v, delta); err != nil {
		return err
	}
	*terms += delta
	s.rare = rare
	if rare.decimals+rare.nans+rare.plus+rare.minus == 0 {
		s.rare = nil
	}
	return nil
}

func (r *rareTerms) count(v bson.RawValue, delta int64) error {
	f, isDouble := v.DoubleOK()
	if !isDouble {
		d := value.Decimal(v.Decimal128())
		if d.Form == apd.Finite {
			return r.finite.count(d, delta)
		}
		f = doubleOfDecimal(d)
	}
	switch {
	case math.IsNaN(f):
		return tally(&r.nans, delta)
	case f > 0:
		return tally(&r.plus, delta)
	default:
		return tally(&r.minus, delta)
	}
}

// nonFinite returns the sum of the NaNs and infinities, which is 0 if there are none.
func (r *rareTerms) nonFinite() float64 {
	switch {
	case r == nil:
		return 0
	case r.nans > 0, r.plus > 0 && r.minus > 0:
		return quietNaN
	case r.plus > 0:
		return math.Inf(1)
	case r.minus > 0:
		return math.Inf(-1)
	default:
		return 0
	}
}

func (s *sum) Result() (bson.RawValue, error) {
	if s.decimals() > 0 || s.doubles > 0 {
		return s.dividedBy(1), nil
	}
	switch n, fits := s.binary.long(); {
	case !fits:
		return s.dividedBy(1), nil
	case s.longs == 0 && n == int64(int32(n)):
		return bson.RawValue{Type: bson.TypeInt32, Value: bsoncore.AppendInt32(nil, int32(n))}, nil
	default:
		return bson.RawValue{Type: bson.TypeInt64, Value: bsoncore.AppendInt64(nil, n)}, nil
	}
}

func (s *sum) Size() int {
	size := allocated(unsafe.Sizeof(*s)) + s.binary.referenced()
	if s.rare != nil {
		size += allocated(unsafe.Sizeof(*s.rare)) + s.rare.finite.referenced()
	}
	return size
}

func (s *sum) decimals() int64 {
	if s.rare == nil {
		return 0
	}
	return s.rare.decimals
}

// dividedBy rounds the sum before it divides, as the server does. The result is
// a decimal if any term is one, and otherwise a double.
func (s *sum) dividedBy(n int64) bson.RawValue {
	nearest := s.rare.nonFinite()
	if nearest == 0 {
		nearest = s.binary.double()
	}
	switch {
	case s.decimals() == 0:
		return doubleValue(nearest / float64(n))
	case !isFinite(nearest):
		return nonFiniteDecimal(nearest)
	}
	// The server sums the other terms in a pair of doubles, and converts each.
	rest, _ := exactFloat().Sub(s.binary.exact(), big.NewFloat(nearest)).Float64()
	others := decimalOfDouble(nearest).plus(decimalOfDouble(rest)).rounded()
	total := s.rare.finite.total().rounded().plus(others).rounded()
	result, finite := total.encode()
	if finite && n > 1 {
		result, _ = total.dividedBy(n).encode()
	}
	return result
}

// average is $avg.
type average struct{ sum }

func (a *average) Result() (bson.RawValue, error) {
	n := a.ints + a.longs + a.doubles + a.decimals()
	if n == 0 {
		return raw.Null, nil
	}
	return a.dividedBy(n), nil
}

// tally changes a count of terms, unless that would make it negative.
func tally(terms *int64, delta int64) error {
	if *terms+delta < 0 {
		return ErrUnknownTerm
	}
	*terms += delta
	return nil
}

func isFinite(f float64) bool { return math.Abs(f) <= math.MaxFloat64 }

func doubleOfDecimal(d *apd.Decimal) float64 {
	if d.Form == apd.NaN {
		return quietNaN
	}
	f, _ := d.Float64() // an infinity when d is out of range
	return f
}

func doubleValue(f float64) bson.RawValue {
	return bson.RawValue{Type: bson.TypeDouble, Value: bsoncore.AppendDouble(nil, f)}
}
