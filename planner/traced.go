package planner

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// Traced returns a source segment's stages in a form whose output tells which
// source document it came from, so that many partitions can share one read.
// It reports false for stages that read other collections, which each partition
// must scope for itself, for those that would see the trace, and for those whose
// fields would come in another order.
func (s *Segment) Traced() ([]bson.Raw, bool) {
	if len(s.Joins) > 0 || s.hasLooseFieldOrder() {
		return nil, false
	}
	if s.Order != nil {
		return s.Stages, true
	}
	c := carrier{stages: []bson.Raw{carryIdentity}}
	err := c.add(s.Stages)
	return c.stages, err == nil
}

// Untrace takes an output of Traced apart, into the source's _id and a copy of what Stages would have given.
func (s *Segment) Untrace(traced bson.Raw) (id bson.RawValue, output bson.Raw) {
	if s.Order != nil {
		return traced.Lookup(TermOrder, CarryIdentity), slices.Clone(traced)
	}
	return traced.Lookup(Carry, CarryIdentity), raw.Without(traced, Carry)
}
