package raw

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// WithoutPath returns a document less the field at a dotted path. The path does not cross arrays.
func WithoutPath(doc bson.Raw, path string) bson.Raw {
	first, rest, nested := strings.Cut(path, ".")
	if !nested {
		return Without(doc, first)
	}
	var kept bson.D
	for name, v := range Fields(doc) {
		if inner, ok := v.DocumentOK(); ok && name == first {
			v = Embed(WithoutPath(inner, rest))
		}
		kept = append(kept, bson.E{Key: name, Value: v})
	}
	return Encode(kept)
}
