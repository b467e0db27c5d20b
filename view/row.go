package view

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// The engine's fields in a row, beside the partition field.
const (
	GenerationField = "_viewGen"
	HashField       = "_viewHash"
)

// A made-up id is binary data of a user-defined subtype that starts with this text.
const madeUpPrefix = "actorview:"

// MadeUpID returns the id under which a result with no _id is stored.
func MadeUpID(hash []byte) bson.RawValue {
	return raw.Value(bson.Binary{Subtype: bson.TypeBinaryUserDefined, Data: append([]byte(madeUpPrefix), hash...)})
}

func isMadeUp(id bson.RawValue) bool {
	subtype, data, ok := id.BinaryOK()
	return ok && subtype == bson.TypeBinaryUserDefined && bytes.HasPrefix(data, []byte(madeUpPrefix))
}

// IsEngineField reports whether a top-level field of a row is the engine's, so
// that a result's own field of that name is not stored.
func (l Layout) IsEngineField(name string) bool {
	return name == GenerationField || name == HashField || name == l.WithDefaults().PartitionField
}

// Filter selects a view's current rows in its target. Before the first run it
// matches nothing. A read with it can straddle a commit; Reader.Read cannot.
func (l Layout) Filter(partition Partition, status Status) bson.Raw {
	var generation any = status.Generation
	if status.Generation.IsZero() {
		generation = raw.D("$in", bson.A{})
	}
	return raw.Doc(l.WithDefaults().PartitionField, partition.Value(), GenerationField, generation)
}

// Result turns a stored row back into the pipeline's document: with the
// result's own _id, if it had one, and without the engine's fields. An _id
// that a custom TargetID made stays as it is stored.
func (l Layout) Result(row bson.Raw) bson.Raw {
	var result bson.D
	for name, v := range raw.Fields(row) {
		if key, ok := v.DocumentOK(); ok && name == "_id" {
			if id := key.Lookup("id"); !id.IsZero() {
				v = id
			}
		}
		if l.IsEngineField(name) || name == "_id" && isMadeUp(v) {
			continue
		}
		result = append(result, bson.E{Key: name, Value: v})
	}
	return raw.Encode(result)
}
