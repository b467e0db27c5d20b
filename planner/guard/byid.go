package guard

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// JoinsByID reports whether a stage is a $lookup that does nothing but fetch
// documents by _id, into a top-level field.
func JoinsByID(stage bson.Raw) bool {
	name, join := parseStage(stage)
	as := join.text("as")
	return name == "$lookup" && join.text("from") != "" && join.text("foreignField") == "_id" && !join.has("pipeline") && !join.has("let") &&
		as != "" && !strings.ContainsAny(as, ".$")
}

// joinThenFilter scopes such a stage by filtering what it has fetched. The
// server has a quick way for a query on _id alone, and plans any other anew for each document.
func (s scoper) joinThenFilter(stage bson.Raw) []bson.Raw {
	name, join := parseStage(stage)
	from, as := join.text("from"), join.text("as")
	// With a pipeline it runs in the same query engine as other scoped joins do.
	scoped := []bson.Raw{
		join.withStages(nil).stage(name),
		raw.Doc("$set", raw.D(as, raw.D("$filter", raw.D("input", "$$ROOT."+as, "cond", s.visible(from, "$$this"))))),
	}
	if seesBookkeeping(s.read[from]) {
		scoped = append(scoped, hideBookkeepingIn(as, bookkeeping))
	}
	return scoped
}
