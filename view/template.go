package view

import (
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// instanceField marks the documents that the engine made from a template. It
// changes and removes no others, whatever their _id.
const instanceField = "instanceOf"

// InstanceID returns the ID of the view that a template keeps for a partition.
func InstanceID(template ID, partition Partition) ID {
	return IDOf(raw.Embed(raw.Doc("template", template.Value(), "partition", partition.canonical())))
}

// Template returns the template and the partition of an ID that InstanceID could have made.
func (id ID) Template() (template ID, partition Partition, ok bool) {
	doc, _ := id.Value().DocumentOK()
	partition, err := PartitionOf(doc.Lookup("partition"))
	if err != nil || doc.Lookup("template").IsZero() {
		return ID{}, Partition{}, false
	}
	template = IDOf(doc.Lookup("template"))
	return template, partition, InstanceID(template, partition) == id
}

// canonical spells equal partitions alike.
func (p Partition) canonical() bson.RawValue {
	n, ok := integer(p.Value())
	switch {
	case !ok:
		return p.Value()
	case n >= math.MinInt32 && n <= math.MaxInt32:
		return raw.Value(int32(n))
	}
	return raw.Value(n)
}

// IsInstance reports whether the engine made the view from a template.
func (d Definition) IsInstance() bool {
	template, _, ok := d.ID.Template()
	return ok && IDOf(d.Fields.Lookup(instanceField)) == template
}

// InstanceFields returns the Fields that a template's instance has in a partition.
func (l Layout) InstanceFields(template Definition, partition Partition) bson.Raw {
	field := l.WithDefaults().PartitionField
	fields := raw.D(field, partition.canonical())
	for name, v := range raw.Fields(template.Fields) {
		if !slices.Contains([]string{field, "partitioning", instanceField}, name) {
			fields = append(fields, bson.E{Key: name, Value: v})
		}
	}
	return raw.Encode(append(fields, bson.E{Key: instanceField, Value: template.ID.Value()}))
}
