package guard

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
	"github.com/actorview/actorview/view"
)

// Scope is the part of a database that a pipeline may see.
type Scope struct {
	// PartitionField is the path that holds a document's partition.
	PartitionField string
	// Partition is the one to read. With view.NoPartition, collections are read whole.
	Partition view.Partition
	// Shared names the real collections that every partition reads whole. The
	// name of a MongoDB view has no effect here, since Check has replaced it.
	Shared []string
	// Generations limits each source that is a view's target to the rows of the
	// listed generations. An empty list leaves no rows.
	Generations map[string][]bson.ObjectID
	// Collated must be set when the query runs under a collation other than the
	// simple one, which could take two partitions for equal.
	Collated bool
}

// Apply returns the stages with every read scoped. They must have passed
// [Check], or be derived from stages that have. With an empty collection they
// follow a $documents that the caller adds, and only nested reads are scoped.
//
// The result begins with a $match, or with the $geoNear that the stages began with.
func (s Scope) Apply(collection string, stages []bson.Raw) []bson.Raw {
	return scoper{Scope: s, read: fields.Read(collection, stages)}.pipeline(collection, stages)
}

type scoper struct {
	Scope
	read map[string]fields.Set
}

func (s scoper) pipeline(collection string, stages []bson.Raw) []bson.Raw {
	scoped := make([]bson.Raw, 0, len(stages)+2)
	for _, stage := range stages {
		scoped = append(scoped, s.nested(stage)...)
	}
	if collection == "" {
		return scoped
	}

	filter, hidden := s.filter(collection), bookkeeping
	switch first := firstStageName(scoped); {
	case first == "$geoNear":
		_, near := parseStage(scoped[0])
		scoped[0] = near.restricted("query", filter).stage(first)
		hidden = bookkeepingExcept(near.text("distanceField"), near.text("includeLocs"))
	case first == "$match" && searchesText(raw.Embed(scoped[0])):
		scoped[0] = raw.Encode(parseSpec(raw.Embed(scoped[0])).restricted(first, filter).document())
	default:
		scoped = slices.Insert(scoped, 0, raw.Doc("$match", filter))
	}
	if seesBookkeeping(s.read[collection]) {
		return hideBookkeeping(scoped, hidden)
	}
	return scoped
}

// nested scopes the reads that one stage makes itself.
func (s scoper) nested(stage bson.Raw) []bson.Raw {
	switch name, _ := raw.First(stage); name {
	case "$lookup", "$unionWith":
		_, sub := parseStage(stage)
		stages := sub.stages()
		if sub.has("from") && slices.Contains(bookkeeping, topField(sub.text("foreignField"))) && canCorrelate(sub) {
			sub, stages = correlate(sub, stages) // the join must come after the field is hidden
		}
		return []bson.Raw{sub.withStages(s.pipeline(sub.text(sourceOption(name)), stages)).stage(name)}
	case "$graphLookup":
		_, graph := parseStage(stage)
		from := graph.text("from")
		scoped := []bson.Raw{graph.restricted("restrictSearchWithMatch", s.filter(from)).stage(name)}
		if as := graph.text("as"); aString.fits(graph.get("as")) && seesBookkeeping(s.read[from]) {
			scoped = append(scoped, hideBookkeepingIn(as, bookkeepingExcept(graph.text("depthField"))))
		}
		return scoped
	case "$facet":
		_, branches := parseStage(stage)
		for i, branch := range branches {
			stages, _ := raw.Documents(branch.value)
			branches[i].value = raw.Value(s.pipeline("", stages))
		}
		return []bson.Raw{branches.stage(name)}
	default:
		return []bson.Raw{stage}
	}
}

// searchesText reports whether a $match holds $text, which must stay in the first stage.
func searchesText(v bson.RawValue) bool {
	for name, child := range raw.Children(v) {
		if name == "$text" || name != "$expr" && searchesText(child) {
			return true
		}
	}
	return false
}

var isArray = raw.Doc("$type", "array")

// filter selects the visible documents of a collection. It is a plain query with
// no expression in it: indexes serve it, and no variable can change its meaning.
func (s Scope) filter(collection string) bson.Raw {
	var filter bson.D
	if !s.Partition.IsNone() && !slices.Contains(s.Shared, collection) {
		value := s.Partition.Value()
		condition := raw.D("$eq", value, "$not", isArray)
		if text, ok := value.StringValueOK(); ok && s.Collated {
			condition = append(condition, bson.E{Key: "$regex", Value: exactly(text)})
		}
		filter = append(filter, bson.E{Key: s.PartitionField, Value: condition})
		for i, char := range s.PartitionField {
			if char == '.' {
				filter = append(filter, bson.E{Key: s.PartitionField[:i], Value: raw.D("$not", isArray)})
			}
		}
	}
	if generations, isTarget := s.Generations[collection]; isTarget {
		listed := append([]bson.ObjectID{}, generations...)
		filter = append(filter, bson.E{Key: view.GenerationField, Value: raw.D("$in", listed)})
	}
	return raw.Encode(append(filter, notDeleted))
}

// exactly returns a pattern that matches one string. Patterns ignore collation.
func exactly(text string) string {
	var pattern strings.Builder
	pattern.WriteString(`\A`)
	for _, b := range []byte(text) {
		if b < utf8.RuneSelf {
			fmt.Fprintf(&pattern, `\x%02x`, b)
		} else {
			pattern.WriteByte(b)
		}
	}
	pattern.WriteString(`\z`)
	return pattern.String()
}
