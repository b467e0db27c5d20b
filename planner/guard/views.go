package guard

import (
	"bytes"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// maxViewChain is the server's limit on views defined on one another.
const maxViewChain = 20

// A source is what a name stands for: a real collection, and the checked stages
// of the MongoDB views on the way to it.
type source struct {
	collection string
	timeSeries bool
	stages     []bson.Raw
}

// followedBy returns the whole pipeline that runs on the real collection.
func (s source) followedBy(stages []bson.Raw) ([]bson.Raw, error) {
	all := array(slices.Concat(s.stages, stages))
	isGeoNear := func(stage bson.Raw) bool { return firstStageName([]bson.Raw{stage}) == "$geoNear" }
	if s.timeSeries && slices.ContainsFunc(all, isGeoNear) {
		return nil, fmt.Errorf("$geoNear takes no query on the time series collection %q, so it cannot be scoped; "+
			"use $match with $geoWithin", s.collection)
	}
	return all, nil
}

// resolve checks that a name may be read, and expands it if it is a MongoDB view.
func (c *checker) resolve(name string, at place) (source, error) {
	if !at.inView && !slices.Contains(c.listed, name) {
		return source{}, fmt.Errorf("it reads %q, which is not in collections; add it there", name)
	}
	if at.nesting > MaxNesting {
		return source{}, errTooNested
	}
	var stages []bson.Raw
	for range maxViewChain + 1 {
		if err := view.CheckCollectionName(name); err != nil {
			return source{}, err
		}
		entry := c.catalog[name]
		if entry.ViewOn == "" || entry.TimeSeries {
			c.sources[name] = true
			return source{collection: name, timeSeries: entry.TimeSeries, stages: stages}, nil
		}
		if !bytes.Equal(entry.Collation, c.collation) {
			return source{}, fmt.Errorf("the MongoDB view %q has another collation than %q, which the server does not allow; "+
				"give both the same", name, c.listed[0])
		}
		own, err := c.pipeline(entry.Pipeline, place{path: fmt.Sprintf("view %q, pipeline", name), nesting: at.nesting, inView: true})
		if err != nil {
			return source{}, err
		}
		stages = append(own, stages...)
		name = entry.ViewOn
	}
	return source{}, fmt.Errorf("MongoDB views are defined on one another in a cycle, or more than %d deep, at %q", maxViewChain, name)
}

// keepsField reports whether a filter on a top-level field selects the same
// results before the stages as after them. A join can then use the indexes of
// the collection under a view.
func keepsField(stages []bson.Raw, field string) bool {
	names := func(path string) bool { return topField(path) == field }
	for _, stage := range stages {
		name, value := raw.First(stage)
		s := parseSpec(value)
		var keeps bool
		switch name {
		case "$match", "$sort":
			keeps = true
		case "$set", "$addFields":
			keeps = !slices.ContainsFunc(s, func(f specField) bool { return names(f.name) })
		case "$project":
			keeps = projectsField(s, field)
		case "$lookup", "$graphLookup":
			keeps = !names(s.text("as"))
		case "$unset":
			path, _ := value.StringValueOK()
			keeps = !names(path) && !slices.ContainsFunc(s, func(f specField) bool { return names(s.text(f.name)) })
		case "$unwind":
			path, _ := value.StringValueOK()
			keeps = topField(path+s.text("path")) != "$"+field && !names(s.text("includeArrayIndex"))
		}
		if !keeps {
			return false
		}
	}
	return true
}

// projectsField reports whether a $project surely passes a top-level field on unchanged.
func projectsField(projection spec, field string) bool {
	excludesOthers := false
	for _, f := range projection {
		keep, isFlag := f.value.BooleanOK()
		if number, ok := f.value.AsFloat64OK(); ok {
			keep, isFlag = number != 0, true
		}
		if topField(f.name) == field {
			return f.name == field && keep
		}
		excludesOthers = excludesOthers || isFlag && !keep && (f.name != "_id" || len(projection) == 1)
	}
	return excludesOthers || field == "_id"
}
