package planner

import (
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func planJoin(d draft, stage bson.Raw) (draft, string, error) {
	name, spec := raw.First(stage)
	how := "evaluated for the changed documents"
	if foreign, _ := joinKey(name, spec); foreign.stages != nil {
		how += fmt.Sprintf(", and for those that join a changed document of %q by a computed key", text(spec, "from"))
	} else if foreign.path != "" {
		how += fmt.Sprintf(", and for those that join a changed document of %q by %s", text(spec, "from"), foreign.path)
	} else if from := text(spec, "from"); from != "" {
		how += fmt.Sprintf("; with no equality to follow, a change of %q reaches every document", from)
	}
	return d.then(stage), how, nil
}

func isJoin(stage bson.Raw) bool {
	name, _ := raw.First(stage)
	return name == "$lookup" || name == "$graphLookup"
}

// prepareJoins describes the joins of a run of stages, one for each stage that
// isJoin, and returns the stages as they must run for that to hold.
func prepareJoins(stages []bson.Raw, needs stability) ([]bson.Raw, []Join) {
	var joins []Join
	prepared := make([][]bson.Raw, len(stages))
	for i, stage := range stages {
		prepared[i] = []bson.Raw{stage}
		if !isJoin(stage) {
			continue
		}
		name, spec := raw.First(stage)
		foreign, local := joinKey(name, spec)
		join := Join{From: text(spec, "from"), ForeignPath: foreign.path, ForeignStages: foreign.stages}
		if path, ok := fieldPath(local); ok {
			var unwinds []int
			join.Origin, unwinds = trace(path, stages[:i])
			for _, u := range unwinds {
				prepared[u] = []bson.Raw{stages[u], refuseNestedArrays(stages[u])}
			}
		}
		if pipeline, ok := raw.Documents(field(spec, "pipeline")); ok {
			pipeline, join.Nested = prepareJoins(pipeline, stableOrder) // Its order is that of an array.
			join.Nested = append(join.Nested, unkeyedReads(pipeline)...)
			stage = raw.Doc(name, withField(spec, "pipeline", pipeline))
		}
		prepared[i] = needs.stabilize(stage, stages[i+1:])
		joins = append(joins, join)
	}
	return slices.Concat(prepared...), joins
}

// unkeyedReads lists what a sub-pipeline reads through $unionWith and $facet.
// No key leads from there back to the outer documents.
func unkeyedReads(stages []bson.Raw) []Join {
	var joins []Join
	var visit func(stages []bson.Raw, inside bool)
	visit = func(stages []bson.Raw, inside bool) {
		for _, stage := range stages {
			switch name, spec := raw.First(stage); {
			case name == "$unionWith":
				collection, pipeline := unionOf(stage)
				joins = append(joins, Join{From: collection})
				visit(pipeline, true)
			case name == "$facet":
				for _, branch := range raw.Children(spec) {
					pipeline, _ := raw.Documents(branch)
					visit(pipeline, true)
				}
			case inside && isJoin(stage):
				pipeline, _ := raw.Documents(field(spec, "pipeline"))
				joins = append(joins, Join{From: text(spec, "from")})
				visit(pipeline, true)
			}
		}
	}
	visit(stages, false)
	return joins
}

// refuseNestedArrays fails on an unwound element that is an array itself. A
// query on the stored path does not look into those, so it would miss the
// document; the failure makes the view run in full instead.
func refuseNestedArrays(unwind bson.Raw) bson.Raw {
	_, spec := raw.First(unwind)
	verdict := raw.D("$cond", bson.A{raw.D("$isArray", "$"+unwound(spec)), "a join key is in an array of arrays", "1"})
	return raw.Doc("$match", raw.D("$expr", raw.D("$toInt", verdict)))
}
