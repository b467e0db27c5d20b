package live

import (
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// term asks that a field of the result equal a value.
type term struct {
	field string
	value bson.RawValue
	// orElement also takes an array that holds the value.
	orElement bool
}

// isSelectable reports whether a value can be in a term. Null and missing select
// nothing, and the server would read a pattern or a $-document as an operator.
func isSelectable(v bson.RawValue) bool {
	doc, _ := v.DocumentOK()
	first, _ := raw.First(doc)
	return isSet(v) && v.Type != bson.TypeRegex && !strings.HasPrefix(first, "$")
}

// selection is the rows that fit all its terms, and its filter if it has one.
type selection struct {
	terms  []term
	filter bson.Raw
}

// shape is the same for selections that differ only in their values.
func (s selection) shape() string {
	var shape strings.Builder
	for _, t := range s.terms {
		shape.WriteString(t.field + "\x00" + strconv.FormatBool(t.orElement) + "\x00")
	}
	return shape.String() + "\x00" + string(s.filter)
}

// key tells a selection from the others of its shape.
func (s selection) key() string {
	var key []byte
	for _, t := range s.terms {
		key = value.AppendKey(key, t.value)
	}
	return string(key)
}

// topic is the rows of one selection, and the members that get them.
type topic struct {
	index   *index
	key     string
	terms   []term
	entries set[*entry]
	members set[*member]
	// fault is why it could not be loaded.
	fault error
}

// index finds, among the topics of one shape, those that a row is in.
type index struct {
	feed   *feed
	shape  string
	fields []indexedField
	filter bson.Raw
	topics map[string]*topic
}

type indexedField struct {
	path      []string
	orElement bool
}

func newIndex(f *feed, of selection) *index {
	ix := &index{feed: f, shape: of.shape(), filter: of.filter, topics: map[string]*topic{}}
	for _, t := range of.terms {
		ix.fields = append(ix.fields, indexedField{strings.Split(t.field, "."), t.orElement})
	}
	return ix
}

// find returns the topics whose terms a result fits, each once. The filter is the caller's to check.
func (ix *index) find(result bson.Raw) (found []*topic) {
	var descend func(key []byte, fields []indexedField)
	descend = func(key []byte, fields []indexedField) {
		if len(fields) == 0 {
			if t := ix.topics[string(key)]; t != nil && !slices.Contains(found, t) {
				found = append(found, t)
			}
			return
		}
		v := result.Lookup(fields[0].path...)
		if v.Type != bson.TypeArray || !fields[0].orElement {
			descend(value.AppendKey(key, v), fields[1:])
			return
		}
		for _, element := range raw.Children(v) {
			descend(value.AppendKey(key, element), fields[1:])
		}
	}
	descend(nil, ix.fields)
	return found
}
