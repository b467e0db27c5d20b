package planner

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/planner/fields"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// ErrOrphan is the Fault of an instance whose template is gone. Its run removes it.
var ErrOrphan = errors.New("the view's template is gone")

// ForTemplate returns the plan of the template itself, given that of its
// instances. It watches only the partitions of the first source's documents.
func (p *Plan) ForTemplate(first string, layout view.Layout, catalog guard.Catalog) *Plan {
	template := &Plan{Mode: p.Mode, Hash: p.Hash, Watches: map[string]Watch{}}
	partition := fields.Set{}.With(layout.PartitionField)
	// A MongoDB view has the documents of what it is on, and of what it unites with.
	var watch func(name string, stages []bson.Raw)
	watch = func(name string, stages []bson.Raw) {
		if c := catalog[name]; c.ViewOn != "" {
			watch(c.ViewOn, c.Pipeline)
		} else if name != "" {
			template.Watches[name], template.Clocked = Watch{Reads: partition, Wakes: partition}, template.Clocked || c.TimeSeries
		}
		for _, stage := range stages {
			if !stage.Lookup("$unionWith").IsZero() {
				watch(unionOf(stage))
			}
		}
	}
	watch(first, nil)
	return template
}
