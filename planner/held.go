package planner

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
)

// A group can hold fields that never reach a row: all of a leader, say, of
// which a later $project shows one field. An old term must be evaluated as it
// was folded, so every update of a held field has to be taken in.

// holdsDocuments reports whether a stage's strategy keeps its input in memory.
func holdsDocuments(stage bson.Raw) bool {
	switch name, spec := raw.First(stage); name {
	case "$limit", "$setWindowFields", "$facet":
		return true
	case "$group", "$bucket":
		return mention(spec, []string{"$$ROOT", "$$CURRENT"}) != ""
	}
	return false
}

// narrowedFor drops the top-level fields that the stages do not read.
func (d draft) narrowedFor(stages []bson.Raw) draft {
	read := fields.Read("", stages)[""]
	// $getField can name a field with a dot in it, which a path cannot.
	if read.Whole() || mention(raw.Value(stages), []string{"$getField"}) != "" {
		return d
	}
	kept := raw.D("_id", true)
	for _, path := range read.Paths() {
		top := topField(path)
		if !isPlainPath(top) {
			return d
		}
		if !slices.ContainsFunc(kept, func(e bson.E) bool { return e.Key == top }) {
			kept = append(kept, bson.E{Key: top, Value: true})
		}
	}
	return d.then(raw.Doc("$project", kept))
}

// watchHeld makes the fields that groups hold count in the next pass, without starting one.
func (p *Plan) watchHeld() {
	p.Flow.eachGroup(func(group *Group) {
		for _, segment := range group.Input {
			for source, read := range fields.Read(segment.Source, segment.Stages) {
				if watch, ok := p.Watches[source]; ok {
					watch.Reads = watch.Reads.Union(read)
					p.Watches[source] = watch
				}
			}
		}
	})
}

// eachGroup visits every group once, after those that feed it.
func (f Flow) eachGroup(visit func(*Group)) {
	visited := map[*Group]bool{}
	var walk func(Flow)
	walk = func(flow Flow) {
		for _, segment := range flow {
			if group := segment.Group; group != nil && !visited[group] {
				visited[group] = true
				walk(group.Input)
				visit(group)
			}
		}
	}
	walk(f)
}
