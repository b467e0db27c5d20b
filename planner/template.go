package planner

import (
	"errors"

	"github.com/actorview/actorview/planner/fields"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// ErrOrphan is the Fault of an instance whose template is gone. Its run removes it.
var ErrOrphan = errors.New("the view's template is gone")

// ForTemplate returns the plan of the template itself, given that of its
// instances. It watches only the partitions of the first source's documents.
func (p *Plan) ForTemplate(layout view.Layout, catalog guard.Catalog) *Plan {
	partition := fields.Set{}.With(layout.PartitionField)
	return &Plan{
		Query: guard.Query{Collection: p.Query.Collection}, Mode: p.Mode, Hash: p.Hash, Clocked: catalog[p.Query.Collection].TimeSeries,
		Watches: map[string]Watch{p.Query.Collection: {Reads: partition, Wakes: partition}},
	}
}
