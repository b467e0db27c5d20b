package planner

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/raw"
)

// planFacet gathers each branch into a document of one field, and merges those.
func planFacet(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	var facets draft
	for name, v := range raw.Children(spec) {
		gathered, err := d.facet(v)
		if err != nil {
			return nil, "", fmt.Errorf("branch %q: %w", name, err)
		}
		facets = facets.union(over(gathered).then(raw.Doc("$replaceWith", raw.D(name, "$"+Bag))))
	}
	if len(facets) == 0 {
		return nil, "", errMalformed
	}
	merged, err := facets.fold(raw.Null, accumulated{name: "facets", spec: fold.Spec{Op: "$mergeObjects"}, argument: wholeDocument})
	if err != nil {
		return nil, "", err
	}
	return over(merged).then(raw.Doc("$replaceWith", "$facets")), "each branch follows the changed documents", nil
}

func (d draft) facet(pipeline bson.RawValue) (*Group, error) {
	stages, ok := raw.Documents(pipeline)
	if !ok {
		return nil, errMalformed
	}
	branch, err := d.applyAll(stages)
	if err != nil {
		return nil, err
	}
	return branch.gatherAll()
}
