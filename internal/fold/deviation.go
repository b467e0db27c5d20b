package fold

import (
	"math"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// deviation is $stdDevPop or $stdDevSamp. Like the server, it takes every number
// as a double. Its sums are exact, so their difference loses nothing.
type deviation struct {
	values, squares   binarySum
	finite, nonFinite int64
	sample            bool
}

func (d *deviation) Add(t Term) { _ = d.count(t.Value, 1) } // only a removal can fail

func (d *deviation) Remove(t Term) error { return d.count(t.Value, -1) }

func (d *deviation) count(v bson.RawValue, delta int64) error {
	var f float64
	switch v.Type {
	case bson.TypeInt32, bson.TypeInt64:
		f = float64(v.AsInt64())
	case bson.TypeDouble:
		f = v.Double()
	case bson.TypeDecimal128:
		f = doubleOfDecimal(value.Decimal(v.Decimal128()))
	default:
		return nil
	}
	if !isFinite(f) {
		return tally(&d.nonFinite, delta)
	}
	if err := tally(&d.finite, delta); err != nil {
		return err
	}
	m, exponent := split(f)
	d.values.add(product(m, delta), exponent)
	d.squares.add(product(m, m*delta), 2*exponent)
	return nil
}

func (d *deviation) Result() (bson.RawValue, error) {
	degrees := d.finite + d.nonFinite
	if d.sample {
		degrees--
	}
	switch {
	case degrees <= 0:
		return raw.Null, nil
	case d.nonFinite > 0:
		return doubleValue(quietNaN), nil
	}
	// Σ(x - mean)² = (nΣx² - (Σx)²) / n. The server holds it in a double, so it
	// overflows and underflows here where it does there.
	n, total, spread := exactFloat().SetInt64(d.finite), d.values.exact(), d.squares.exact()
	spread.Mul(spread, n).Sub(spread, total.Mul(total, total))
	squaredDistances, _ := exactFloat().SetPrec(doubleMantissa).Quo(spread, n).Float64()
	return doubleValue(math.Sqrt(squaredDistances / float64(degrees))), nil
}

func (d *deviation) Size() int {
	return allocated(unsafe.Sizeof(*d)) + d.values.referenced() + d.squares.referenced()
}
