package rowdiff

import (
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// leeway is the ways in which two right values of one field can differ.
type leeway uint8

const (
	// rounding is that of a sum, which depends on the order of its terms.
	rounding leeway = 1 << iota
	// spelling is 1 for 1.0, where the server keeps one of several equal values.
	spelling
	// order is that of an array's elements.
	order
	// choice means that an element picked by its position can be any.
	choice
	// anything is for a value that is random, or picked from an unordered set.
	anything
)

// membership says how far the set of rows is determined.
type membership int

const (
	fixed membership = iota
	// tied rows can take each other's place at a $limit.
	tied
	open
)

// Latitude says how two right results of a pipeline can differ. It errs towards
// allowing, and follows top-level fields only. The zero value allows nothing.
type Latitude struct {
	fields map[string]leeway
	// rest applies to the fields that are not listed.
	rest leeway
	rows membership
	// tieKeys are the sort's paths, if the rows still are as they were sorted.
	tieKeys []string

	// sortKeys are those of the present order, and total means that it has no ties.
	sortKeys []string
	total    bool
	// repeats means that an _id can occur twice.
	repeats bool
}

// LatitudeOf follows a pipeline that the guard has accepted.
func LatitudeOf(pipeline []bson.Raw) Latitude { return Latitude{}.after(pipeline) }

func (l Latitude) after(pipeline []bson.Raw) Latitude {
	for _, stage := range pipeline {
		l = l.stage(raw.First(stage))
	}
	return l
}

func top(path string) string {
	name, _, _ := strings.Cut(path, ".")
	return name
}

func (l Latitude) of(path string) leeway {
	if w, listed := l.fields[top(path)]; listed {
		return w
	}
	return l.rest
}

func (l Latitude) ofAll() leeway {
	all := l.rest
	for _, w := range l.fields {
		all |= w
	}
	return all
}

// nested is the leeway of an array of the rows.
func (l Latitude) nested() leeway {
	switch {
	case l.rows != fixed:
		return anything
	case l.total:
		return l.ofAll()
	}
	return l.ofAll() | order | choice
}

func (l Latitude) with(path string, w leeway) Latitude {
	if top(path) != path {
		w |= l.of(path)
	}
	l.fields = maps.Clone(l.fields)
	if l.fields == nil {
		l.fields = map[string]leeway{}
	}
	l.fields[top(path)] = w
	return l
}

func option(spec bson.RawValue, name string) bson.RawValue {
	doc, _ := spec.DocumentOK()
	return doc.Lookup(name)
}

func text(v bson.RawValue) string {
	s, _ := v.StringValueOK()
	return s
}

func names(spec bson.RawValue) (keys []string) {
	for name := range raw.Children(spec) {
		keys = append(keys, name)
	}
	return keys
}

func (l Latitude) stage(name string, spec bson.RawValue) Latitude {
	switch name {
	case "$sort":
		l.sortKeys, l.total = names(spec), l.isTotal(spec)
		return l
	case "$limit", "$skip":
		if !l.total && l.rows == fixed {
			l.rows, l.tieKeys = tied, l.sortKeys
		}
		return l
	}
	l.sortKeys, l.tieKeys = nil, nil
	switch name {
	case "$set", "$addFields", "$project":
		return l.assign(spec, name == "$project")
	case "$unset":
		return l
	case "$replaceRoot", "$replaceWith":
		l.fields, l.rest, l.repeats = nil, l.expression(spec), true
		return l
	case "$lookup", "$graphLookup":
		return l.with(text(option(spec, "as")), l.join(name, spec))
	}
	if l.rows == tied { // The later stages can make more or fewer rows of one tied document than of another.
		l.rows = open
	}
	return l.regroup(name, spec)
}

// regroup follows the stages that change the set of rows.
func (l Latitude) regroup(name string, spec bson.RawValue) Latitude {
	sub, _ := raw.Documents(option(spec, "pipeline"))
	switch name {
	case "$match", "$redact":
		if (l.expression(spec)|l.filtered(spec))&anything != 0 {
			l.rows = open
		}
	case "$sample":
		l.rows = open
	case "$unwind":
		array := l.of(strings.TrimPrefix(text(spec)+text(option(spec, "path")), "$"))
		if index := text(option(spec, "includeArrayIndex")); index != "" && array&order != 0 {
			l = l.with(index, anything)
		}
		if l.total, l.repeats = l.total && array&order == 0, true; array&anything != 0 {
			l.rows = open
		}
	case "$unionWith":
		other := LatitudeOf(sub)
		l = Latitude{rest: l.ofAll() | other.ofAll(), rows: max(l.rows, other.rows), repeats: true}
	case "$group":
		return l.group(option(spec, "_id"), spec)
	case "$bucket", "$bucketAuto":
		return l.group(option(spec, "groupBy"), option(spec, "output"))
	case "$sortByCount":
		l = l.group(spec, bson.RawValue{})
		l.sortKeys = []string{"count"}
	case "$count":
		return Latitude{rows: l.rows, total: true}
	case "$facet":
		faceted := Latitude{total: true}
		for field, stages := range raw.Children(spec) {
			branch, _ := raw.Documents(stages)
			faceted = faceted.with(field, l.after(branch).nested())
		}
		return faceted
	case "$setWindowFields", "$fill":
		return l.window(spec)
	}
	return l
}

func (l Latitude) isTotal(sort bson.RawValue) bool {
	keys := names(sort)
	return !l.repeats && slices.Contains(keys, "_id") && !slices.ContainsFunc(keys, func(key string) bool { return l.of(key)&anything != 0 })
}

func (l Latitude) filtered(filter bson.RawValue) (w leeway) {
	for name, v := range raw.Children(filter) {
		if filter.Type == bson.TypeArray || strings.HasPrefix(name, "$") {
			w |= l.filtered(v)
		} else {
			w |= l.of(name)
		}
	}
	return w
}

func (l Latitude) assign(spec bson.RawValue, projects bool) Latitude {
	next := l
	for path, v := range raw.Children(spec) {
		if projects && (v.IsNumber() || v.Type == bson.TypeBoolean) {
			continue
		}
		w := l.expression(v)
		if doc, ok := v.DocumentOK(); ok {
			if first, _ := raw.First(doc); !strings.HasPrefix(first, "$") { // It is merged into the field.
				w |= l.of(path)
			}
		}
		next = next.with(path, w)
		next.repeats = next.repeats || top(path) == "_id"
	}
	return next
}

func (l Latitude) join(name string, spec bson.RawValue) leeway {
	sub, _ := raw.Documents(option(spec, "pipeline"))
	keys := l.expression(option(spec, "let")) | l.expression(option(spec, "startWith")) | l.of(text(option(spec, "localField")))
	w := LatitudeOf(sub).nested() | keys&anything
	if name == "$lookup" && text(option(spec, "foreignField")) == "_id" {
		w &^= choice // The first of its documents is nearly always the only one.
	}
	return w
}

func (l Latitude) group(key, outputs bson.RawValue) Latitude {
	grouped := Latitude{rows: l.rows}.with("_id", l.expression(key)|spelling)
	if grouped.of("_id")&anything != 0 {
		grouped.rows = open
	}
	for field, accumulator := range raw.Children(outputs) {
		if field != "_id" {
			grouped = grouped.with(field, l.accumulated(accumulator))
		}
	}
	return grouped
}

func (l Latitude) window(spec bson.RawValue) Latitude {
	l.total = l.isTotal(option(spec, "sortBy"))
	next := l
	for path, output := range raw.Children(option(spec, "output")) {
		w := l.accumulated(output) | l.of(path)
		if positional := !option(option(output, "window"), "documents").IsZero() || !option(output, "method").IsZero(); positional && !l.total {
			w = anything
		}
		next = next.with(path, w)
	}
	return next
}

func (l Latitude) accumulated(accumulator bson.RawValue) leeway {
	doc, _ := accumulator.DocumentOK()
	operator, argument := raw.First(doc)
	w := l.expression(argument)
	switch operator {
	case "$sum", "$avg", "$stdDevPop", "$stdDevSamp", "$covariancePop", "$covarianceSamp":
		return w | rounding
	case "$min", "$max", "$minN", "$maxN":
		return w | spelling
	case "$addToSet", "$setUnion":
		return w | spelling | order | choice
	case "$push", "$concatArrays":
		if !l.total {
			w |= order | choice
		}
	case "$top", "$topN", "$bottom", "$bottomN":
		if !l.isTotal(option(argument, "sortBy")) {
			return anything
		}
	case "$median", "$percentile":
		return anything
	case "$count", "$rank", "$denseRank", "value":
	default:
		if !l.total {
			return anything
		}
	}
	return w
}

func (l Latitude) expression(e bson.RawValue) (w leeway) {
	switch path := text(e); {
	case top(path) == "$$NOW" || top(path) == "$$CLUSTER_TIME":
		return anything
	case top(path) == "$$ROOT" || top(path) == "$$CURRENT":
		return l.ofAll()
	case strings.HasPrefix(path, "$") && !strings.HasPrefix(path, "$$"):
		return l.of(path[1:])
	}
	for operator, argument := range raw.Children(e) {
		inner := l.expression(argument)
		switch operator {
		case "$literal":
			inner = 0
		case "$rand", "$sampleRate":
			inner = anything
		case "$size":
			inner &= anything
		case "$sum", "$avg":
			inner |= rounding
		case "$setUnion", "$setIntersection", "$setDifference":
			inner |= order | choice | spelling
		case "$arrayElemAt", "$first", "$last", "$firstN", "$lastN", "$slice", "$reduce", "$indexOfArray", "$zip", "$arrayToObject":
			if inner&choice != 0 {
				inner = anything
			}
		}
		w |= inner
	}
	return w
}
