package pipelines

import (
	"fmt"
	"strings"

	"pgregory.net/rapid"
)

const (
	smallSource = 12
	// largeSource is enough to exhaust the leaders that a group keeps.
	largeSource = 260
	// sharedSource is read whole by every partition.
	sharedSource = "s"
)

var sources = []string{"a", "b", "c", sharedSource}

// drawNumber gives numbers whose sums are exact in any order.
func drawNumber(t *rapid.T) string {
	return fmt.Sprintf(pick(t, `%d`, `%d`, `{"$numberLong": "%d"}`, `%d.0`, `%d.25`), upTo(t, 8))
}

func drawScalarKey(t *rapid.T) string {
	if oneIn(t, 5) {
		return pick(t, `null`, `"x"`)
	}
	return fmt.Sprintf(pick(t, `%d`, `%d`, `%d`, `{"$numberLong": "%d"}`, `%d.0`, `{"$numberDecimal": "%d"}`), upTo(t, 4))
}

func drawKey(t *rapid.T) string {
	if oneIn(t, 4) {
		return drawArray(t, drawScalarKey)
	}
	return drawScalarKey(t)
}

func drawArray(t *rapid.T, element func(*rapid.T) string) string {
	elements := make([]string, upTo(t, 3))
	for i := range elements {
		elements[i] = element(t)
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

// field is a field of the sources' documents. Any of them can be missing.
type field struct {
	name string
	draw func(*rapid.T) string
}

var (
	keyField    = field{"k", drawKey}
	numberField = field{"n", drawNumber}
	// drawFields is the shape of all documents. Only g has one spelling for each value, and is never an array.
	drawFields = []field{
		{"_part", func(t *rapid.T) string {
			return pick(t, `"p"`, `"p"`, `"p"`, `"p"`, `"p"`, `"p"`, `"q"`, `"q"`, `"decoy"`, `["p"]`)
		}},
		keyField, numberField,
		{"g", func(t *rapid.T) string { return pick(t, `1`, `1`, `1`, `2`, `"x"`, `null`) }},
		{"o", func(t *rapid.T) string { return drawObject(t, keyField) }},
		{"items", func(t *rapid.T) string {
			return drawArray(t, func(t *rapid.T) string { return drawObject(t, field{"k", drawScalarKey}, numberField) })
		}},
	}
)

func drawObject(t *rapid.T, fields ...field) string {
	var present []string
	for _, f := range fields {
		if f.name == "_id" || !oneIn(t, 10) {
			present = append(present, fmt.Sprintf(`%q: %s`, f.name, f.draw(t)))
		}
	}
	return "{" + strings.Join(present, ", ") + "}"
}

func drawDocument(t *rapid.T, id int) string {
	return drawObject(t, append([]field{{"_id", func(*rapid.T) string { return fmt.Sprint(id) }}}, drawFields...)...)
}

func drawInsert(t *rapid.T, source string, size int) string {
	docs := make([]string, size)
	for id := range docs {
		docs[id] = drawDocument(t, id)
	}
	return fmt.Sprintf(`{"insert": %q, "documents": [%s]}`, source, strings.Join(docs, ", "))
}

// drawWrite gives a command that changes one source.
func drawWrite(t *rapid.T, sizes map[string]int) string {
	source := pick(t, append([]string{"a", "a"}, sources...)...)
	size := sizes[source]
	id := pick(t, upTo(t, size-1), upTo(t, 4))
	filter, limit := fmt.Sprintf(`{"_id": %d}`, id), 1
	if oneIn(t, 6) || size > smallSource && oneIn(t, 2) {
		limit = 0
		filter = pick(t, `{"n": {"$gte": 4}}`, `{"n": {"$not": {"$gte": 5}}}`, `{"g": 2}`,
			fmt.Sprintf(`{"_id": {%q: %d}}`, pick(t, "$lt", "$gt"), upTo(t, size)))
	}
	var update string
	switch f, kind := pick(t, append([]field{keyField, numberField}, drawFields...)...), upTo(t, 9); {
	case kind <= 1:
		return fmt.Sprintf(`{"delete": %q, "deletes": [{"q": %s, "limit": %d}]}`, source, filter, limit)
	case kind <= 4 && limit == 1:
		update = drawDocument(t, id) + `, "upsert": true`
	case kind == 5:
		update = fmt.Sprintf(`{"$unset": {%q: 1}}, "multi": true`, f.name)
	default:
		update = fmt.Sprintf(`{"$set": {%q: %s}}, "multi": true`, f.name, f.draw(t))
	}
	return fmt.Sprintf(`{"update": %q, "updates": [{"q": %s, "u": %s}]}`, source, filter, update)
}

// burst is commands that follow one another with no wait for the engine.
type burst struct {
	commands    []string
	transaction bool
}

func drawHistory(t *rapid.T, sizes map[string]int) (history []burst) {
	indexed := oneIn(t, 2)
	for range 4 + upTo(t, 8) {
		if indexed && oneIn(t, 3) {
			keys := pick(t, `"k": -1`, `"k": 1, "g": -1`, `"_part": 1, "n": -1`, `"g": 1, "n": -1`, `"items.k": -1`, `"o.k": 1`)
			history = append(history, burst{commands: []string{
				fmt.Sprintf(`{"createIndexes": %q, "indexes": [{"key": {%s}, "name": %[2]q}]}`, pick(t, sources...), keys),
			}})
		}
		b := burst{transaction: oneIn(t, 3)}
		for range 1 + upTo(t, 4) {
			b.commands = append(b.commands, drawWrite(t, sizes))
		}
		history = append(history, b)
	}
	return history
}
