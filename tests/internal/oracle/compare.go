package oracle

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// Compare returns nil if both are the same multiset: the same fields in the
// same order but for _id, the same BSON types, and doubles within 1e-9.
func Compare(want, got []bson.Raw) error {
	unmatched := map[string][]bson.Raw{}
	for _, row := range got {
		row = idFirst(row)
		key := outline(raw.Embed(row))
		unmatched[key] = append(unmatched[key], row)
	}
	var missing, extra []string
	for _, row := range want {
		row = idFirst(row)
		key := outline(raw.Embed(row))
		i := slices.IndexFunc(unmatched[key], func(other bson.Raw) bool { return isClose(raw.Embed(row), raw.Embed(other)) })
		if i < 0 {
			missing = append(missing, row.String())
		} else {
			unmatched[key] = slices.Delete(unmatched[key], i, i+1)
		}
	}
	for _, rows := range unmatched {
		for _, row := range rows {
			extra = append(extra, row.String())
		}
	}
	if len(missing) == 0 && len(extra) == 0 {
		return nil
	}
	const shown = 5
	return fmt.Errorf("of %d rows, %d are missing and %d are extra\nmissing: %s\nextra:   %s", len(want), len(missing), len(extra),
		strings.Join(missing[:min(len(missing), shown)], "\n         "), strings.Join(extra[:min(len(extra), shown)], "\n         "))
}

func idFirst(row bson.Raw) bson.Raw {
	var fields bson.D
	for name, v := range raw.Fields(row) {
		if name == "_id" {
			fields = slices.Insert(fields, 0, bson.E{Key: name, Value: v})
		} else {
			fields = append(fields, bson.E{Key: name, Value: v})
		}
	}
	return raw.Encode(fields)
}

// outline is a value with its doubles left out.
func outline(v bson.RawValue) string {
	var b strings.Builder
	b.WriteByte(byte(v.Type))
	switch v.Type {
	case bson.TypeDouble:
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		for name, child := range raw.Children(v) {
			b.WriteString(name + "\x00" + outline(child))
		}
		b.WriteByte(0)
	default:
		b.Write(v.Value)
	}
	return b.String()
}

// isClose compares the doubles of two values with the same outline.
func isClose(a, b bson.RawValue) bool {
	if x, ok := a.DoubleOK(); ok {
		y := b.Double()
		return x == y || math.IsNaN(x) && math.IsNaN(y) || math.Abs(x-y) <= 1e-9*max(1, min(math.Abs(x), math.Abs(y)))
	}
	var others []bson.RawValue
	for _, child := range raw.Children(b) {
		others = append(others, child)
	}
	for _, child := range raw.Children(a) {
		if !isClose(child, others[0]) {
			return false
		}
		others = others[1:]
	}
	return true
}
