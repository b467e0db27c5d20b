package guard

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

var isArray = raw.Doc("$type", "array")

// filter selects the visible documents of a collection. It is a plain query with
// no expression in it: indexes serve it, and no variable can change its meaning.
func (s Scope) filter(collection string) bson.Raw {
	var filter bson.D
	if s.isPartitioned(collection) {
		condition := raw.D("$eq", s.Partition.Value(), "$not", isArray)
		if pattern, needed := s.pattern(); needed {
			condition = append(condition, bson.E{Key: "$regex", Value: pattern})
		}
		filter = append(filter, bson.E{Key: s.PartitionField, Value: condition})
	}
	if generations, isTarget := s.generations(collection); isTarget {
		filter = append(filter, bson.E{Key: view.GenerationField, Value: raw.D("$in", generations)})
	}
	return raw.Encode(append(filter, notDeleted))
}

// visible is filter as an expression over a variable's document. It cannot fail.
func (s Scope) visible(collection, document string) bson.D {
	conditions := bson.A{raw.D("$not", bson.A{isDeleted(document)})}
	if s.isPartitioned(collection) {
		field := document + "." + s.PartitionField
		conditions = append(conditions, raw.D("$eq", bson.A{field, raw.Literal(s.Partition.Value())}))
		if pattern, needed := s.pattern(); needed {
			conditions = append(conditions, raw.D("$regexMatch", raw.D("input", textOf(field), "regex", pattern)))
		}
	}
	if generations, isTarget := s.generations(collection); isTarget {
		conditions = append(conditions, raw.D("$in", bson.A{raw.D("$ifNull", bson.A{document + "." + view.GenerationField, nil}), generations}))
	}
	return raw.D("$and", conditions)
}

// restrict adds the scope to the query in one of a stage's options.
func (s Scope) restrict(collection string, stage spec, option string) spec {
	if stage.has(option) {
		stage = stage.with(option, onlyWhen(s.visible(collection, "$$ROOT"), stage.get(option)))
	}
	return stage.restricted(option, s.filter(collection))
}

func (s Scope) isPartitioned(collection string) bool {
	return !s.Partition.IsNone() && !slices.Contains(s.Shared, collection)
}

// generations never returns nil, which would be encoded as null.
func (s Scope) generations(collection string) (admitted bson.A, isTarget bool) {
	listed, isTarget := s.Generations[collection]
	if admitted = (bson.A{}); s.PlainToo {
		admitted = append(admitted, nil)
	}
	for _, generation := range listed {
		admitted = append(admitted, generation)
	}
	return admitted, isTarget
}

// pattern returns a regular expression that matches only the partition, when
// equality would not: patterns ignore collation.
func (s Scope) pattern() (pattern string, needed bool) {
	text, isString := s.Partition.Value().StringValueOK()
	if !isString || !s.Collated {
		return "", false
	}
	var escaped strings.Builder
	for _, b := range []byte(text) {
		if b < utf8.RuneSelf {
			fmt.Fprintf(&escaped, `\x%02x`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return `\A` + escaped.String() + `\z`, true
}
