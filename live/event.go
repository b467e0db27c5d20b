package live

import (
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// watchlist names the collections in use, beside those of the definitions.
type watchlist struct {
	targets, vias set[string]
}

func (w watchlist) covers(other watchlist) bool {
	for name := range other.targets {
		if !w.targets.has(name) {
			return false
		}
	}
	for name := range other.vias {
		if !w.vias.has(name) {
			return false
		}
	}
	return true
}

func (s set[T]) has(v T) bool {
	_, ok := s[v]
	return ok
}

// streamOptions asks for the events of the definitions and of a watchlist.
func streamOptions(layout view.Layout, watched watchlist, sharded bool) changes.Options {
	in := func(names ...string) bson.D { return raw.D("$in", append([]string{}, names...)) }
	vias, targets := slices.Sorted(maps.Keys(watched.vias)), slices.Sorted(maps.Keys(watched.targets))
	whole := append([]string{layout.ViewsCollection, view.SubscribablesCollection}, vias...)
	all := slices.Concat(whole, targets)
	wanted := bson.A{
		raw.D("ns.coll", in(whole...), "operationType", in("insert", "update", "replace", "delete")),
		raw.D("ns.coll", in(all...), "operationType", in("drop", "rename")),
		raw.D("to.coll", in(all...), "operationType", "rename"),
		raw.D("ns.coll", in(vias...), "operationType", "create"), // It could be a MongoDB view.
		raw.D("operationType", in("dropDatabase", "invalidate")),
		raw.D("ns.coll", layout.EngineCollection(), "operationType", in("insert", "update")), // For the markers.
	}
	if !sharded { // There, rows are read after each commit.
		// An insert outside a transaction is of a generation that is not current yet.
		wanted = append(wanted,
			raw.D("ns.coll", in(targets...), "operationType", in("update", "replace", "delete")),
			raw.D("ns.coll", in(targets...), "operationType", "insert", "txnNumber", raw.D("$exists", true)))
	}
	paths := raw.D("$concatArrays", bson.A{
		raw.D("$objectToArray", "$updateDescription.updatedFields"), "$updateDescription.removedFields", "$updateDescription.truncatedArrays"})
	setsOneField := raw.D("$eq", bson.A{raw.D("$size", raw.D("$ifNull", bson.A{paths, bson.A{}})), 1})
	ofViews := raw.D("$eq", bson.A{"$ns.coll", raw.Literal(layout.ViewsCollection)})
	return changes.Options{Strict: sharded, Match: raw.D("$or", wanted), Project: raw.D(
		"time", "$clusterTime", "op", "$operationType", "coll", "$ns.coll", "id", "$documentKey._id", "doc", "$fullDocument",
		"status", raw.D("$cond", bson.A{raw.D("$and", bson.A{ofViews, setsOneField}), "$updateDescription.updatedFields." + layout.StatusField, "$$REMOVE"}),
	)}
}

// event is a change of one document.
type event struct {
	time       bson.Timestamp
	operation  string
	collection string
	id         bson.RawValue
	// doc is the document afterwards, or nil if it is gone. For an update it must be read.
	doc bson.Raw
	// status is set in place of doc when an update wrote only a view's status.
	status bson.Raw
}

func parseEvent(from changes.Event) event {
	e := event{time: from.Time}
	for name, v := range raw.Fields(from.Doc) {
		switch name {
		case "op":
			e.operation, _ = v.StringValueOK()
		case "coll":
			e.collection, _ = v.StringValueOK()
		case "id":
			e.id = v
		case "doc":
			e.doc, _ = v.DocumentOK()
		case "status":
			e.status, _ = v.DocumentOK()
		}
	}
	return e
}

func (e event) isOfCatalog() bool { return e.id.IsZero() }

func (e event) needsRead() bool { return e.operation == "update" && e.status == nil }

// rowChange is an event of a target.
type rowChange struct {
	target string
	// id has the partition and generation, but for a deletion under a custom TargetID.
	id storedID
	// stored is nil for a deletion.
	stored bson.Raw
}

func parseRowChange(layout view.Layout, e event) rowChange {
	c := rowChange{target: e.collection, id: parseStoredID(e.id), stored: e.doc}
	if e.doc != nil {
		c.id.custom = false
		c.id.partition = keyOfPartition(e.doc.Lookup(layout.PartitionField))
		c.id.generation, _ = e.doc.Lookup(view.GenerationField).ObjectIDOK()
	}
	return c
}
