package history

import (
	"fmt"
	"strings"
)

// shape is a view that each partition has. Its target has its name.
type shape struct {
	name string
	// sources are given as a JSON list, and stages as one without its brackets.
	sources, stages string
	// follows names the views that it reads, if it reads nothing else. Its rows
	// for a time are committed after theirs, so they are held against unchained:
	// the same result as one pipeline over entries.
	follows   []string
	unchained string
	// numericKey means that the server may spell a row's _id as any of its documents do.
	numericKey bool
}

const (
	sums   = `{"$group": {"_id": "$kind", "n": {"$sum": 1}, "total": {"$sum": "$amount"}}}`
	counts = `{"$match": {"amount": {"$gt": 1}}}, {"$group": {"_id": "$kind", "large": {"$count": {}}}}`
	crowds = `{"$group": {"_id": {"$gt": ["$n", 1]}, "kinds": {"$sum": 1}, "n": {"$sum": "$n"}}}`
	asRows = `{"$set": {"_id": {"id": "$_id"}}}`
	merge  = `{"$group": {"_id": "$_id.id", "n": {"$sum": "$n"}, "large": {"$sum": "$large"}}}`
	pick   = `{"$match": {"_id.id": true}}, {"$project": {"_id": 0, "kinds": 1}}`
)

func stages(list ...string) string { return strings.Join(list, ", ") }

var shapes = []shape{
	{name: "sums", sources: `["entries"]`, stages: sums},
	{name: "counts", sources: `["entries"]`, stages: counts},
	{name: "means", sources: `["entries"]`, stages: `{"$group": {"_id": "$rank", "mean": {"$avg": "$amount"}}}`, numericKey: true},
	{name: "tags", sources: `["entries"]`, stages: `{"$unwind": "$tags"}, {"$project": {"tags": 1, "amount": 1}}`},
	{name: "failing", sources: `["entries"]`, stages: `{"$project": {"share": {"$divide": [12, {"$ifNull": ["$parts", 1]}]}}}`},
	{name: "joined", sources: `["entries", "kinds"]`, stages: `{"$lookup": {"from": "kinds", "localField": "kind", "foreignField": "kind", "as": "of"}},
		{"$project": {"matches": {"$size": "$of"}}}`},
	{name: "crowds", sources: `["sums"]`, stages: crowds, follows: []string{"sums"}, unchained: stages(sums, crowds)},
	{name: "crowded", sources: `["crowds"]`, stages: pick, follows: []string{"crowds"}, unchained: stages(sums, crowds, asRows, pick)},
	{
		name: "diamond", sources: `["sums", "counts"]`, stages: stages(`{"$unionWith": "counts"}`, merge), follows: []string{"sums", "counts"},
		unchained: stages(sums, `{"$unionWith": {"coll": "entries", "pipeline": [`+counts+`]}}`, asRows, merge),
	},
	{name: "mixed", sources: `["kinds", "counts"]`, stages: `{"$lookup": {"from": "counts", "localField": "kind", "foreignField": "_id.id", "as": "of"}},
		{"$project": {"large": {"$sum": "$of.large"}}}`},
}

// document returns the shape as a view of a partition, which is given as JSON.
func (s shape) document(partition string) string {
	return fmt.Sprintf(`{"_id": %q, "_part": %s, "collections": %s, "pipeline": [%s], "targetCollection": %q}`,
		viewName(s.name, partition), partition, s.sources, s.stages, s.name)
}

func viewName(shape, partition string) string { return shape + " of " + strings.Trim(partition, `"`) }
