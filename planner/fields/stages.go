package fields

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// keys reads the paths that are the keys of a document, such as a sort order.
func (r reader) keys(spec bson.RawValue) {
	for path := range raw.Children(spec) {
		r.doc.read(path)
	}
}

// paths reads the paths that a string or an array of strings names.
func (r reader) paths(v bson.RawValue) {
	for _, path := range texts(v) {
		r.doc.read(path)
	}
}

func (r reader) unwind(spec bson.RawValue) {
	if spec.Type == bson.TypeEmbeddedDocument {
		spec = option(spec, "path")
	}
	for _, path := range texts(spec) {
		r.doc.at(strings.TrimPrefix(path, "$"))
	}
}

func (r reader) geoNear(spec bson.RawValue) {
	r.value(option(spec, "near"))
	r.value(option(spec, "minDistance"))
	r.value(option(spec, "maxDistance"))
	r.filter(option(spec, "query"))
	if key, ok := option(spec, "key").StringValueOK(); ok {
		r.doc.read(key)
	} else {
		r.doc.whole = true // only the index knows the field
	}
}

// window reads for $setWindowFields, $fill and $densify, which share their options.
func (r reader) window(stage string, spec bson.RawValue) {
	r.value(option(spec, "partitionBy"))
	r.paths(option(spec, "partitionByFields"))
	r.paths(option(spec, "field"))
	r.keys(option(spec, "sortBy"))
	output := option(spec, "output")
	if stage == "$fill" {
		r.keys(output)
	}
	for _, operators := range raw.Children(output) {
		r.accumulator(operators, everything())
	}
}

func (r reader) group(spec bson.RawValue, out *need) {
	for name, v := range raw.Children(spec) {
		if name == "_id" {
			r.value(v)
		} else {
			r.accumulator(v, out.of(name))
		}
	}
}

func (r reader) accumulator(operators bson.RawValue, wanted *need) {
	for name, arg := range raw.Children(operators) {
		switch name {
		case "$first", "$last", "$push":
			r.expression(arg, wanted)
		case "$top", "$topN", "$bottom", "$bottomN":
			r.keys(option(arg, "sortBy"))
			r.value(option(arg, "n"))
			r.expression(option(arg, "output"), wanted)
		default:
			r.value(arg)
		}
	}
}

// joined takes the field that a join writes out of the need, and returns what
// is wanted of the joined documents.
func (r reader) joined(spec bson.RawValue) *need {
	as, ok := option(spec, "as").StringValueOK()
	if !ok {
		return everything()
	}
	return r.doc.overwrite(as)
}

func (r reader) lookup(spec bson.RawValue) {
	wanted := r.joined(spec)
	stages, _ := raw.Documents(option(spec, "pipeline"))
	r.let(option(spec, "let"), func(inner reader) {
		inner.doc = r.pipeline(stages, wanted, inner.vars)
		inner.paths(option(spec, "foreignField"))
		inner.recordAs(option(spec, "from"))
	})
	r.paths(option(spec, "localField"))
}

func (r reader) graphLookup(spec bson.RawValue) {
	foreign := r
	foreign.doc = &need{}
	r.merge(foreign.doc, r.joined(spec))
	foreign.paths(option(spec, "connectFromField"))
	foreign.paths(option(spec, "connectToField"))
	foreign.filter(option(spec, "restrictSearchWithMatch"))
	foreign.recordAs(option(spec, "from"))
	r.value(option(spec, "startWith"))
}

func (r reader) unionWith(spec bson.RawValue) {
	stages, _ := raw.Documents(option(spec, "pipeline"))
	if spec.Type == bson.TypeEmbeddedDocument {
		spec = option(spec, "coll")
	}
	r.doc = r.pipeline(stages, r.doc, r.vars)
	r.recordAs(spec)
}

// recordAs notes the need against a collection, if one is named.
func (r reader) recordAs(collection bson.RawValue) {
	if name, ok := collection.StringValueOK(); ok {
		r.record(name, r.doc)
	}
}
