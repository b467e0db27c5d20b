package planner

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// A draft is a flow under construction. Its branches become segments once it
// is known what takes their output, and so whether order matters. Methods
// return new drafts, since a $facet extends one in several ways.
type draft []branch

type branch struct {
	source string
	group  *Group
	spread bool
	skip   int
	// stages are as the user wrote them, $sort included.
	stages []bson.Raw
	// rank orders the branches of a union that no $sort has mixed.
	rank int
	// uniqueIDs is about the input; the stages may still spoil it.
	uniqueIDs bool
}

func over(group *Group) draft { return draft{{group: group, uniqueIDs: true}} }

// then appends stages that treat each document alone, or a $sort.
func (d draft) then(stages ...bson.Raw) draft {
	next := slices.Clone(d)
	for i := range next {
		next[i].stages = slices.Concat(next[i].stages, stages)
	}
	return next
}

func (d draft) isGrouped() bool {
	return !slices.ContainsFunc(d, func(b branch) bool { return b.group == nil })
}

// rows closes the draft as the rows of a view, which have no order.
func (d draft) rows() Flow {
	var flow Flow
	for _, b := range d {
		stages := withoutSorts(b.stages)
		segment := b.segment()
		segment.Stages, segment.Joins = prepareJoins(stages, stableArrays)
		addSearches(segment.Joins, stages, b.group == nil, nil)
		flow = append(flow, segment)
	}
	return flow
}

// terms closes the draft as the input of a group. term holds the expressions
// to evaluate for each document, the group's key among them.
func (d draft) terms(term bson.D, key bson.RawValue, ordered bool) (Flow, error) {
	var flow Flow
	for _, b := range d {
		segment := b.segment()
		if ordered {
			stages, joins := prepareJoins(b.stages, stableOrder)
			if err := carryOrder(segment, stages, term, b.rank); err != nil {
				return nil, err
			}
			segment.Joins = joins
		} else {
			segment.Stages, segment.Joins = prepareJoins(withoutSorts(b.stages), stableArrays)
			segment.Stages = append(segment.Stages, raw.Doc("$replaceWith", term))
		}
		addSearches(segment.Joins, b.stages, b.group == nil, nil)
		segment.KeyField, segment.KeyOrigin = keyOrigin(key, b.stages)
		flow = append(flow, segment)
	}
	return flow, nil
}

func (b branch) segment() *Segment {
	return &Segment{Source: b.source, Group: b.group, Spread: b.spread, Skip: b.skip}
}

func withoutSorts(stages []bson.Raw) []bson.Raw {
	return slices.DeleteFunc(slices.Clone(stages), func(stage bson.Raw) bool {
		name, _ := raw.First(stage)
		return name == "$sort"
	})
}

func (d draft) hasUniqueIDs() bool {
	return len(d) == 1 && d[0].uniqueIDs && !slices.ContainsFunc(d[0].stages, spoilsIDs)
}

// spoilsIDs reports whether a stage can repeat, change or drop an _id.
func spoilsIDs(stage bson.Raw) bool {
	switch name, spec := raw.First(stage); name {
	case "$match", "$sort":
		return false
	case "$lookup", "$graphLookup":
		return overlaps(text(spec, "as"), "_id")
	case "$project", "$set", "$addFields", "$unset":
		for path, v := range assignments(name, spec) {
			if keeps, _ := flag(name, v); overlaps(path, "_id") && (path != "_id" || !keeps) {
				return true
			}
		}
		return false
	}
	return true
}
