package router

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// readers are the views that take one source's events.
type readers struct {
	byPartition map[PartitionKey][]*entry
	// ofAll read the documents of every partition.
	ofAll map[*entry]bool
	// plans counts the readers that have each plan.
	plans map[*planner.Plan]int
}

func (r *readers) isPartitioned() bool { return r != nil && len(r.byPartition) > 0 }

// each visits the views that can see a document, and tells at which ends of its change.
func (r *readers) each(d *document, visit func(e *entry, before, after bool)) {
	for e := range r.ofAll {
		visit(e, d.before.mayExist(), d.after.mayExist())
	}
	in := func(partition PartitionKey) {
		for _, e := range r.byPartition[partition] {
			visit(e, d.before.mayBeIn(partition), d.after.mayBeIn(partition))
		}
	}
	if !d.before.known || !d.after.known {
		for partition := range r.byPartition {
			in(partition)
		}
		return
	}
	if in(d.before.partition); d.after.partition != d.before.partition {
		in(d.after.partition)
	}
}

// takesEvents is false for a follower, which hears of changes from its upstream's runs.
func (r *registry) takesEvents(e *entry) bool {
	return e.view != nil && e.view.Runs() && !e.view.Follower && r.share.has(e.partition)
}

func (r *registry) index(e *entry) {
	if !r.takesEvents(e) {
		return
	}
	for source, watch := range e.view.Plan.Watches {
		of := r.readers[source]
		if of == nil {
			of = &readers{byPartition: map[PartitionKey][]*entry{}, ofAll: map[*entry]bool{}, plans: map[*planner.Plan]int{}}
			r.readers[source] = of
		}
		of.plans[e.view.Plan]++
		if watch.Shared || e.partition == noPartition {
			of.ofAll[e] = true
		} else {
			of.byPartition[e.partition] = append(of.byPartition[e.partition], e)
		}
	}
}

func (r *registry) unindex(e *entry) {
	if !r.takesEvents(e) {
		return
	}
	for source := range e.view.Plan.Watches {
		of := r.readers[source]
		delete(of.ofAll, e)
		of.byPartition[e.partition] = slices.DeleteFunc(of.byPartition[e.partition], func(other *entry) bool { return other == e })
		if len(of.byPartition[e.partition]) == 0 {
			delete(of.byPartition, e.partition)
		}
		if of.plans[e.view.Plan]--; of.plans[e.view.Plan] == 0 {
			delete(of.plans, e.view.Plan)
		}
		if len(of.plans) == 0 {
			delete(r.readers, source)
		}
	}
}

// matters reports whether any view, of whatever partition, could depend on a
// document event. One that does not costs no query.
func (r *registry) matters(e event) bool {
	of := r.readers[e.collection]
	if of == nil || len(e.paths) == 0 {
		return of != nil
	}
	for plan := range of.plans {
		if slices.ContainsFunc(e.paths, plan.Watches[e.collection].Reads.Touches) {
			return true
		}
	}
	return false
}

// isBystander reports whether a changed document is a row of a generation that
// the view does not read: one that is being written, or being removed.
func (r *registry) isBystander(e *entry, source string, id bson.RawValue) bool {
	if len(e.view.Upstream) == 0 {
		return false
	}
	partition, generation, isRow := rowKey(id)
	if !isRow || r.options.CustomIDs {
		return false
	}
	writers := r.partitions[whereaboutsOf(partition).partition]
	writes := func(w *entry) bool { return w.planned.Target == source }
	return slices.ContainsFunc(writers, writes) &&
		!slices.ContainsFunc(writers, func(w *entry) bool { return writes(w) && w.status.Generation == generation })
}

// noteStatus follows the commits of a view's keeper. The views that take a target's
// events run in full when its generation or its view's state changes. That
// cannot be told if the view was reread, which has brought in the new status.
func (r *registry) noteStatus(batch *Batch, id view.ID, stored bson.RawValue, reread bool) {
	e := r.entries[id]
	status, ok := stored.DocumentOK()
	if e == nil || !ok {
		return
	}
	generation, _ := status.Lookup("generation").ObjectIDOK()
	state, _ := status.Lookup("state").StringValueOK()
	if reread || generation != e.status.Generation || view.State(state) != e.status.State {
		e.status.Generation, e.status.State = generation, view.State(state)
		r.refreshDependants(batch, e)
	}
}

// disturb handles a status that someone else wrote.
func (r *registry) disturb(batch *Batch, id view.ID) {
	if e := r.entries[id]; e != nil {
		batch.change(e).Collapse("the view's status was written by someone else")
		r.refreshDependants(batch, e)
	}
}

func (r *registry) refreshDependants(batch *Batch, upstream *entry) {
	if of := r.readers[upstream.planned.Target]; of != nil {
		here := whereabouts{known: true, exists: true, partition: upstream.partition}
		of.each(&document{before: here, after: here}, func(e *entry, _, _ bool) {
			batch.change(e).Collapse("an upstream view changed its generation or state")
		})
	}
}

// refreshUsers has the views that read or write any of the collections run in full.
func (r *registry) refreshUsers(batch *Batch, reasons map[string]string) {
	for _, e := range r.entries {
		if !e.view.Runs() {
			continue
		}
		for collection, reason := range reasons {
			if _, reads := e.view.Plan.Watches[collection]; reads || e.view.Target == collection {
				batch.change(e).Collapse(reason)
			}
		}
	}
}

func (r *registry) refreshAll(batch *Batch, reason string) {
	for _, e := range r.entries {
		batch.change(e).Collapse(reason)
	}
}

// isFresh reports whether the stored rows came from the present definition, and
// so are right unless an event has reached the view since they were committed.
func (e *entry) isFresh() bool {
	v, s := e.view, e.status
	return v.Runs() && !v.Template && !v.Plan.Clocked && v.RefreshEvery == 0 && !v.Plan.Prescoped &&
		s.State == view.StateOK && !s.Paused && s.Lease == nil && s.Definition == v.Hash()
}
