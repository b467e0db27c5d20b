package fields

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// A reader adds what expressions and filters read to the need of the document
// that they run on, and to the needs of the variables in scope.
type reader struct {
	*analysis
	doc  *need
	vars *variable
}

// A variable is a link in the chain of bindings, innermost first.
type variable struct {
	needs map[string]*need
	outer *variable
}

// bind returns a reader with more variables in scope.
func (r reader) bind(needs map[string]*need) reader {
	if current := needs["CURRENT"]; current != nil {
		current.whole = true // every "$field" now reads it
	}
	r.vars = &variable{needs: needs, outer: r.vars}
	return r
}

// let runs body with the variables of a document in scope, and then reads what
// it needed of them.
func (r reader) let(definitions bson.RawValue, body func(reader)) {
	needs := map[string]*need{}
	for name := range raw.Children(definitions) {
		needs[name] = &need{}
	}
	body(r.bind(needs))
	for name, v := range raw.Children(definitions) {
		r.expression(v, needs[name])
	}
}

// value reads for an expression whose whole result is needed.
func (r reader) value(e bson.RawValue) { r.expression(e, everything()) }

// expression reads for an expression of whose result only wanted is needed.
// Even when that is nothing, an operator reads what could make it fail.
func (r reader) expression(e bson.RawValue, wanted *need) {
	if text, ok := e.StringValueOK(); ok {
		r.reference(text, wanted)
		return
	}
	for name, v := range raw.Children(e) {
		switch {
		case e.Type == bson.TypeArray:
			r.expression(v, wanted)
		case strings.HasPrefix(name, "$"):
			r.operator(name, v, orOutline(wanted))
		default:
			r.expression(v, wanted.of(name))
		}
	}
}

// reference reads for "$path" and "$$variable.path". Any other string is a constant.
func (r reader) reference(text string, wanted *need) {
	path, isReference := strings.CutPrefix(text, "$")
	if !isReference || wanted == nil {
		return
	}
	target := r.doc
	if rest, isVariable := strings.CutPrefix(path, "$"); isVariable {
		var name string
		name, path, _ = strings.Cut(rest, ".")
		if target = r.variable(name); target == nil {
			return
		}
	}
	if path != "" {
		target = target.at(path)
	}
	r.merge(target, wanted)
}

// variable returns nil for a variable that holds nothing of a document, such as NOW.
func (r reader) variable(name string) *need {
	if name == "ROOT" || name == "CURRENT" {
		return r.doc
	}
	for v := r.vars; v != nil; v = v.outer {
		if needed := v.needs[name]; needed != nil {
			return needed
		}
	}
	return nil
}

// operator follows the operators that hand a value on, and reads the arguments
// of all others whole.
func (r reader) operator(name string, arg bson.RawValue, wanted *need) {
	switch name {
	case "$literal", "$const":
	case "$size", "$isArray", "$type":
		r.expression(arg, &need{})
	case "$first", "$last", "$ifNull", "$mergeObjects", "$concatArrays", "$reverseArray":
		r.expression(arg, wanted)
	case "$arrayElemAt", "$slice":
		r.handOn(arg, wanted, "0")
	case "$cond":
		r.handOn(arg, wanted, "1", "2", "then", "else")
	case "$let":
		r.let(option(arg, "vars"), func(inner reader) { inner.expression(option(arg, "in"), wanted) })
	case "$map", "$filter", "$reduce":
		r.iterate(name, arg, wanted)
	case "$sortArray":
		r.sortArray(arg, wanted)
	case "$getField":
		r.getField(arg, wanted)
	case "$meta":
		// Scores and distances come from stages that declare their own reads.
		kind, _ := arg.StringValueOK()
		r.doc.whole = r.doc.whole || kind != "textScore" && !strings.HasPrefix(kind, "geoNear")
	default:
		r.value(arg)
	}
}

// handOn reads for an operator whose result is made of the named arguments.
func (r reader) handOn(args bson.RawValue, wanted *need, results ...string) {
	for name, v := range raw.Children(args) {
		if slices.Contains(results, name) {
			r.expression(v, wanted)
		} else {
			r.value(v)
		}
	}
}

// iterate reads for an operator that binds a variable to each element of its input.
func (r reader) iterate(operator string, args bson.RawValue, wanted *need) {
	element := &need{}
	name, ok := option(args, "as").StringValueOK()
	if !ok {
		name = "this"
	}
	inner := r.bind(map[string]*need{name: element})
	for key, v := range raw.Children(args) {
		switch {
		case key == "input":
		case key == "in" && operator == "$map":
			inner.expression(v, wanted)
		case key == "in", key == "cond":
			inner.value(v)
		default:
			r.value(v)
		}
	}
	if operator == "$filter" {
		r.merge(element, wanted)
	}
	r.expression(option(args, "input"), element)
}

func (r reader) sortArray(arg bson.RawValue, wanted *need) {
	by := option(arg, "sortBy")
	element := &need{whole: by.Type != bson.TypeEmbeddedDocument}
	for path := range raw.Children(by) {
		element.read(path)
	}
	r.merge(element, wanted)
	r.expression(option(arg, "input"), element)
}

func (r reader) getField(arg bson.RawValue, wanted *need) {
	field, input := option(arg, "field"), option(arg, "input")
	if field.IsZero() {
		field = arg
	}
	holder := &need{}
	if name, ok := field.StringValueOK(); ok && !strings.HasPrefix(name, "$") {
		r.merge(holder.field(name), wanted)
	} else {
		holder.whole = true
		r.value(field)
	}
	if input.IsZero() {
		r.merge(r.doc, holder)
	} else {
		r.expression(input, holder)
	}
}
