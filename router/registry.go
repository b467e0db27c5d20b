package router

import (
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

var noPartition = keyOf(view.NoPartition)

func keyOf(partition view.Partition) PartitionKey { return PartitionKey(value.Key(partition.Value())) }

// registry has every view as it is defined at the frontier.
type registry struct {
	options planner.Options
	catalog guard.Catalog
	entries map[view.ID]*entry
	// partitions has each one's views, in the order in which they came to their targets.
	partitions map[PartitionKey][]*entry
	// unarranged are the partitions that changed since the last arrange.
	unarranged map[PartitionKey]bool
	// plans lets views with the same pipeline share a plan.
	plans map[string]*planner.Plan
	// readers and writers have the views that read and that write each collection.
	readers map[string]*readers
	writers map[string]map[view.ID]*entry
	// instances has those of each template. unfaithful are the templates with one that differs or is missing.
	instances  map[view.ID]map[PartitionKey]*entry
	unfaithful map[view.ID]bool
	// share is the partitions whose views take events.
	share share
}

type entry struct {
	partition PartitionKey
	// planned is the view by itself, and malformed is its parse error.
	planned   planner.View
	malformed error
	// view is planned, placed among the others. It is nil until arrange.
	view *planner.View
	// status is as last read. Of later commits it follows the generation and state.
	status view.Status
}

func newRegistry(options planner.Options) *registry {
	return &registry{
		options: options, entries: map[view.ID]*entry{}, partitions: map[PartitionKey][]*entry{}, unarranged: map[PartitionKey]bool{},
		plans: map[string]*planner.Plan{}, readers: map[string]*readers{}, writers: map[string]map[view.ID]*entry{},
		instances: map[view.ID]map[PartitionKey]*entry{}, unfaithful: map[view.ID]bool{},
	}
}

// sources lists the collections whose document events are wanted.
func (r *registry) sources() []string { return slices.Sorted(maps.Keys(r.readers)) }

func (r *registry) setCatalog(catalog guard.Catalog) {
	r.catalog = catalog
	clear(r.plans)
	for _, e := range r.entries {
		r.plan(e)
	}
}

func (r *registry) plan(e *entry) {
	r.unarranged[e.partition] = true
	switch {
	case r.isOrphan(e):
		e.planned.Plan, e.planned.Fault = nil, planner.ErrOrphan
	case e.malformed != nil:
		e.planned.Plan, e.planned.Fault = nil, e.malformed
	default:
		// A panic, in a caller's Scope too, is the fault of this view alone.
		e.planned.Plan = nil
		e.planned.Fault = panics.AsError(func() (err error) {
			e.planned.Plan, err = r.planFor(e.planned.Definition)
			return err
		})()
	}
}

func (r *registry) planFor(definition view.Definition) (*planner.Plan, error) {
	if definition.Template {
		definition.Target, _ = definition.Fields.Lookup("targetCollection").StringValueOK()
		options := r.options
		options.Scope = nil // It is for the instances, which have partitions.
		plan, err := planner.New(definition, r.catalog, options)
		if err != nil {
			return nil, err
		}
		return plan.ForTemplate(definition.Collections[0], options.Layout, r.catalog), nil
	}
	var shape []byte
	for name, v := range raw.Fields(definition.Fields) {
		if name != r.options.Layout.PartitionField {
			shape = raw.Append(shape, name, v)
		}
	}
	if plan := r.plans[string(shape)]; plan != nil {
		return plan, nil
	}
	if len(r.plans) > 2*len(r.entries)+100 { // Most are of definitions that are gone.
		clear(r.plans)
	}
	plan, err := planner.New(definition, r.catalog, r.options)
	if err == nil && !plan.Prescoped {
		r.plans[string(shape)] = plan
	}
	return plan, err
}

// reload replaces all views.
func (r *registry) reload(docs []bson.Raw) {
	gone := maps.Clone(r.entries)
	for _, doc := range docs {
		delete(gone, view.IDOf(doc.Lookup("_id")))
		r.put(doc)
	}
	for id := range gone {
		r.remove(id)
	}
	for _, entries := range r.partitions {
		slices.SortStableFunc(entries, func(a, b *entry) int { return a.planned.Lateness(a.status) - b.planned.Lateness(b.status) })
	}
}

func (r *registry) put(doc bson.Raw) {
	definition, malformed := r.options.Layout.ParseDefinition(doc)
	if definition.Template {
		definition.Target = "" // It has no rows of its own.
	}
	id, partition := definition.ID, keyOf(definition.Partition)
	e := r.entries[id]
	if e == nil || e.partition != partition || e.planned.Target != definition.Target {
		r.remove(id)
		e = &entry{partition: partition}
		r.entries[id], r.partitions[partition] = e, append(r.partitions[partition], e)
		if r.writers[definition.Target] == nil {
			r.writers[definition.Target] = map[view.ID]*entry{}
		}
		r.writers[definition.Target][id] = e
	}
	e.planned.Definition, e.malformed, e.status = definition, malformed, r.options.Layout.ParseStatus(doc)
	r.plan(e)
	r.linkInstance(id, e)
	r.replanInstances(id)
}

func (r *registry) remove(id view.ID) {
	e := r.entries[id]
	if e == nil {
		return
	}
	r.unindex(e)
	delete(r.entries, id)
	if delete(r.writers[e.planned.Target], id); len(r.writers[e.planned.Target]) == 0 {
		delete(r.writers, e.planned.Target)
	}
	r.partitions[e.partition] = slices.DeleteFunc(r.partitions[e.partition], func(other *entry) bool { return other == e })
	r.unarranged[e.partition] = true
	r.linkInstance(id, nil)
	r.replanInstances(id)
}

// arrange orders the partitions that changed, and has each view that is not as it was run in full.
func (r *registry) arrange(batch *Batch) {
	if len(r.unarranged) > 0 && len(r.partitions[noPartition]) > 0 {
		r.unarranged[noPartition] = true // Its views read the targets of all others.
	}
	for partition := range r.unarranged {
		var planned []planner.View
		views := []*planner.View{}
		for _, e := range r.partitions[partition] {
			if e.planned.Template {
				views = append(views, new(e.planned))
			} else {
				planned = append(planned, e.planned)
			}
		}
		var outside func(string) []view.ID
		if partition == noPartition {
			outside = r.partitionedWriters
		}
		views = append(views, planner.Arrange(planned, outside)...)
		for i, v := range views {
			e := r.entries[v.ID]
			if e.view == nil || !e.view.Same(v) {
				r.unindex(e)
				e.view = v
				r.index(e)
				batch.change(e).Collapse("the view is new or was redefined")
			}
			views[i] = e.view
		}
		if batch.delivery(partition).Views = views; len(views) == 0 {
			delete(r.partitions, partition)
		}
	}
	clear(r.unarranged)
	r.mendTemplates(batch)
}

func (r *registry) partitionedWriters(collection string) (ids []view.ID) {
	for id, e := range r.writers[collection] {
		if e.partition != noPartition {
			ids = append(ids, id)
		}
	}
	return ids
}
