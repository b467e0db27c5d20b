package pipelines

import (
	"fmt"
	"strings"
)

// oneSpelling is an expression that makes 1, Long(1) and 1.0 the same, in a
// value or the elements of an array. Of equal values the server may show any.
func oneSpelling(v string) string {
	const scalar = `{"$cond": [{"$isNumber": %q}, {"$toDouble": %[1]q}, %[1]q]}`
	return fmt.Sprintf(`{"$cond": [{"$isArray": %q}, {"$map": {"input": %[1]q, "in": %s}}, %s]}`,
		v, fmt.Sprintf(scalar, "$$this"), fmt.Sprintf(scalar, v))
}

// groupKey is a key of $group, and the assignments that give its rows one spelling and the sources' shape.
type groupKey struct {
	expression, mend, shape string
	// arrays means that the key can be an array, by which a $sort has ties.
	arrays bool
}

var groupKeys = []groupKey{
	{expression: `null`},
	{expression: `"$g"`, shape: `"k": "$_id"`},
	{expression: `"$g"`, shape: `"g": "$_id"`},
	{expression: `{"g": "$g"}`, shape: `"g": "$_id.g"`},
	{expression: `{"$gt": ["$n", 2]}`, shape: `"g": "$_id"`},
	{expression: `"$k"`, mend: `"_id": ` + oneSpelling("$_id"), shape: `"k": "$_id"`, arrays: true},
	{expression: `"$o.k"`, mend: `"_id": ` + oneSpelling("$_id"), shape: `"k": "$_id"`, arrays: true},
	{expression: `{"k": "$k", "g": "$g"}`, mend: `"_id.k": ` + oneSpelling("$_id.k"), shape: `"k": "$_id.k", "g": "$_id.g"`},
}

func (s *sketch) group() {
	key := pick(s.t, groupKeys...)
	outputs, mends := s.accumulators(key.expression != `null`)
	s.add(`{"$group": {"_id": %s, %s}}`, key.expression, outputs)
	if key.mend != "" {
		mends = append(mends, key.mend)
	}
	s.afterGroup(mends)
	if key.shape != "" && !oneIn(s.t, 4) {
		s.add(`{"$set": {%s}}`, key.shape)
	}
	if key.arrays {
		s.unique = nil
	}
}

func (s *sketch) afterGroup(mends []string) {
	if len(mends) > 0 {
		s.add(`{"$set": {%s}}`, strings.Join(mends, ", "))
	}
	s.unique, s.ordered, s.grouped, s.rows = []string{"_id"}, false, true, min(s.rows, 40)
	s.shuffled, s.added = false, nil
}

// accumulators draws the outputs of a group, after a $sort if it wants one, and
// the assignments that must follow. With mayRescan, some cannot be folded.
func (s *sketch) accumulators(mayRescan bool) (outputs string, mends []string) {
	first := len(s.stages) == 0
	ordered := !oneIn(s.t, 3) && s.order()
	fields := []string{`"n": ` + pick(s.t, `{"$sum": "$n"}`, `{"$sum": 1}`, `{"$count": {}}`)}
	for i := range 1 + upTo(s.t, 2) {
		name := fmt.Sprint("x", i)
		value, n := pick(s.t, `"$n"`, `"$k"`, `"$g"`), pick(s.t, "1", "2", "3")
		if mayRescan && oneIn(s.t, 6) {
			n = `{"$add": [1, 1]}`
		}
		whole := pick(s.t, value, `"$$ROOT"`, `{"id": "$_id", "k": "$k"}`)
		if s.rows > 100 && !first {
			whole = value
		}
		spelled := fmt.Sprintf(`%q: %s`, name, oneSpelling("$"+name))
		var accumulator string
		switch kind := upTo(s.t, 9); {
		case kind >= 8 && s.unique != nil:
			by := s.totalOrder("", "n", "g n", "k")
			accumulator = pick(s.t,
				fmt.Sprintf(`{%q: {"sortBy": %s, "output": %s}}`, pick(s.t, "$top", "$bottom"), by, whole),
				fmt.Sprintf(`{%q: {"sortBy": %s, "output": %s, "n": %s}}`, pick(s.t, "$topN", "$bottomN"), by, whole, n))
			// MongoDB 8 merges two that differ only in their output, and moves their fields to the end.
			if kind, _, _ := strings.Cut(accumulator, `"output"`); strings.Contains(strings.Join(fields, ""), kind) {
				accumulator = `{"$sum": "$n"}`
			}
		case kind >= 4 && ordered:
			accumulator = pick(s.t,
				fmt.Sprintf(`{"$first": %s}`, whole), fmt.Sprintf(`{"$last": %s}`, whole), fmt.Sprintf(`{"$push": %s}`, whole),
				fmt.Sprintf(`{%q: {"input": %s, "n": %s}}`, pick(s.t, "$firstN", "$lastN"), whole, n),
				fmt.Sprintf(`{"$mergeObjects": %s}`, pick(s.t, `"$$ROOT"`, `{"k": "$k", "n": "$n"}`)))
		case kind%4 == 0:
			accumulator = fmt.Sprintf(`{%q: "$n"}`, pick(s.t, "$avg", "$stdDevPop", "$stdDevSamp"))
		case kind%4 == 1:
			accumulator, mends = fmt.Sprintf(`{%q: %s}`, pick(s.t, "$min", "$max"), value), append(mends, spelled)
		case kind%4 == 2:
			accumulator = fmt.Sprintf(`{%q: {"input": %s, "n": %s}}`, pick(s.t, "$minN", "$maxN"), pick(s.t, `"$n"`, `"$g"`), n)
			mends = append(mends, spelled)
		default:
			accumulator = fmt.Sprintf(`{"$addToSet": %s}`, pick(s.t, `"$n"`, `"$g"`))
			mends = append(mends, fmt.Sprintf(`%q: {"$sortArray": {"input": %s, "sortBy": 1}}`, name, oneSpelling("$"+name)))
		}
		if strings.Contains(accumulator, "$$ROOT") {
			s.alignFields()
		}
		fields = append(fields, fmt.Sprintf(`%q: %s`, name, accumulator))
	}
	return strings.Join(fields, ", "), mends
}

func (s *sketch) shorthand() {
	switch upTo(s.t, 3) {
	case 0:
		s.count()
	case 1:
		s.add(`{"$sortByCount": "$g"}, {"$set": {"n": "$count", "k": "$_id"}}`)
		s.afterGroup(nil)
	default:
		var output string
		var mends []string
		if !oneIn(s.t, 3) {
			output, mends = s.accumulators(true)
			output = `, "output": {` + output + `}`
		}
		s.add(`{"$bucket": {"groupBy": "$n", "boundaries": [0, 2, 4, 8], "default": "x"%s}}`, output)
		s.afterGroup(mends)
		s.ordered = true
	}
}

func (s *sketch) count() {
	s.add(`{"$count": "n"}`)
	s.unique, s.ordered, s.grouped, s.rows = nil, true, true, 1
}
