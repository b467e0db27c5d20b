package router

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// news is a run of events, summed up by what each changed.
type news struct {
	from, to bson.Timestamp
	// documents has the changed documents of each source, by value.Key of their id.
	documents map[string]map[string]*document
	// replaced has the collections whose changes events do not list, with the reason.
	replaced       map[string]string
	catalogChanged bool
	// viewsReplaced means that the views collection or the database was dropped or replaced.
	viewsReplaced bool
	// edited are the views whose documents must be read again, in order.
	edited   []view.ID
	isEdited map[view.ID]bool
	// disturbed are the views whose status someone else may have written.
	disturbed map[view.ID]bool
	// redefined means that some view's definition may have changed.
	redefined bool
	// committed has the last status that each view's keeper wrote.
	committed map[view.ID]bson.RawValue
}

// document is the net change of one source document.
type document struct {
	id bson.RawValue
	// before and after are its partitions at the two ends of the news.
	before, after whereabouts
	// mayMove is false while only updates that spare the partition field have come.
	mayMove bool
	// repartitioned means that an update touched the partition field.
	repartitioned bool
	// paths are what its updates touched, unless whole is set.
	paths []string
	whole bool
}

// maxPaths is the most paths that are kept of one document's updates.
const maxPaths = 64

func (r *Router) gather(events []event, from, to bson.Timestamp) *news {
	n := &news{
		from: from, to: to, documents: map[string]map[string]*document{}, replaced: map[string]string{},
		isEdited: map[view.ID]bool{}, disturbed: map[view.ID]bool{}, committed: map[view.ID]bson.RawValue{},
	}
	for _, e := range events {
		if !slices.Contains(documentOperations, e.operation) {
			r.gatherCatalog(n, e)
			continue
		}
		if e.collection == r.layout.ViewsCollection {
			r.gatherView(n, e)
		}
		if !r.registry.matters(e) {
			continue
		}
		if !e.time.After(from) {
			n.replaced[e.collection] = "an event came after its cluster time was closed"
		}
		r.gatherDocument(n, e)
	}
	return n
}

func (r *Router) gatherCatalog(n *news, e event) {
	n.catalogChanged = true
	if e.operation == "create" || e.operation == "modify" {
		return // They change no document.
	}
	for _, name := range []string{e.collection, e.renamedTo} {
		n.replaced[name] = "the collection " + name + " was dropped or renamed"
	}
	n.viewsReplaced = n.viewsReplaced || e.collection == r.layout.ViewsCollection || e.renamedTo == r.layout.ViewsCollection || e.collection == ""
}

func (r *Router) gatherView(n *news, e event) {
	id := view.IDOf(e.id)
	touches := func(fields ...string) bool {
		return e.operation != "update" || slices.ContainsFunc(e.paths, func(path string) bool {
			top, _, _ := strings.Cut(path, ".")
			return slices.Contains(fields, top)
		})
	}
	// A replay cannot tell whether a commit's dependants have followed it.
	replaying := r.registry.share.replaying
	isOwn, redefines := r.own[string(e.session.Value)] && !replaying, touches(r.layout.DefinitionFields()...)
	n.redefined = n.redefined || redefines
	if !redefines && (isOwn || !replaying && !e.status.IsZero() && r.registry.isKeptElsewhere(id)) {
		n.committed[id] = e.status
		return
	}
	if touches(r.layout.StatusField) && !isOwn {
		n.disturbed[id] = true
		delete(n.committed, id)
	}
	if (n.disturbed[id] || redefines) && !n.isEdited[id] {
		n.edited, n.isEdited[id] = append(n.edited, id), true
	}
}

func (r *Router) gatherDocument(n *news, e event) {
	docs := n.documents[e.collection]
	if docs == nil {
		docs = map[string]*document{}
		n.documents[e.collection] = docs
	}
	key := value.Key(e.id)
	d := docs[key]
	if d == nil {
		d = &document{id: bson.RawValue{Type: e.id.Type, Value: slices.Clone(e.id.Value)}}
		docs[key] = d
	}
	if !d.mayMove && !d.before.known {
		if d.before = whereaboutsOf(e.before); e.operation == "insert" {
			d.before = nowhere
		}
		d.after = d.before
	}
	moves := slices.ContainsFunc(e.paths, func(path string) bool {
		top, _, _ := strings.Cut(path, ".")
		return top == r.layout.PartitionField
	})
	d.repartitioned = d.repartitioned || moves
	if e.operation != "update" || moves {
		if d.mayMove, d.after = true, whereaboutsOf(e.after); e.operation == "delete" {
			d.after = nowhere
		}
	}
	for _, path := range e.paths {
		if d.whole = d.whole || len(d.paths) == maxPaths; !d.whole && !slices.Contains(d.paths, path) {
			d.paths = append(d.paths, path)
		}
	}
	d.whole = d.whole || e.operation != "update" || len(e.paths) == 0
}

// deliver adds the news to the changes of the views that it reaches.
func (r *Router) deliver(n *news, batch *Batch) {
	for source, docs := range n.documents {
		readers := r.registry.readers[source]
		if readers == nil {
			continue
		}
		for key, d := range docs {
			readers.each(d, func(e *entry, before, after bool) {
				if !before && !after || r.registry.isBystander(e, source, d.id) || r.registry.isCovered(e, d) {
					return
				}
				if watch := e.view.Plan.Watches[source]; d.whole || slices.ContainsFunc(d.paths, watch.Reads.Touches) {
					changed := batch.change(e)
					changed.Add(source, key, change.Document{ID: d.id, Before: before, After: after})
					changed.Wakes = changed.Wakes || d.whole || slices.ContainsFunc(d.paths, watch.Wakes.Touches)
				}
			})
		}
	}
	if len(n.replaced) > 0 {
		r.registry.refreshUsers(batch, n.replaced)
	}
	if n.redefined && r.registry.share.replaying {
		r.registry.refreshAcross(batch, "an upstream view may have been deleted")
	}
	for id, status := range n.committed {
		r.registry.noteStatus(batch, id, status, n.isEdited[id])
	}
	for id := range n.disturbed {
		r.registry.disturb(batch, id)
	}
}
