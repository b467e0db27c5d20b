package flow

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Delta is a change of a multiset of documents.
type Delta struct {
	Removed, Added []bson.Raw
}

// IsEmpty reports whether nothing changed.
func (d Delta) IsEmpty() bool { return len(d.Removed) == 0 && len(d.Added) == 0 }

// net drops the documents that were removed and added again, byte for byte.
func (d Delta) net() Delta {
	if len(d.Removed) == 0 || len(d.Added) == 0 {
		return d
	}
	removed := tally(d.Removed)
	added := slices.DeleteFunc(slices.Clone(d.Added), removed.take)
	return Delta{Added: added, Removed: slices.DeleteFunc(slices.Clone(d.Removed), func(doc bson.Raw) bool { return !removed.take(doc) })}
}

// multiset counts documents by their bytes.
type multiset map[string]int

func tally(docs []bson.Raw) multiset {
	counts := make(multiset, len(docs))
	for _, doc := range docs {
		counts[string(doc)]++
	}
	return counts
}

// take removes one copy of doc, and reports whether there was one.
func (m multiset) take(doc bson.Raw) bool {
	if m[string(doc)] == 0 {
		return false
	}
	m[string(doc)]--
	return true
}

// maxDeltaBytes bounds one side of a delta, which joins and $unwind can blow up.
const maxDeltaBytes = 64 << 20

// collectInto returns a visitor that copies documents into one side of a delta.
func collectInto(docs *[]bson.Raw) func(bson.Raw) error {
	bytes := 0
	return func(doc bson.Raw) error {
		if bytes += len(doc); bytes > maxDeltaBytes {
			return ErrCostly
		}
		*docs = append(*docs, slices.Clone(doc))
		return nil
	}
}
