package flow

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner"
)

// maxNarrowedKeys is the most keys that are worth sending to the server as a filter.
const maxNarrowedKeys = 10_000

// narrowing asks the server for only some of a segment's terms. More may come.
type narrowing struct {
	// keys are the group keys wanted. None means all.
	keys []bson.RawValue
	// leading is how many of the first terms are wanted. Zero means all.
	leading int
}

// leadingTerms is how many terms fill a group of leaders and show it that there
// are more, even when extra of them are left out.
func leadingTerms(plan *planner.Group, extra int) int {
	if plan.Leading == 0 {
		return 0
	}
	return fold.Kept(plan.Leading) + 1 + extra
}

// around wraps a source segment's scoped stages.
func (n narrowing) around(segment *planner.Segment, stages []bson.Raw) []bson.Raw {
	if n.leading > 0 {
		return slices.Concat(stages, []bson.Raw{segment.Order.Pushdown, raw.Doc("$limit", n.leading)})
	}
	if len(n.keys) == 0 || len(n.keys) > maxNarrowedKeys {
		return stages
	}
	if stored, ok := n.storedKeys(segment); ok {
		return slices.Concat([]bson.Raw{stored.match(segment.KeyOrigin)}, stages)
	}
	if len(n.keys) > 100 { // The server compares each term with each key.
		return stages
	}
	keys := slices.Clone(n.keys)
	for i, key := range keys {
		if isNullish(key) {
			keys[i] = raw.Null
		}
	}
	wanted := raw.D("$in", bson.A{raw.D("$ifNull", bson.A{"$" + planner.TermKey, nil}), raw.Literal(keys)})
	return slices.Concat(stages, []bson.Raw{raw.Doc("$match", raw.D("$expr", wanted))})
}

// storedKeys returns the values to look for at the segment's KeyOrigin. Null
// and arrays do not qualify: stages can make them from other stored values.
func (n narrowing) storedKeys(segment *planner.Segment) (*keySet, bool) {
	stored := &keySet{}
	for _, key := range n.keys {
		if segment.KeyField != "" {
			doc, _ := key.DocumentOK()
			key = doc.Lookup(segment.KeyField)
		}
		if isNullish(key) || key.Type == bson.TypeArray {
			return nil, false
		}
		stored.addValue(key)
	}
	return stored, segment.KeyOrigin != ""
}
