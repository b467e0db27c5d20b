package planner

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// The stages that the server itself defines as a $group.

var countDocuments = raw.D("$sum", 1)

func planCount(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	name, ok := spec.StringValueOK()
	if !ok || name == "_id" {
		return nil, "", errMalformed
	}
	return d.asGroup(raw.D("_id", nil, name, countDocuments), raw.Doc("$unset", "_id"))
}

func planSortByCount(d draft, stage bson.Raw) (draft, string, error) {
	_, key := raw.First(stage)
	return d.asGroup(raw.D("_id", key, "count", countDocuments), raw.Doc("$sort", raw.D("count", -1)))
}

func planBucket(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	by, bounds := field(spec, "groupBy"), elements(field(spec, "boundaries"))
	if by.IsZero() || len(bounds) < 2 {
		return nil, "", errMalformed
	}
	var branches bson.A
	for i, lower := range bounds[:len(bounds)-1] {
		within := bson.A{raw.D("$gte", bson.A{by, lower}), raw.D("$lt", bson.A{by, bounds[i+1]})}
		branches = append(branches, raw.D("case", raw.D("$and", within), "then", lower))
	}
	bucket := raw.D("branches", branches)
	if other := field(spec, "default"); !other.IsZero() {
		bucket = append(bucket, bson.E{Key: "default", Value: other})
	}
	group, output := raw.D("_id", raw.D("$switch", bucket)), field(spec, "output")
	if output.IsZero() {
		output = raw.Value(raw.D("count", countDocuments))
	}
	for name, accumulator := range raw.Children(output) {
		group = append(group, bson.E{Key: name, Value: accumulator})
	}
	return d.asGroup(group, raw.Doc("$sort", raw.D("_id", 1)))
}

func (d draft) asGroup(group bson.D, after bson.Raw) (draft, string, error) {
	next, how, err := planGroup(d, raw.Doc("$group", group))
	if err != nil {
		return nil, "", err
	}
	return next.then(after), how, nil
}
