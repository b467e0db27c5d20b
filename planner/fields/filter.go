package fields

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// filter reads for a query in the language of $match.
func (r reader) filter(query bson.RawValue) {
	for name, v := range raw.Children(query) {
		switch {
		case name == "$and", name == "$or", name == "$nor":
			for _, clause := range raw.Children(v) {
				r.filter(clause)
			}
		case name == "$expr":
			r.value(v)
		case name == "$comment", name == "$sampleRate", name == "$alwaysTrue", name == "$alwaysFalse":
		case strings.HasPrefix(name, "$"): // $text, $jsonSchema, $where
			r.doc.whole = true
		case testsOutline(v):
			r.doc.at(name)
		default:
			r.doc.read(name)
		}
	}
}

// testsOutline reports whether a condition looks at nothing inside the value.
// These are the usual ways to ask whether a join found anything.
func testsOutline(condition bson.RawValue) bool {
	if condition.Type != bson.TypeEmbeddedDocument {
		return isNullOrEmptyArray(condition)
	}
	outline := false
	for name, operand := range raw.Children(condition) {
		switch name {
		case "$exists", "$size", "$type":
		case "$eq", "$ne":
			if !isNullOrEmptyArray(operand) {
				return false
			}
		default:
			return false
		}
		outline = true
	}
	return outline
}

func isNullOrEmptyArray(v bson.RawValue) bool {
	const emptyLength = 5
	return v.Type == bson.TypeNull || v.Type == bson.TypeArray && len(v.Value) == emptyLength
}
