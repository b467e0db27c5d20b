package view

import (
	"fmt"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// scalar is a BSON value in a comparable form.
type scalar struct {
	kind bson.Type
	data string
}

func scalarOf(v bson.RawValue) scalar { return scalar{v.Type, string(v.Value)} }

// Value returns the value as it is stored.
func (s scalar) Value() bson.RawValue {
	if s.kind == 0 {
		return raw.Null
	}
	return bson.RawValue{Type: s.kind, Value: []byte(s.data)}
}

// String returns a string as it is, and any other value as relaxed Extended JSON.
func (s scalar) String() string {
	if text, ok := s.Value().StringValueOK(); ok {
		return text
	}
	wrapped, err := bson.MarshalExtJSON(raw.D("v", s.Value()), false, false)
	if err != nil {
		return s.Value().String()
	}
	return string(wrapped[len(`{"v":`) : len(wrapped)-1])
}

// ID is the _id of a view's document, usually a string. IDs can be compared with ==.
type ID struct{ scalar }

// Named returns the ID of the view with this name.
func Named(name string) ID { return IDOf(raw.Value(name)) }

// IDOf returns the ID of the view whose document has this _id.
func IDOf(v bson.RawValue) ID { return ID{scalarOf(v)} }

// Partition names a tenant: a string, ObjectId, integer or UUID. As on the
// server, 1, Long(1) and 1.0 are one partition, so compare with Equal.
type Partition struct{ scalar }

// NoPartition is the partition of a view over whole collections. Its value is null.
var NoPartition = Partition{}

// NewPartition returns the partition with this value: a string, an integer, a
// bson.ObjectID or a bson.Binary that holds a UUID.
func NewPartition[T string | int | int32 | int64 | bson.ObjectID | bson.Binary](v T) (Partition, error) {
	return PartitionOf(raw.Value(v))
}

// PartitionOf returns the partition with this stored value.
func PartitionOf(v bson.RawValue) (Partition, error) {
	_, isInteger := integer(v)
	subtype, data, isBinary := v.BinaryOK()
	isUUID := isBinary && len(data) == 16 && (subtype == bson.TypeBinaryUUID || subtype == bson.TypeBinaryUUIDOld)
	if v.Type == bson.TypeString || v.Type == bson.TypeObjectID || isInteger || isUUID {
		return Partition{scalarOf(v)}, nil
	}
	return Partition{}, fmt.Errorf("a partition must be a string, ObjectId, integer or UUID, not the %s %s", v.Type, scalarOf(v))
}

// IsNone reports whether p is NoPartition.
func (p Partition) IsNone() bool { return p == NoPartition }

// Equal reports whether the server takes both for the same partition.
func (p Partition) Equal(other Partition) bool {
	a, aIsInteger := integer(p.Value())
	b, bIsInteger := integer(other.Value())
	return p == other || aIsInteger && bIsInteger && a == b
}

// integer accepts whole doubles too, since JavaScript stores large integers so.
func integer(v bson.RawValue) (int64, bool) {
	if f, ok := v.DoubleOK(); ok {
		return int64(f), f == math.Trunc(f) && math.Abs(f) < 1<<63
	}
	return v.AsInt64OK()
}
