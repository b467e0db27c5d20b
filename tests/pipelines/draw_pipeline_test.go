package pipelines

import (
	"fmt"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// A sketch is a pipeline being drawn, with what is known of its output.
//
// Every stage takes and gives documents of the sources' shape (see drawFields),
// so that any can follow any other. A stage is drawn only where the server has
// one result for it, or with a second stage that removes the server's freedom.
type sketch struct {
	t *rapid.T
	// sizes bounds the documents of each collection that may be read.
	sizes  map[string]int
	stages []string
	reads  []string

	// unique are paths without arrays that tell all documents apart, if any do.
	unique []string
	// ordered means that the documents have one order: a total $sort's, or the source's by _id.
	ordered bool
	// grouped means that every document comes from a group.
	grouped bool
	// shuffled means that fields were overwritten, and added lists those that the sources lack.
	shuffled bool
	added    []string
	// rows estimates the documents, so that joins do not multiply them without bound.
	rows int
	// depth counts the pipelines around this one.
	depth int
	// unkeyed means that some change is known to reach every document.
	unkeyed bool
	partial bool
}

// maxRows keeps results well under what one transaction writes.
const maxRows = 1200

// indexPrefix starts the names of the indexes of $unwind.
const indexPrefix = "at"

func pick[T any](t *rapid.T, options ...T) T { return options[upTo(t, len(options)-1)] }

func oneIn(t *rapid.T, n int) bool { return upTo(t, n-1) == n-1 }

// upTo is uniform. rapid's own ranges favour small numbers, which would starve the later options.
func upTo(t *rapid.T, most int) int {
	const spread = 0x9E3779B97F4A7C15
	mixed := rapid.Custom(func(t *rapid.T) (n uint64) {
		for range 3 {
			n = (n + rapid.Uint64().Draw(t, "bits")) * spread
		}
		return n >> 32
	})
	return int(mixed.Draw(t, "choice") % uint64(most+1))
}

func newSketch(t *rapid.T, source string, sizes map[string]int) *sketch {
	return &sketch{t: t, sizes: sizes, reads: []string{source}, unique: []string{"_id"}, ordered: true, rows: sizes[source]}
}

func (s *sketch) add(format string, args ...any) {
	s.stages = append(s.stages, fmt.Sprintf(format, args...))
}

func (s *sketch) String() string { return "[" + strings.Join(s.stages, ", ") + "]" }

// inner starts a sub-pipeline on a collection.
func (s *sketch) inner(source string) *sketch {
	sub := newSketch(s.t, source, s.sizes)
	sub.depth = s.depth + 1
	return sub
}

// absorb takes over what a sub-pipeline reads.
func (s *sketch) absorb(sub *sketch) {
	s.reads, s.unkeyed = append(s.reads, sub.reads...), s.unkeyed || sub.unkeyed
}

func (s *sketch) alsoUniqueBy(paths ...string) {
	if s.unique != nil {
		s.unique = slices.Concat(s.unique, paths)
	}
}

// fresh names a field that no other stage of the pipeline has.
func (s *sketch) fresh(prefix string) string {
	name := fmt.Sprintf("%s%d_%d", prefix, s.depth, len(s.stages))
	s.added = slices.Concat(s.added, []string{name})
	return name
}

// overwrite adds a $set of fields that the documents may have, or have had.
func (s *sketch) overwrite(format string, args ...any) {
	s.add(`{"$set": `+format+`}`, args...)
	s.shuffled = true
}

// alignFields comes before whole documents are shown. Whether an overwritten
// field keeps its place is up to the server's optimizer.
func (s *sketch) alignFields() {
	if !s.shuffled {
		return
	}
	var copies []string
	for _, name := range slices.Concat(strings.Fields("k n g o items x0 x1 x2 f0 f1 f2"), slices.Compact(slices.Sorted(slices.Values(s.added)))) {
		copies = append(copies, fmt.Sprintf(`%q: "$%[1]s"`, name))
	}
	s.add(`{"$project": {%s}}`, strings.Join(copies, ", "))
	s.shuffled = false
}

// extend draws up to that many steps.
func (s *sketch) extend(steps int) {
	for range 1 + upTo(s.t, steps-1) {
		options := []func(){s.match, s.reshape, s.unwind, s.group, s.group, s.group, s.shorthand, s.leaders, s.window}
		if len(s.sizes) > 1 {
			options = append(options, s.join, s.join, s.join, s.join)
		}
		if s.depth == 0 && len(s.sizes) > 0 {
			options = append(options, s.union, s.facet)
		}
		pick(s.t, options...)()
	}
}

// finish may add what only the end of a pipeline has.
func (s *sketch) finish() {
	s.alignFields()
	switch upTo(s.t, 9) {
	case 0:
		s.add(`{"$unset": "_id"}`)
	case 1:
		s.add(`{"$project": {"_id": "$g", "n": 1}}`)
	case 2:
		s.add(`{"$project": {"_id": 0, "g": 1}}`)
	case 3:
		s.add(`{"$redact": {"$cond": [{"$eq": ["$n", 2]}, "$$PRUNE", "$$DESCEND"]}}`)
	case 4:
		s.add(`{"$sort": {"n": -1}}`)
	case 5, 6:
		s.tail()
	}
}

// tail adds a stage that makes the plan partial.
func (s *sketch) tail() {
	if !s.grouped {
		return
	}
	s.partial = true
	switch {
	case oneIn(s.t, 2) && s.sort():
		s.add(`{"$skip": 1}`)
	case oneIn(s.t, 2):
		s.add(`{"$bucketAuto": {"groupBy": {"$toDouble": {"$ifNull": ["$n", 0]}}, "buckets": 2}}`)
	default:
		s.add(`{"$sample": {"size": 100000}}`)
	}
}

func (s *sketch) match() {
	s.add(`{"$match": %s}`, pick(s.t,
		`{"n": {"$gte": 1}}`, `{"n": {"$not": {"$gt": 6}}}`, `{"g": {"$ne": "x"}}`, `{"k": {"$nin": [1, "x"]}}`,
		`{"$or": [{"items.n": {"$gt": 1}}, {"k": {"$ne": null}}]}`, `{"$expr": {"$ne": ["$k", "$o.k"]}}`,
	))
}

func (s *sketch) reshape() {
	switch upTo(s.t, 3) {
	case 0:
		s.overwrite(`%s`, pick(s.t,
			`{"k": "$o.k"}`, `{"k": "$g"}`, `{"k": "$n", "o": {"$mergeObjects": {"k": "$k"}}}`, `{"k": {"$ifNull": ["$k", 1]}}`, `{"o.z": 1}`,
			`{"n": {"$multiply": ["$n", 2]}}`, `{"g": {"$type": "$k"}}`, `{"n": {"$size": {"$objectToArray": "$$ROOT"}}}`,
		))
	case 1:
		s.add(`{"$unset": %s}`, pick(s.t, `"k"`, `["o.k", "items"]`, `"items.k"`))
	case 2:
		s.add(`{"$project": {"k": %s, "g": 1, "n": 1, "items": 1}}`, pick(s.t, `1`, `"$o.k"`))
		s.keepOnlyID()
	case 3:
		s.add(pick(s.t, `{"$replaceWith": %s}`, `{"$replaceRoot": {"newRoot": %s}}`),
			pick(s.t, `{"_id": "$_id", "k": "$o.k", "g": "$g", "n": "$n"}`, `{"$mergeObjects": [{"g": "y", "n": 1}, "$$ROOT"]}`))
		s.keepOnlyID()
	}
}

func (s *sketch) keepOnlyID() {
	if len(s.unique) > 1 {
		s.unique = nil
	}
}

func (s *sketch) unwind() {
	if s.rows*2 > maxRows {
		return
	}
	s.rows *= 2
	path, options := pick(s.t, "items", "k"), pick(s.t, ``, `, "preserveNullAndEmptyArrays": true`)
	if index := s.fresh(indexPrefix); oneIn(s.t, 2) {
		options += fmt.Sprintf(`, "includeArrayIndex": %q`, index)
		s.alsoUniqueBy(index)
	} else {
		s.unique = nil
	}
	s.add(`{"$unwind": {"path": "$%s"%s}}`, path, options)
	if path == "items" && oneIn(s.t, 2) {
		s.overwrite(`{"k": "$items.k", "n": "$items.n"}`)
	}
}

// totalOrder draws a sort specification without ties. It needs unique paths.
func (s *sketch) totalOrder(leading ...string) string {
	var keys []string
	for _, path := range slices.Concat(strings.Fields(pick(s.t, leading...)), s.unique) {
		direction := pick(s.t, 1, -1)
		// MongoDB 6.0 moves a $sort ahead of the $unwind that makes its index, and so ignores that.
		if strings.HasPrefix(path, indexPrefix) {
			direction = 1
		}
		keys = append(keys, fmt.Sprintf(`%q: %d`, path, direction))
	}
	return "{" + strings.Join(keys, ", ") + "}"
}

// sort adds a total $sort, if there is one.
func (s *sketch) sort() bool {
	if s.unique == nil {
		return false
	}
	s.add(`{"$sort": %s}`, s.totalOrder("", "n", "n", "g n", "k", "items.n"))
	s.ordered = true
	return true
}

// order gives the documents one order if it can, by a $sort or by leaving them as they are.
func (s *sketch) order() bool { return s.ordered && oneIn(s.t, 3) || s.sort() || s.ordered }

func (s *sketch) leaders() {
	if !s.order() {
		return
	}
	limit := pick(s.t, 1, 2, 3, 7)
	switch upTo(s.t, 3) {
	case 0:
		s.add(`{"$skip": %d}, {"$limit": %d}`, upTo(s.t, 3), limit)
	case 1:
		s.add(`{"$limit": %d}, {"$skip": 1}`, limit+1)
	default:
		s.add(`{"$limit": %d}`, limit)
	}
	s.grouped, s.rows = true, limit
}

func (s *sketch) window() {
	spec := `"partitionBy": "$g", `
	if s.grouped && oneIn(s.t, 2) {
		spec = ""
	}
	output := pick(s.t, `{"$sum": "$n"}`, `{"$count": {}}`)
	if s.unique != nil {
		spec += fmt.Sprintf(`"sortBy": %s, `, s.totalOrder("", "n"))
		output = pick(s.t, output, `{"$shift": {"output": "$k", "by": -1}}`,
			`{"$sum": "$n", "window": {"documents": ["unbounded", "current"]}}`, `{"$push": "$g", "window": {"documents": [-1, 1]}}`)
	}
	s.add(`{"$setWindowFields": {%s"output": {%q: %s}}}`, spec, s.fresh("w"), output)
	s.grouped, s.ordered = true, false
}

func (s *sketch) union() {
	other := s.inner(s.anySource())
	if s.rows+other.rows > maxRows {
		return
	}
	if oneIn(s.t, 4) {
		s.add(`{"$unionWith": %q}`, other.reads[0])
		s.unique = nil
	} else {
		other.extend(2)
		other.alignFields()
		tag := s.fresh("u")
		other.add(`{"$set": {%q: 1}}`, tag)
		s.added = slices.Concat(s.added, other.added)
		s.add(`{"$unionWith": {"coll": %q, "pipeline": %s}}`, other.reads[0], other)
		if s.alsoUniqueBy(tag); len(other.unique) != 1 {
			s.unique = nil
		}
	}
	s.absorb(other)
	s.rows, s.ordered, s.grouped = s.rows+other.rows, s.ordered && other.ordered, s.grouped && other.grouped
}

func (s *sketch) facet() {
	var branches []string
	var last sketch
	for i := range 1 + upTo(s.t, 2) {
		last = *s
		last.stages, last.reads, last.depth = nil, nil, s.depth+1
		if last.extend(2); !last.order() || len(last.stages) == 0 {
			last.count()
		}
		last.alignFields()
		s.absorb(&last)
		branches = append(branches, fmt.Sprintf(`"f%d": %s`, i, &last))
	}
	s.add(`{"$facet": {%s}}`, strings.Join(branches, ", "))
	s.unique, s.rows, s.ordered, s.grouped, s.shuffled = nil, 1, true, true, false
	if oneIn(s.t, 3) {
		s.add(`{"$unwind": "$f%d"}, {"$replaceWith": "$f%[1]d"}`, len(branches)-1)
		s.rows, s.added = last.rows, last.added
	}
}
