package planner

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// foreignKey is where a join's key is in the foreign documents: at path, after stages if it is computed.
type foreignKey struct {
	path   string
	stages []bson.Raw
}

// joinKey finds a value of the foreign documents and a local expression that
// must share a value for the two to join. The path is empty if there is none.
func joinKey(name string, spec bson.RawValue) (foreign foreignKey, local bson.RawValue) {
	if name != "$lookup" {
		return foreign, local
	}
	if path, own := text(spec, "foreignField"), text(spec, "localField"); isPlainPath(path) && isPlainPath(own) {
		return foreignKey{path: path}, raw.Value("$" + own)
	}
	pipeline, _ := raw.Documents(field(spec, "pipeline"))
	var assigned []bson.Raw
	for _, stage := range pipeline {
		name, query := raw.First(stage)
		if (name == "$set" || name == "$addFields") && !hasText(query, isVariable) {
			assigned = append(assigned, stage)
			continue
		} else if name != "$match" {
			break
		}
		for _, pair := range equalities(query) {
			for _, sides := range [][2]bson.RawValue{pair, {pair[1], pair[0]}} {
				key, outer := innerValue(sides[0], assigned), outerValue(sides[1], field(spec, "let"))
				// A stored key is better than a computed one, and the first of those than a later one.
				if key.path != "" && !outer.IsZero() && (foreign.path == "" || foreign.stages != nil && key.stages == nil) {
					foreign, local = key, outer
				}
			}
		}
	}
	return foreign, local
}

// equalities lists the operands of each $eq and $in expression that a query requires.
func equalities(condition bson.RawValue) (pairs [][2]bson.RawValue) {
	for name, v := range raw.Children(condition) {
		switch operands := elements(v); {
		case name == "$expr":
			pairs = append(pairs, equalities(v)...)
		case name == "$and":
			for _, operand := range operands {
				pairs = append(pairs, equalities(operand)...)
			}
		case (name == "$eq" || name == "$in") && len(operands) == 2:
			pairs = append(pairs, [2]bson.RawValue{operands[0], operands[1]})
		}
	}
	return pairs
}

// hasText reports whether an expression holds such a string outside of $literal.
func hasText(expression bson.RawValue, is func(string) bool) bool {
	if text, ok := expression.StringValueOK(); ok {
		return is(text)
	}
	for name, child := range raw.Children(expression) {
		if name != "$literal" && hasText(child, is) {
			return true
		}
	}
	return false
}

func isFieldReference(text string) bool { return strings.HasPrefix(text, "$") && !isVariable(text) }

// innerValue returns the key for an operand that reads nothing but the foreign
// document, as it is after some assignments.
func innerValue(operand bson.RawValue, assigned []bson.Raw) foreignKey {
	if path, isField := fieldPath(operand); isField && len(assigned) == 0 {
		return foreignKey{path: path}
	}
	if !hasText(operand, isFieldReference) || hasText(operand, isVariable) {
		return foreignKey{}
	}
	return foreignKey{TermKey, slices.Concat(assigned, []bson.Raw{raw.Doc("$replaceWith", raw.D(TermKey, operand))})}
}

// readsScope are the operators that bind variables, or read the document without a path.
var readsScope = []string{"$let", "$map", "$filter", "$reduce", "$getField"}

// outerValue returns the outer document's expression for an operand that reads
// nothing but variables of let, or the zero value.
func outerValue(operand, let bson.RawValue) bson.RawValue {
	// An array that defaults to [] matches no more than the array does.
	if op, arguments := operator(operand); op == "$ifNull" {
		if both := elements(arguments); len(both) == 2 && both[1].Type == bson.TypeArray && len(elements(both[1])) == 0 {
			operand = both[0]
		}
	}
	isForeign := func(text string) bool { return strings.HasPrefix(text, "$") && boundTo(text, let).IsZero() }
	if !hasText(operand, isVariable) || hasText(operand, isForeign) || mention(operand, readsScope) != "" {
		return bson.RawValue{}
	}
	var substitute func(string, bson.RawValue) bson.RawValue
	substitute = func(name string, v bson.RawValue) bson.RawValue {
		if text, _ := v.StringValueOK(); name == "$literal" {
			return v
		} else if isVariable(text) {
			return boundTo(text, let)
		}
		return mapChildren(v, substitute)
	}
	return substitute("", operand)
}

// boundTo returns the outer document's expression for a reference to a variable of let, or the zero value.
func boundTo(reference string, let bson.RawValue) bson.RawValue {
	variable, ok := strings.CutPrefix(reference, "$$")
	if !ok || !isPlainPath(variable) {
		return bson.RawValue{}
	}
	bound := field(let, topField(variable))
	rest, _ := below(variable, topField(variable))
	if path, isField := fieldPath(bound); isField {
		return raw.Value("$" + path + rest)
	}
	if rest != "" {
		return bson.RawValue{}
	}
	return bound
}
