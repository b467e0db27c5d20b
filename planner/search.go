package planner

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// addSearches gives a Search to each keyed join that can have one, at any
// depth. stored means that the stages read a collection, and outer lists the
// variables of the pipelines around them.
func addSearches(joins []Join, stages []bson.Raw, stored bool, outer []string) {
	// before gives each input at least the keys that the stages so far give it.
	var before []bson.Raw
	for _, stage := range stages {
		name, spec := raw.First(stage)
		if isJoin(stage) {
			join := &joins[0]
			joins = joins[1:]
			if foreign, local := joinKey(name, spec); stored && foreign.path != "" && !usesVariables(local, outer) {
				join.Search, join.SearchJoins = searchFor(local, before), slices.ContainsFunc(before, isJoin)
			}
			pipeline, _ := raw.Documents(field(spec, "pipeline"))
			addSearches(join.Nested, pipeline, join.From != "", slices.Concat(outer, variablesOf(spec)))
		}
		switch free := usesVariables(raw.Embed(stage), outer); {
		case name == "$sort", name == "$skip", name == "$limit", name == "$match" && free:
		case !free && (isJoin(stage) || treatsAlone(name)):
			before = append(before, stage)
		default:
			stored = false
		}
	}
}

// searchFor returns stages that give each document's _id and key, or nil.
func searchFor(key bson.RawValue, before []bson.Raw) []bson.Raw {
	before, _ = prepareJoins(before, stableOrder)
	c := carrier{stages: []bson.Raw{carryIdentity}}
	if c.add(before) != nil {
		return nil
	}
	c.emit("$replaceWith", raw.D(CarryIdentity, "$"+Carry+"."+CarryIdentity, TermKey, hideCarry(key)))
	return c.stages
}

// variablesOf lists what a $lookup binds, as expressions name it.
func variablesOf(lookup bson.RawValue) (variables []string) {
	for name := range raw.Children(field(lookup, "let")) {
		variables = append(variables, "$$"+name)
	}
	return variables
}

// usesVariables reports whether v may refer to one of the variables, other than
// where a $lookup in it binds the name anew.
func usesVariables(v bson.RawValue, variables []string) bool {
	if len(variables) == 0 {
		return false
	}
	if lookup := field(v, "$lookup"); !lookup.IsZero() {
		own := variablesOf(lookup)
		visible := slices.DeleteFunc(slices.Clone(variables), func(name string) bool { return slices.Contains(own, name) })
		return usesVariables(field(lookup, "let"), variables) || usesVariables(field(lookup, "pipeline"), visible)
	}
	for _, child := range raw.Children(v) {
		if usesVariables(child, variables) {
			return true
		}
	}
	reference, _ := v.StringValueOK()
	return slices.Contains(variables, topField(reference))
}
