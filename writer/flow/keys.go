package flow

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// keySet holds join keys. It need not follow the server's matching exactly,
// only never miss: the server evaluates the join for whatever it selects.
type keySet struct {
	values map[string]bson.RawValue
	// null stands for null, undefined, a missing field and an empty array.
	null bool
}

func (k *keySet) isEmpty() bool { return !k.null && len(k.values) == 0 }

func isNullish(v bson.RawValue) bool {
	return v.IsZero() || v.Type == bson.TypeNull || v.Type == bson.TypeUndefined
}

// add takes in every value by which doc could join at path.
func (k *keySet) add(doc bson.Raw, path string) {
	eachKey(raw.Embed(doc), path, k.addValue)
}

func (k *keySet) addValue(v bson.RawValue) {
	if isNullish(v) {
		k.null = true
		return
	}
	if k.values == nil {
		k.values = map[string]bson.RawValue{}
	}
	k.values[value.Key(v)] = bson.RawValue{Type: v.Type, Value: slices.Clone(v.Value)}
}

// meets reports whether doc could join one of the keys at path.
func (k *keySet) meets(doc bson.Raw, path string) (met bool) {
	eachKey(raw.Embed(doc), path, func(v bson.RawValue) {
		_, has := k.values[value.Key(v)]
		met = met || has || k.null && isNullish(v)
	})
	return met
}

// eachKey visits the values at a path, through arrays at any depth: each array
// whole, and each of its elements.
func eachKey(v bson.RawValue, path string, visit func(bson.RawValue)) {
	if path == "" {
		visit(v)
	}
	if v.Type == bson.TypeArray {
		empty := true
		for _, element := range raw.Children(v) {
			// An expression skips an array in an array, which can leave it with an empty one.
			empty = empty && path != "" && element.Type == bson.TypeArray
			eachKey(element, path, visit)
		}
		if empty {
			visit(raw.Null)
		}
		return
	}
	if path != "" {
		name, rest, _ := strings.Cut(path, ".")
		doc, _ := v.DocumentOK()
		eachKey(doc.Lookup(name), rest, visit)
	}
}

// match is the stage that selects stored documents with one of the keys at path.
func (k *keySet) match(path string) bson.Raw {
	plain, clauses := bson.A{}, bson.A{}
	for _, v := range k.values {
		if v.Type == bson.TypeRegex { // In $in it would be a pattern.
			clauses = append(clauses, raw.D(path, raw.D("$eq", v)))
		} else {
			plain = append(plain, v)
		}
	}
	if k.null {
		plain = append(plain, nil, bson.A{})
		clauses = append(clauses, raw.D(path, raw.D("$type", "undefined")))
		// Versions differ in whether null matches a path through an array that lacks it.
		for i, r := range path {
			if r == '.' {
				clauses = append(clauses, raw.D(path[:i], raw.D("$type", "array")))
			}
		}
	}
	return raw.Doc("$match", raw.D("$or", append(clauses, raw.D(path, raw.D("$in", plain)))))
}
