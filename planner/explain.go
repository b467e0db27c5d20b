package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/actorview/actorview/view"
)

// Step says how one stage follows a change, and why.
type Step struct {
	Stage  string
	Mode   view.Mode
	Reason string
}

// Index is an ascending index that makes incremental reads cheap. Without it
// a view is slower, never wrong.
type Index struct {
	Collection string
	Fields     []string
	Reason     string
}

// Explanation is a plan as people read it.
type Explanation struct {
	Mode view.Mode
	// Steps follow the pipeline, with MongoDB views expanded.
	Steps []Step
	// Reads lists, for each source, the paths whose updates start a pass. Nil means all.
	Reads   map[string][]string
	Indexes []Index
}

// Explain describes the plan for a view of one partition. For a view over
// whole collections, partitionField is empty.
func (p *Plan) Explain(partitionField string) Explanation {
	e := Explanation{Mode: p.Mode, Steps: p.Steps, Reads: map[string][]string{}}
	for source, watch := range p.Watches {
		e.Reads[source] = nil
		if !watch.Wakes.Whole() {
			e.Reads[source] = watch.Wakes.Paths()
		}
	}
	a := advisor{plan: p, partitionField: partitionField}
	p.Flow.eachGroup(func(group *Group) { a.flow(group.Input) })
	a.flow(p.Flow)
	e.Indexes = a.indexes
	return e
}

type advisor struct {
	plan           *Plan
	partitionField string
	indexes        []Index
}

func (a *advisor) flow(flow Flow) {
	for _, segment := range flow {
		a.joins(segment.Source, segment.Joins)
		a.want(segment.Source, segment.KeyOrigin, "to read one group again")
	}
}

func (a *advisor) joins(input string, joins []Join) {
	for _, join := range joins {
		if join.ForeignStages == nil {
			a.want(join.From, join.ForeignPath, "to join")
		}
		holder := input
		if join.Origin.Path != "" && join.Origin.Join != FromInput {
			holder = joins[join.Origin.Join].From
		}
		a.want(holder, join.Origin.Path, fmt.Sprintf("to find what joins a changed document of %q", join.From))
		a.joins(join.From, join.Nested)
	}
}

func (a *advisor) want(collection, path, reason string) {
	if collection == "" || path == "" || path == "_id" {
		return
	}
	keys := []string{path}
	if a.partitionField != "" && a.partitionField != path && !a.plan.Watches[collection].Shared {
		keys = []string{a.partitionField, path}
	}
	if !slices.ContainsFunc(a.indexes, func(i Index) bool { return i.Collection == collection && slices.Equal(i.Fields, keys) }) {
		a.indexes = append(a.indexes, Index{Collection: collection, Fields: keys, Reason: reason})
	}
}

// String lays the explanation out for a terminal.
func (e Explanation) String() string {
	lines := []string{"mode: " + string(e.Mode)}
	for i, step := range e.Steps {
		lines = append(lines, fmt.Sprintf("%d. %s, %s: %s", i+1, step.Stage, step.Mode, step.Reason))
	}
	for _, source := range slices.Sorted(maps.Keys(e.Reads)) {
		paths := "every field"
		if e.Reads[source] != nil {
			paths = strings.Join(e.Reads[source], ", ")
		}
		lines = append(lines, fmt.Sprintf("reads %s: %s", source, paths))
	}
	for _, index := range e.Indexes {
		lines = append(lines, fmt.Sprintf("wants an index on %s (%s) %s", index.Collection, strings.Join(index.Fields, ", "), index.Reason))
	}
	return strings.Join(lines, "\n")
}
