package planner

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
)

// stability says how far the order of joined documents must be pinned down.
// The server's order follows its query plan, which a new index can change. But
// an old term or row is taken out by evaluating it again, and must come out as
// it went in.
type stability int

const (
	// stableArrays pins the order within an array, but not that of unwound documents.
	stableArrays stability = iota
	// stableOrder pins both.
	stableOrder
)

// sortByID has a second field that no index has, or the server might walk the
// whole _id index to save the sort.
var sortByID = raw.Doc("$sort", raw.D("_id", 1, Carry, 1))

// stabilize returns the stages that stand for a join.
func (s stability) stabilize(join bson.Raw, after []bson.Raw) []bson.Raw {
	name, spec := raw.First(join)
	as := text(spec, "as")
	pipeline, _ := raw.Documents(field(spec, "pipeline"))
	if s == stableArrays && len(pipeline) == 0 && unwindsWhole(after, as) {
		return []bson.Raw{join}
	}
	if name == "$graphLookup" || guard.JoinsByID(join) {
		sorted := raw.D("$sortArray", raw.D("input", "$"+as, "sortBy", raw.D("_id", 1)))
		return []bson.Raw{join, raw.Doc("$set", raw.D(as, sorted))}
	}
	return []bson.Raw{raw.Doc(name, withField(spec, "pipeline", inStableOrder(pipeline, text(spec, "from") != "")))}
}

func unwindsWhole(stages []bson.Raw, array string) bool {
	if len(stages) == 0 {
		return false
	}
	name, spec := raw.First(stages[0])
	return name == "$unwind" && unwound(spec) == array && text(spec, "includeArrayIndex") == ""
}

// inStableOrder sorts by _id wherever a sub-pipeline's order is left to the server.
func inStableOrder(pipeline []bson.Raw, unordered bool) []bson.Raw {
	stable := []bson.Raw{}
	for _, stage := range pipeline {
		name, spec := raw.First(stage)
		switch {
		case name == "$sort" && field(spec, "_id").IsZero():
			stage = raw.Doc(name, withField(spec, "_id", 1))
		case name == "$unionWith" || name == "$facet":
			if stage = withStableBranches(stage); unordered {
				stable = append(stable, sortByID)
			}
		case unordered && (name == "$match" || name == "$geoNear"):
			stable = append(stable, stage)
			continue
		case unordered && name != "$sort":
			stable = append(stable, sortByID)
		}
		stable, unordered = append(stable, stage), name == "$group"
	}
	if unordered {
		stable = append(stable, sortByID)
	}
	return stable
}

// hasLooseFieldOrder reports whether the order of the output's fields depends
// on the query that the stages are part of. The server does not fetch a field
// that is only overwritten, unless something else in the query reads it, and the
// field then comes last and not in its stored place. A $project that keeps it shows that.
func (s *Segment) hasLooseFieldOrder() bool {
	written, removed := map[string]bool{}, map[string]bool{}
	for _, stage := range s.Stages {
		switch name, spec := raw.First(stage); name {
		case "$unwind":
			written[topField(text(spec, "includeArrayIndex"))] = true
		case "$set", "$addFields", "$unset", "$project":
			for path, v := range assignments(name, spec) {
				top := topField(path)
				keeps, isFlag := flag(name, v)
				if top != Carry && (keeps && written[top] || !isFlag && removed[top]) {
					return true
				}
				written[top] = written[top] || !isFlag && name != "$project"
				removed[top] = removed[top] || isFlag && !keeps
			}
		}
	}
	return false
}

// withStableBranches pins the order within a $unionWith or $facet of a sub-pipeline.
func withStableBranches(stage bson.Raw) bson.Raw {
	stable := func(pipeline []bson.Raw, unordered bool) []bson.Raw {
		pipeline, _ = prepareJoins(pipeline, stableOrder)
		return inStableOrder(pipeline, unordered)
	}
	name, spec := raw.First(stage)
	if name == "$facet" {
		return raw.Doc(name, mapChildren(spec, func(_ string, branch bson.RawValue) bson.RawValue {
			pipeline, _ := raw.Documents(branch)
			return raw.Value(stable(pipeline, false))
		}))
	}
	if collection, pipeline := unionOf(stage); collection != "" {
		return raw.Doc(name, raw.D("coll", collection, "pipeline", stable(pipeline, true)))
	}
	return stage
}
