package planner

import (
	"iter"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func topField(path string) string {
	top, _, _ := strings.Cut(path, ".")
	return top
}

// below returns what follows parent in path, with its dot, if path is at or below parent.
func below(path, parent string) (string, bool) {
	rest, ok := strings.CutPrefix(path, parent)
	return rest, ok && (rest == "" || rest[0] == '.')
}

func overlaps(a, b string) bool {
	_, aBelow := below(a, b)
	_, bBelow := below(b, a)
	return aBelow || bBelow
}

// isPlainPath reports whether queries, sorts and expressions agree on what the
// path means. They do not where a part could be an array position.
func isPlainPath(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "."), func(part string) bool {
		return strings.Trim(part, "0123456789") == "" || part[0] == '$'
	})
}

func isVariable(expression string) bool { return strings.HasPrefix(expression, "$$") }

// fieldPath returns "a.b" for the expression "$a.b".
func fieldPath(expression bson.RawValue) (string, bool) {
	text, _ := expression.StringValueOK()
	path, ok := strings.CutPrefix(text, "$")
	return path, ok && isPlainPath(path)
}

// text returns a string field of a stage's specification, or "".
func text(spec bson.RawValue, name string) string {
	s, _ := field(spec, name).StringValueOK()
	return s
}

// field returns a field of a stage's specification, or the zero value.
func field(spec bson.RawValue, name string) bson.RawValue {
	if doc, ok := spec.DocumentOK(); ok {
		return doc.Lookup(name)
	}
	return bson.RawValue{}
}

// withField returns the specification with one field set.
func withField(spec bson.RawValue, name string, v any) bson.D {
	var doc bson.D
	for key, old := range raw.Children(spec) {
		if key != name {
			doc = append(doc, bson.E{Key: key, Value: old})
		}
	}
	return append(doc, bson.E{Key: name, Value: v})
}

// operator returns the name and argument of an expression such as {$first: "$a"}.
func operator(expression bson.RawValue) (string, bson.RawValue) {
	if doc, ok := expression.DocumentOK(); ok {
		if name, argument := raw.First(doc); strings.HasPrefix(name, "$") {
			return name, argument
		}
	}
	return "", bson.RawValue{}
}

func elements(array bson.RawValue) []bson.RawValue {
	var all []bson.RawValue
	if array.Type == bson.TypeArray {
		for _, v := range raw.Children(array) {
			all = append(all, v)
		}
	}
	return all
}

// assignments yields the dotted paths that a $project, $set or $unset names,
// each with its expression or flag. Those of an $unset have the flag false.
func assignments(name string, spec bson.RawValue) iter.Seq2[string, bson.RawValue] {
	var walk func(prefix string, v bson.RawValue, yield func(string, bson.RawValue) bool) bool
	walk = func(prefix string, v bson.RawValue, yield func(string, bson.RawValue) bool) bool {
		for key, child := range raw.Children(v) {
			op, _ := operator(child)
			if isNested := child.Type == bson.TypeEmbeddedDocument && op == "" && len(child.Value) > 5; isNested {
				if !walk(prefix+key+".", child, yield) {
					return false
				}
			} else if !yield(prefix+key, child) {
				return false
			}
		}
		return true
	}
	return func(yield func(string, bson.RawValue) bool) {
		if name != "$unset" {
			walk("", spec, yield)
			return
		}
		for _, v := range append(elements(spec), spec) {
			if path, ok := v.StringValueOK(); ok && !yield(path, raw.Value(false)) {
				return
			}
		}
	}
}

// flag tells whether an assignment only keeps or drops its path, and which.
func flag(stage string, v bson.RawValue) (keeps, isFlag bool) {
	if stage != "$project" && stage != "$unset" {
		return false, false
	}
	if b, ok := v.BooleanOK(); ok {
		return b, true
	}
	if d, ok := v.Decimal128OK(); ok {
		digits, _, err := d.BigInt()
		return err != nil || digits.Sign() != 0, true
	}
	n, ok := v.AsFloat64OK()
	return n != 0, ok
}

// unwound returns the path of an $unwind.
func unwound(spec bson.RawValue) string {
	path, ok := spec.StringValueOK()
	if !ok {
		path = text(spec, "path")
	}
	return strings.TrimPrefix(path, "$")
}

// newRoot returns the expression of a $replaceRoot or $replaceWith.
func newRoot(name string, spec bson.RawValue) bson.RawValue {
	if name == "$replaceRoot" {
		return field(spec, "newRoot")
	}
	return spec
}

// count returns a whole number that is not negative.
func count(v bson.RawValue) (int, bool) {
	n, ok := v.AsFloat64OK()
	return int(n), ok && n >= 0 && n <= 1<<31 && n == float64(int(n))
}

// holdsNUL reports whether a string in v has a NUL. Plans turn strings into field names.
func holdsNUL(v bson.RawValue) bool {
	for _, child := range raw.Children(v) {
		if holdsNUL(child) {
			return true
		}
	}
	text, _ := v.StringValueOK()
	return strings.ContainsRune(text, 0)
}
