package rowdiff

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// tolerance is relative to a sum, or to 1 if that is larger, since the sum's terms are not known.
const tolerance = 1e-9

// roundedDecimals leaves out the last digits of a decimal sum, which depend on the order of its terms.
var roundedDecimals = apd.BaseContext.WithPrecision(30)

// form is a row reduced to what must agree: its shape exactly, and its sums within the tolerance.
type form struct {
	shape []byte
	sums  []float64
}

func areClose(a, b []float64) bool {
	return slices.EqualFunc(a, b, func(x, y float64) bool {
		return math.Abs(x-y) <= tolerance*max(1, min(math.Abs(x), math.Abs(y)))
	})
}

func exactForm(row bson.Raw) form { return form{shape: row} }

func (l Latitude) form(row bson.Raw) (f form) {
	for name, v := range raw.Fields(row) {
		if w := l.of(name); w&anything == 0 {
			f.addName(name)
			f.add(v, w)
		}
	}
	return f
}

// tieForm is equal for rows that could take each other's place.
func (l Latitude) tieForm(row bson.Raw) (f form) {
	for _, path := range l.tieKeys {
		if v := row.Lookup(strings.Split(path, ".")...); l.of(path)&anything == 0 && !v.IsZero() && v.Type != bson.TypeNull {
			f.addName(path)
			f.add(v, l.of(path)|spelling)
		}
	}
	return f
}

func (f *form) addName(name string) { f.shape = append(append(append(f.shape, 1), name...), 0) }

func (f *form) add(v bson.RawValue, w leeway) {
	switch double, isDouble := v.DoubleOK(); {
	case v.Type == bson.TypeArray && w&order != 0:
		f.addUnordered(v, w)
	case v.Type == bson.TypeArray || v.Type == bson.TypeEmbeddedDocument:
		f.shape = append(f.shape, byte(v.Type))
		for name, child := range raw.Children(v) {
			f.addName(name)
			f.add(child, w)
		}
		f.shape = append(f.shape, 0)
	case w&rounding != 0 && w&spelling != 0 && v.IsNumber() && v.Type != bson.TypeDecimal128 && !isDouble:
		f.add(raw.Value(float64(v.AsInt64())), w)
	case w&rounding != 0 && isDouble && !math.IsNaN(double) && !math.IsInf(double, 0):
		f.shape, f.sums = append(f.shape, byte(v.Type)), append(f.sums, double)
	case w&rounding != 0 && v.Type == bson.TypeDecimal128:
		d := value.Decimal(v.Decimal128())
		_, _ = roundedDecimals.Round(d, d) // It only reports that digits were lost.
		d.Reduce(d)
		f.addScalar(v.Type, []byte(d.String()))
	case w&spelling != 0:
		f.addScalar(bson.TypeUndefined, value.AppendKey(nil, v))
	default:
		f.addScalar(v.Type, v.Value)
	}
}

func (f *form) addScalar(kind bson.Type, data []byte) {
	f.shape = append(binary.AppendUvarint(append(f.shape, byte(kind)), uint64(len(data))), data...)
}

func (f *form) addUnordered(array bson.RawValue, w leeway) {
	var elements []form
	for _, v := range raw.Children(array) {
		var element form
		element.add(v, w)
		elements = append(elements, element)
	}
	slices.SortFunc(elements, func(a, b form) int { return cmp.Or(bytes.Compare(a.shape, b.shape), slices.Compare(a.sums, b.sums)) })
	f.shape = append(f.shape, byte(bson.TypeArray))
	for _, element := range elements {
		f.shape, f.sums = append(f.shape, element.shape...), append(f.sums, element.sums...)
	}
	f.shape = append(f.shape, 0)
}
