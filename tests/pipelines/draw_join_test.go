package pipelines

import (
	"fmt"
	"maps"
	"slices"
)

func (s *sketch) anySource() string { return pick(s.t, slices.Sorted(maps.Keys(s.sizes))...) }

// join adds a $lookup of any form, and stages that use what it found.
func (s *sketch) join() {
	from, as := s.anySource(), s.fresh("j")
	local, foreign := pick(s.t, "k", "k", "k", "g", "_id", "o.k", "items.k"), pick(s.t, "_id", "_id", "k", "k", "g", "items.k")
	if s.sizes[from] > smallSource {
		foreign = "_id"
	}
	sub := s.inner(from)
	if sub.rows /= 3; foreign == "_id" {
		sub.rows = 2
	}
	spec := s.correlate(sub, local, foreign)
	if len(sub.stages) > 0 || oneIn(s.t, 2) {
		sub.refine()
		sub.alignFields()
		spec += `"pipeline": ` + sub.String() + ", "
	}
	s.add(`{"$lookup": {"from": %q, %s"as": %q}}`, from, spec, as)
	s.absorb(sub)
	s.useJoined(sub, as)
}

// correlate draws the options, and the first stage of the sub-pipeline, that tie the two sides.
func (s *sketch) correlate(sub *sketch, local, foreign string) (options string) {
	let := fmt.Sprintf(`"let": {"v": "$%s", "n": "$n"}, `, local)
	switch upTo(s.t, 11) {
	case 0, 1:
		sub.add(`{"$match": {"$expr": {"$eq": ["$%s", "$$v"]}}}`, foreign)
	case 2:
		sub.add(`{"$match": {"$expr": {"$and": [{"$lte": ["$n", "$$n"]}, {"$eq": ["$$v", "$%s"]}]}}}`, foreign)
	case 3:
		let = `"let": {"v": ["$k", "$g", 1]}, `
		sub.add(`{"$match": {"$expr": {"$in": ["$%s", "$$v"]}}}`, foreign)
	case 4:
		sub.add(`{"$match": {"$expr": {"$ne": ["$n", "$$n"]}}}`)
		return let + fmt.Sprintf(`"localField": %q, "foreignField": %q, `, local, foreign)
	case 5:
		if s.sizes[sub.reads[0]] <= smallSource && oneIn(s.t, 2) {
			sub.add(`{"$match": {"$expr": {"$gt": ["$n", "$$n"]}}}`)
			s.unkeyed, sub.rows = s.unkeyed || !s.grouped, smallSource
			break
		}
		fallthrough
	default:
		return fmt.Sprintf(`"localField": %q, "foreignField": %q, `, local, foreign)
	}
	return let
}

// refine draws the rest of a join's sub-pipeline.
func (s *sketch) refine() {
	if oneIn(s.t, 3) {
		pick(s.t, s.match, s.reshape)()
	}
	if s.depth < 3 && oneIn(s.t, 3) {
		s.join()
	}
	if oneIn(s.t, 2) {
		pick(s.t, s.match, s.reshape, s.unwind, s.leaders, s.group, s.count)()
	}
	if !s.ordered && !s.sort() {
		s.count()
	}
}

func (s *sketch) useJoined(sub *sketch, as string) {
	switch use := upTo(s.t, 5); {
	case use <= 2 && s.rows*max(sub.rows, 1) <= maxRows:
		s.add(`{"$unwind": {"path": "$%s", "preserveNullAndEmptyArrays": %t}}`, as, oneIn(s.t, 2))
		s.rows *= max(sub.rows, 1)
		if s.alsoUniqueBy(as + "._id"); len(sub.unique) != 1 {
			s.unique = nil
		}
		if !oneIn(s.t, 4) {
			s.overwrite(`{"k": "$%s.k", %q: "$%[1]s.%[2]s"}`, as, pick(s.t, "g", "n"))
		}
	case use == 3:
		s.overwrite(`{%q: {%q: "$%[1]s"}}`, as, pick(s.t, "$first", "$last"))
		s.overwrite(`{"k": "$%s.k", "g": "$%[1]s.g"}`, as)
	case use == 4:
		s.overwrite(`{"n": {"$sum": "$%s.n"}, %[1]q: {"$size": "$%[1]s"}}`, as)
	case oneIn(s.t, 2):
		s.add(`{"$match": {%q: {%q: []}}}`, as, pick(s.t, "$eq", "$ne", "$ne"))
	}
}
