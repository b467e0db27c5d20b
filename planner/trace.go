package planner

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// trace follows a path back through stages, to a stored field that holds every
// value, other than null, that the path can have after them. It also returns
// the positions of the $unwind stages that open a stored array on the way.
func trace(path string, stages []bson.Raw) (origin Origin, unwinds []int) {
	t := tracer{path: path}
	for i, stage := range slices.Backward(stages) {
		name, spec := raw.First(stage)
		if isJoin(stage) && overlaps(t.path, text(spec, "as")) {
			return t.intoJoin(spec, stages[:i])
		}
		if isJoin(stage) {
			t.writeBeside(text(spec, "as"))
		} else if !t.through(i, name, spec) {
			return Origin{}, nil
		}
	}
	if t.needsJoin {
		return Origin{}, nil
	}
	return Origin{Path: t.path, Join: FromInput, Indirect: t.indirect}, t.unwinds
}

type tracer struct {
	path     string
	indirect bool
	// needsJoin is set after an element was picked from an array. Only that of a
	// join is known to hold no arrays.
	needsJoin bool
	unwinds   []int
	// opened are the paths of those unwinds.
	opened []string
}

// writeBeside notes a write to another path. Writing "a.b" also turns an "a" that is no document into one.
func (t *tracer) writeBeside(path string) {
	t.indirect = t.indirect || topField(path) == topField(t.path)
}

// through moves the path to before one stage, and reports whether it could.
func (t *tracer) through(position int, name string, spec bson.RawValue) bool {
	switch name {
	case "$match", "$sort", "$limit", "$skip":
		return true
	case "$unwind":
		array := unwound(spec)
		index := text(spec, "includeArrayIndex")
		if t.writeBeside(index); index != "" && overlaps(t.path, index) {
			return false
		}
		if _, inside := below(t.path, array); !inside || slices.Contains(t.opened, array) {
			return !overlaps(t.path, array)
		}
		t.indirect, t.unwinds, t.opened = true, append(t.unwinds, position), append(t.opened, array)
		return true
	case "$replaceRoot", "$replaceWith":
		root, ok := fieldPath(newRoot(name, spec))
		t.path, t.indirect = root+"."+t.path, true
		return ok
	case "$project", "$set", "$addFields", "$unset":
		return t.throughAssignments(name, spec)
	}
	return false
}

func (t *tracer) throughAssignments(name string, spec bson.RawValue) bool {
	t.indirect = t.indirect || name == "$project" || name == "$unset"
	for assigned, v := range assignments(name, spec) {
		rest, inside := below(t.path, assigned)
		if _, isFlag := flag(name, v); inside && isFlag {
			return true
		}
		if !overlaps(t.path, assigned) {
			t.writeBeside(assigned)
			continue
		}
		if array, ok := pickedFrom(v); ok {
			v, t.needsJoin = array, true
		}
		// A dotted source can nest arrays that a query on the joined path would not enter.
		source, isCopy := fieldPath(v)
		isFlat := !strings.Contains(source, ".") || rest == "" && len(t.unwinds) == 0
		t.path, t.indirect = source+rest, true
		return inside && isCopy && isFlat && !strings.Contains(assigned, ".")
	}
	return true
}

// pickedFrom returns the array of an expression that takes one of its elements.
func pickedFrom(expression bson.RawValue) (bson.RawValue, bool) {
	switch op, argument := operator(expression); op {
	case "$first", "$last":
		return argument, true
	case "$arrayElemAt":
		if both := elements(argument); len(both) == 2 {
			return both[0], true
		}
	}
	return bson.RawValue{}, false
}

// intoJoin ends the trace in the documents of the join that follows before.
func (t *tracer) intoJoin(spec bson.RawValue, before []bson.Raw) (Origin, []int) {
	as := text(spec, "as")
	rest, inside := below(t.path, as)
	if !inside || rest == "" || text(spec, "from") == "" || !field(spec, "depthField").IsZero() {
		return Origin{}, nil
	}
	pipeline, _ := raw.Documents(field(spec, "pipeline"))
	inner, innerUnwinds := trace(rest[1:], pipeline)
	if inner.Path == "" || inner.Join != FromInput || len(innerUnwinds) > 0 || t.needsJoin && len(t.unwinds) > 0 {
		return Origin{}, nil
	}
	origin := Origin{Path: inner.Path, Indirect: true}
	for _, stage := range before {
		if isJoin(stage) {
			origin.Join++
		}
	}
	var unwinds []int
	for i, position := range t.unwinds {
		if t.opened[i] != as {
			unwinds = append(unwinds, position)
		}
	}
	return origin, unwinds
}
