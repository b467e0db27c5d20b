package planner

import (
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func planUnion(d draft, stage bson.Raw) (draft, string, error) {
	collection, stages := unionOf(stage)
	if collection == "" {
		return nil, "", errors.New("it reads no collection")
	}
	other, err := draft{{source: collection}}.applyAll(stages)
	if err != nil {
		return nil, "", err
	}
	return d.union(other), "each branch follows its own changes", nil
}

func unionOf(stage bson.Raw) (collection string, stages []bson.Raw) {
	_, spec := raw.First(stage)
	if name, ok := spec.StringValueOK(); ok {
		return name, nil
	}
	stages, _ = raw.Documents(field(spec, "pipeline"))
	return text(spec, "coll"), stages
}

// union puts the documents of other after those of d.
func (d draft) union(other draft) draft {
	first := 0
	for _, b := range d {
		first = max(first, b.rank+1)
	}
	both := slices.Concat(d, other)
	for i := len(d); i < len(both); i++ {
		both[i].rank += first
	}
	return both
}
