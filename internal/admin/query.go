package admin

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// OnStoredRows rewrites a filter or a sort over a view's results for its stored
// rows, in which the result's _id is at _id.id.
func OnStoredRows(query bson.Raw) (stored bson.D) {
	for name, v := range raw.Fields(query) {
		field := bson.E{Key: storedPath(name, ""), Value: v}
		if clauses, ok := raw.Documents(v); ok && (name == "$and" || name == "$or" || name == "$nor") {
			rewritten := bson.A{}
			for _, clause := range clauses {
				rewritten = append(rewritten, raw.Encode(OnStoredRows(clause)))
			}
			field.Value = rewritten
		} else if name == "$expr" {
			field.Value = storedExpression(v)
		}
		stored = append(stored, field)
	}
	return stored
}

func storedPath(path, prefix string) string {
	if rest, ok := strings.CutPrefix(path, prefix+"_id"); ok && (rest == "" || rest[0] == '.') {
		return prefix + "_id.id" + rest
	}
	return path
}

func storedExpression(e bson.RawValue) bson.RawValue {
	if path, ok := e.StringValueOK(); ok {
		return raw.Value(storedPath(path, "$"))
	} else if e.Type != bson.TypeEmbeddedDocument && e.Type != bson.TypeArray {
		return e
	}
	var children bson.D
	for name, child := range raw.Children(e) {
		if name != "$literal" {
			child = storedExpression(child)
		}
		children = append(children, bson.E{Key: name, Value: child})
	}
	return bson.RawValue{Type: e.Type, Value: raw.Encode(children)}
}
