package fields

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// copyBudget bounds the work of one analysis. Each stage can double the paths
// needed; past the budget, values are needed whole instead.
const copyBudget = 100_000

// Read returns what a pipeline on a collection reads of each collection, at any
// depth, when its whole output is kept. The collection may be "" for stages that
// follow $documents. A stage that it cannot follow reads its input whole.
func Read(collection string, pipeline []bson.Raw) map[string]Set {
	a := analysis{collections: map[string]*need{}, budget: copyBudget}
	a.record(collection, a.pipeline(pipeline, everything(), nil))

	sets := make(map[string]Set, len(a.collections))
	for name, needed := range a.collections {
		paths := map[string]bool{}
		needed.collect("", paths)
		sets[name] = newSet(needed.whole, paths)
	}
	return sets
}

// An analysis walks a pipeline backwards, turning what is needed of each stage's
// output into what is needed of its input.
type analysis struct {
	collections map[string]*need
	budget      int
}

func (a *analysis) record(collection string, needed *need) {
	if a.collections[collection] == nil {
		a.collections[collection] = needed
		return
	}
	a.merge(a.collections[collection], needed)
}

// merge adds a copy of src to dst.
func (a *analysis) merge(dst, src *need) {
	if src == nil {
		return
	}
	dst.whole = dst.whole || src.whole
	dst.ordered = dst.ordered || src.ordered
	for name, child := range src.fields {
		if a.budget--; a.budget < 0 {
			dst.whole = true
			return
		}
		a.merge(dst.field(name), child)
	}
}

// pipeline returns what the stages need of their input, given what is wanted of
// their output.
func (a *analysis) pipeline(stages []bson.Raw, wanted *need, vars *variable) *need {
	needed := &need{}
	a.merge(needed, wanted)
	for i := len(stages) - 1; i >= 0; i-- {
		needed = a.stage(stages[i], needed, vars)
	}
	return needed
}

// stage takes ownership of out, the need of the stage's output.
func (a *analysis) stage(stage bson.Raw, out *need, vars *variable) *need {
	name, spec := raw.First(stage)
	// A stage either passes its documents on or makes new ones.
	passed := reader{analysis: a, doc: out, vars: vars}
	made := reader{analysis: a, doc: &need{}, vars: vars}

	switch name {
	case "$limit", "$skip", "$sample":
	case "$match":
		passed.filter(spec)
	case "$sort":
		passed.keys(spec)
	case "$set", "$addFields":
		passed.assign(flatten("", spec))
	case "$unset":
		for _, path := range texts(spec) {
			out.overwrite(path)
		}
	case "$project":
		entries := flatten("", spec)
		if isInclusion(entries) {
			made.include(entries, out)
			return made.doc
		}
		passed.exclude(entries)
	case "$unwind":
		passed.unwind(spec)
	case "$redact":
		passed.value(spec)
		out.whole = true // the expression runs again on every nested document
	case "$lookup":
		passed.lookup(spec)
	case "$graphLookup":
		passed.graphLookup(spec)
	case "$unionWith":
		passed.unionWith(spec)
	case "$geoNear":
		passed.geoNear(spec)
	case "$setWindowFields", "$fill", "$densify":
		passed.window(name, spec)
	case "$count":
		return made.doc
	case "$replaceRoot":
		made.expression(option(spec, "newRoot"), out)
		return made.doc
	case "$replaceWith", "$documents":
		made.expression(spec, out)
		return made.doc
	case "$sortByCount":
		made.value(spec)
		return made.doc
	case "$group":
		made.group(spec, out)
		return made.doc
	case "$bucket", "$bucketAuto":
		made.value(option(spec, "groupBy"))
		made.group(option(spec, "output"), out)
		return made.doc
	case "$facet":
		for field, branch := range raw.Children(spec) {
			stages, _ := raw.Documents(branch)
			a.merge(made.doc, a.pipeline(stages, out.of(field), vars))
		}
		return made.doc
	default:
		out.whole = true
	}
	return out
}

// option returns a field of a specification, or the zero value.
func option(spec bson.RawValue, name string) bson.RawValue {
	for key, v := range raw.Children(spec) {
		if key == name {
			return v
		}
	}
	return bson.RawValue{}
}

// texts returns a string, or the strings of an array.
func texts(v bson.RawValue) []string {
	if text, ok := v.StringValueOK(); ok {
		return []string{text}
	}
	var all []string
	for _, elem := range raw.Children(v) {
		if text, ok := elem.StringValueOK(); ok {
			all = append(all, text)
		}
	}
	return all
}
