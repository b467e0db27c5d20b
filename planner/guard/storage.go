package guard

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
)

// A storage document has a string _id that holds storageSeparator. Its
// bookkeeping fields are hidden from pipelines; on any other document, fields of
// those names are ordinary data.
const storageSeparator = "\x1f"

var bookkeeping = []string{"_seq", "_tomb"}

// notDeleted is the condition that leaves out storage documents with _tomb: true.
var notDeleted = bson.E{Key: "$nor", Value: raw.Value(bson.A{raw.D(
	"_tomb", raw.D("$eq", true, "$not", isArray),
	"_id", raw.D("$regex", `\x1f`),
)})}

// isDeleted is the opposite, as an expression over a variable's document.
func isDeleted(document string) bson.D {
	return raw.D("$and", bson.A{raw.D("$eq", bson.A{document + "._tomb", true}), isStorageID(document + "._id")})
}

func seesBookkeeping(read fields.Set) bool { return slices.ContainsFunc(bookkeeping, read.Touches) }

// bookkeepingExcept leaves out the fields that a stage has just written itself.
func bookkeepingExcept(writtenPaths ...string) []string {
	return slices.DeleteFunc(slices.Clone(bookkeeping), func(name string) bool {
		return slices.ContainsFunc(writtenPaths, func(path string) bool { return topField(path) == name })
	})
}

// hideBookkeeping inserts a stage that removes the named fields from storage
// documents. It goes after the leading stages that an index can serve, and
// after the first stage in any case, which holds the scope.
func hideBookkeeping(stages []bson.Raw, names []string) []bson.Raw {
	if len(names) == 0 {
		return stages
	}
	position := 1
	for position < len(stages) && selectsBlindly(stages[position]) {
		position++
	}
	var removals bson.D
	for _, name := range names {
		// $$ROOT, unlike the implicit $$CURRENT, cannot be rebound by a "let".
		value := raw.D("$cond", bson.A{isStorageID("$$ROOT._id"), "$$REMOVE", "$$ROOT." + name})
		removals = append(removals, bson.E{Key: name, Value: value})
	}
	return slices.Insert(stages, position, raw.Doc("$set", removals))
}

var countStage = raw.Doc("$count", "n")

// selectsBlindly reports whether a stage only picks or orders documents, and
// does so without their bookkeeping.
func selectsBlindly(stage bson.Raw) bool {
	switch name, _ := raw.First(stage); name {
	case "$limit", "$skip":
		return true
	case "$match", "$sort":
		return !seesBookkeeping(fields.Read("", []bson.Raw{stage, countStage})[""])
	default:
		return false
	}
}

// hideBookkeepingIn returns a stage that does the same for the documents of an array.
func hideBookkeepingIn(path string, names []string) bson.Raw {
	stripped := raw.Value("$$this")
	for _, name := range names {
		stripped = raw.Value(raw.D("$unsetField", raw.D("field", name, "input", stripped)))
	}
	return raw.Doc("$set", raw.D(path, raw.D("$map", raw.D(
		"input", "$$ROOT."+path,
		"in", raw.D("$cond", bson.A{isStorageID("$$this._id"), stripped, "$$this"}),
	))))
}

func isStorageID(reference string) bson.D {
	return raw.D("$gte", bson.A{raw.D("$indexOfBytes", bson.A{textOf(reference), storageSeparator}), 0})
}

// textOf is an expression for a string, or for "" in place of any other value.
func textOf(reference string) bson.D {
	return raw.D("$cond", bson.A{hasType(reference, "string"), reference, ""})
}
