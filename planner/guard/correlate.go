package guard

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// maxKeyParts bounds the depth of the expressions that correlate builds.
const maxKeyParts = 10

// canCorrelate reports whether correlate can express a $lookup's two paths.
// An expression has no array positions.
func canCorrelate(lookup spec) bool {
	for _, option := range []string{"localField", "foreignField"} {
		parts := strings.Split(lookup.text(option), ".")
		isNumber := func(part string) bool { return strings.Trim(part, "0123456789") == "" }
		if len(parts) > maxKeyParts || slices.ContainsFunc(parts[1:], isNumber) {
			return false
		}
	}
	return true
}

// correlate turns a $lookup's localField and foreignField into a variable and a
// $match before the given stages, so that other stages can precede the join.
//
// It keeps the server's rules. The local keys are the values along the path,
// with arrays opened, or null if there are none. A foreign document joins if its
// value, or an element of it, equals a key. What equals null is left to the
// server's own matcher.
func correlate(lookup spec, stages []bson.Raw) (spec, []bson.Raw) {
	// A stage cannot hold its own hash, so the name shadows none that it uses.
	hash := sha256.Sum256(lookup.stage("$lookup"))
	name := "keys" + hex.EncodeToString(hash[:8])
	keys, null := "$$"+name, bson.A{nil}
	foreignField := lookup.text("foreignField")

	local := raw.D("$let", raw.D(
		"vars", raw.D("found", valuesAlong(lookup.text("localField"), false)),
		"in", raw.D("$cond", bson.A{raw.D("$size", "$$found"), "$$found", null}),
	))
	shared := raw.D("$setIntersection", bson.A{raw.D("$setDifference", bson.A{keys, null}), valuesAlong(foreignField, true)})
	match := raw.Doc("$match", raw.D("$or", bson.A{
		raw.D("$expr", raw.D("$gt", bson.A{raw.D("$size", shared), 0})),
		raw.D("$and", bson.A{raw.D("$expr", raw.D("$in", bson.A{nil, keys})), raw.D(foreignField, nil)}),
	}))

	variables := parseSpec(lookup.get("let")).with(name, local)
	return lookup.without("localField", "foreignField").with("let", variables.document()), slices.Concat([]bson.Raw{match}, stages)
}

// valuesAlong returns an expression for the array of values at a path. Each
// array on the way is opened one level; withArrays also keeps the last one whole.
func valuesAlong(path string, withArrays bool) bson.D {
	parts := strings.Split(path, ".")
	values := opened("$$ROOT."+parts[0], withArrays && len(parts) == 1)
	for i, part := range parts[1:] {
		next := opened("$$this."+part, withArrays && i == len(parts)-2)
		values = raw.D("$reduce", raw.D(
			"input", values,
			"initialValue", bson.A{},
			"in", raw.D("$concatArrays", bson.A{"$$value", raw.D("$cond", bson.A{hasType("$$this", "object"), next, bson.A{}})}),
		))
	}
	return values
}

// opened gives an array's elements, nothing for a missing value, and any other value alone.
func opened(reference string, withArray bool) bson.D {
	elements := bson.A{reference}
	if withArray {
		elements = append(elements, bson.A{reference})
	}
	return raw.D("$cond", bson.A{
		hasType(reference, "array"),
		raw.D("$concatArrays", elements),
		raw.D("$cond", bson.A{hasType(reference, "missing"), bson.A{}, bson.A{reference}}),
	})
}

func hasType(reference, name string) bson.D {
	return raw.D("$eq", bson.A{raw.D("$type", reference), name})
}
