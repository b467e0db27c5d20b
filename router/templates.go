package router

import (
	"slices"

	"github.com/actorview/actorview/view"
)

// A template is kept like a view with no partition, whose runs write its
// instances in place of rows. The registry tells when one is due.

// linkInstance follows a view whose _id has the form of an instance's. e is nil once it is removed.
func (r *registry) linkInstance(id view.ID, e *entry) {
	template, partition, ok := id.Template()
	if !ok {
		return
	}
	if r.instances[template] == nil {
		r.instances[template] = map[PartitionKey]*entry{}
	}
	if e != nil {
		r.instances[template][keyOf(partition)] = e
	} else if delete(r.instances[template], keyOf(partition)); len(r.instances[template]) == 0 {
		delete(r.instances, template)
	}
	t := r.template(template)
	if t != nil && (e == nil || e.planned.IsInstance() && !slices.Equal(e.planned.Fields, r.options.Layout.InstanceFields(t.planned.Definition, partition))) {
		r.unfaithful[template] = true
	}
}

func (r *registry) template(id view.ID) *entry {
	if e := r.entries[id]; e != nil && e.planned.Template {
		return e
	}
	return nil
}

func (r *registry) isOrphan(e *entry) bool {
	template, _, _ := e.planned.ID.Template()
	of := r.entries[template]
	// A view that is malformed may be a template with a typing mistake.
	return e.planned.IsInstance() && (of == nil || !of.planned.Template && of.malformed == nil)
}

// replanInstances follows a view's becoming a template, or ceasing to be one.
func (r *registry) replanInstances(template view.ID) {
	for _, instance := range r.instances[template] {
		r.plan(instance)
	}
}

// mendTemplates runs those whose instances were edited or removed.
func (r *registry) mendTemplates(batch *Batch) {
	for id := range r.unfaithful {
		if t := r.template(id); t != nil {
			batch.change(t).Collapse("an instance was edited or removed")
		}
	}
	clear(r.unfaithful)
}

// isCovered reports whether a changed document is of no interest to a template,
// since it is in no partition or in one that has its instance.
func (r *registry) isCovered(e *entry, d *document) bool {
	return e.view.Template && d.after.known &&
		(!d.after.exists || d.after.partition == noPartition || r.instances[e.view.ID][d.after.partition] != nil)
}
