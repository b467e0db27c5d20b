package guard

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// The server merges filters, moves them ahead of other stages and tests their
// conditions in any order. An $expr that can fail might so run on a document of
// another partition, break the query, and quote that document in the error.
// This file keeps such expressions behind the scope.

// fence is a stage that drops nothing and that no $match can be moved across.
var fence = raw.Doc("$limit", int64(1)<<53)

// fenced puts a $match that can fail behind a fence. The conditions that cannot
// fail also go before it, where an index can serve them.
func fenced(match bson.Raw) []bson.Raw {
	_, query := raw.First(match)
	if !queryCanFail(query) {
		return []bson.Raw{match}
	}
	if safe := safeConditions(query); len(safe) > 0 {
		return []bson.Raw{raw.Doc("$match", raw.D("$and", safe)), fence, match}
	}
	return []bson.Raw{fence, match}
}

// safeConditions returns queries that cannot fail and that query implies.
func safeConditions(query bson.RawValue) bson.A {
	var safe bson.A
	for name, v := range raw.Children(query) {
		switch {
		case name == "$and":
			for _, clause := range raw.Children(v) {
				safe = append(safe, safeConditions(clause)...)
			}
		case isRandom(name, v): // testing it twice would select fewer documents
		case !conditionCanFail(name, v):
			safe = append(safe, raw.D(name, v))
		case name == "$expr":
			for _, operand := range raw.Children(parseSpec(v).get("$and")) {
				if !expressionCanFail(operand) {
					safe = append(safe, raw.D(name, operand))
				}
			}
		}
	}
	return safe
}

func isRandom(name string, v bson.RawValue) bool {
	for childName, child := range raw.Children(v) {
		if isRandom(childName, child) {
			return true
		}
	}
	return name == "$rand" || name == "$sampleRate"
}

// onlyWhen makes each $expr of a query that can fail false unless a condition
// holds. It serves where a filter must share a stage with the scope.
func onlyWhen(condition bson.D, query bson.RawValue) bson.RawValue {
	if !queryCanFail(query) {
		return query
	}
	conditions := parseSpec(query)
	for i, c := range conditions {
		switch {
		case !conditionCanFail(c.name, c.value):
		case c.name == "$expr":
			conditions[i].value = raw.Value(raw.D("$cond", bson.A{condition, c.value, false}))
		default:
			var clauses bson.A
			for _, clause := range raw.Children(c.value) {
				clauses = append(clauses, onlyWhen(condition, clause))
			}
			conditions[i].value = raw.Value(clauses)
		}
	}
	return raw.Value(conditions.document())
}

func queryCanFail(query bson.RawValue) bool {
	for name, v := range raw.Children(query) {
		if conditionCanFail(name, v) {
			return true
		}
	}
	return false
}

func conditionCanFail(name string, v bson.RawValue) bool {
	switch name {
	case "$expr":
		return expressionCanFail(v)
	case "$and", "$or", "$nor":
		for _, clause := range raw.Children(v) {
			if queryCanFail(clause) {
				return true
			}
		}
	}
	return false
}

// expressionCanFail reports whether some document could make an expression fail.
func expressionCanFail(e bson.RawValue) bool {
	for name, v := range raw.Children(e) {
		switch name {
		case "$literal", "$const":
			continue
		case "$eq", "$ne", "$gt", "$gte", "$lt", "$lte", "$cmp", "$and", "$or", "$not",
			"$cond", "$ifNull", "$type", "$isArray", "$isNumber":
		default:
			if strings.HasPrefix(name, "$") && readsDocument(e) {
				return true
			}
		}
		if expressionCanFail(v) {
			return true
		}
	}
	return false
}

// readsDocument reports whether an expression may depend on the current document.
func readsDocument(e bson.RawValue) bool {
	if text, ok := e.StringValueOK(); ok {
		variable, isVariable := strings.CutPrefix(topField(text), "$$")
		return variable == "ROOT" || variable == "CURRENT" || !isVariable && strings.HasPrefix(text, "$")
	}
	for name, v := range raw.Children(e) {
		if name == "$getField" || readsDocument(v) {
			return true
		}
	}
	return false
}
