package guard

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
	"github.com/actorview/actorview/view"
)

// Scope is the part of a database that a pipeline may see.
type Scope struct {
	// PartitionField is the top-level field that holds a document's partition.
	PartitionField string
	// Partition is the one to read. With view.NoPartition, collections are read whole.
	Partition view.Partition
	// Shared names the real collections that every partition reads whole. The
	// name of a MongoDB view has no effect here, since Check has replaced it.
	Shared []string
	// Generations limits each source that is a view's target to the rows of the
	// listed generations. An empty list leaves no rows.
	Generations map[string][]bson.ObjectID
	// PlainToo also lets through those sources' documents that are no view's rows.
	// To a reader of all partitions, a target can be another partition's source.
	PlainToo bool
	// Collated must be set when the query runs under a collation other than the
	// simple one, which could take two partitions for equal.
	Collated bool
	// FilterAfter scopes a stage that JoinsByID after its fetch, which takes less
	// than half the time. But other partitions' documents then count towards the
	// server's limit on what one document joins. So on any error, the caller must
	// run the pipeline without this, and show only that run's result.
	FilterAfter bool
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
	scoped, hidden := make([]bson.Raw, 0, len(stages)+2), bookkeeping
	switch first := firstStageName(stages); {
	case collection == "":
	case first == "$geoNear":
		_, near := parseStage(stages[0])
		hidden = bookkeepingExcept(near.text("distanceField"), near.text("includeLocs"))
		scoped, stages = append(scoped, s.restrict(collection, near, "query").stage(first)), stages[1:]
	case first == "$match" && searchesText(raw.Embed(stages[0])):
		match := s.restrict(collection, parseSpec(raw.Embed(stages[0])), first)
		scoped, stages = append(scoped, raw.Encode(match.document())), stages[1:]
	default:
		scoped = append(scoped, raw.Doc("$match", s.filter(collection)))
	}
	for _, stage := range stages {
		scoped = append(scoped, s.stage(stage)...)
	}
	if collection != "" && seesBookkeeping(s.read[collection]) {
		return hideBookkeeping(scoped, hidden)
	}
	return scoped
}

// stage scopes the reads that one stage makes itself.
func (s scoper) stage(stage bson.Raw) []bson.Raw {
	switch name, _ := raw.First(stage); name {
	case "$match":
		return fenced(stage)
	case "$lookup", "$unionWith":
		if s.FilterAfter && JoinsByID(stage) {
			return s.joinThenFilter(stage)
		}
		_, sub := parseStage(stage)
		stages := sub.stages()
		if sub.has("from") && slices.Contains(bookkeeping, topField(sub.text("foreignField"))) && canCorrelate(sub) {
			sub, stages = correlate(sub, stages) // the join must come after the field is hidden
		}
		return []bson.Raw{sub.withStages(s.pipeline(sub.text(sourceOption(name)), stages)).stage(name)}
	case "$graphLookup":
		_, graph := parseStage(stage)
		from := graph.text("from")
		scoped := []bson.Raw{s.restrict(from, graph, "restrictSearchWithMatch").stage(name)}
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
