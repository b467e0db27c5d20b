package router

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

var (
	documentOperations = []string{"insert", "update", "replace", "delete"}
	catalogOperations  = []string{"create", "modify", "drop", "rename", "dropDatabase", "invalidate"}
)

// event is as little of a change event as routing needs. The server cuts it
// down, so that no document, however large, has to fit into the stream.
type event struct {
	time       bson.Timestamp
	operation  string
	collection string
	// renamedTo is the collection that a rename replaces.
	renamedTo string
	id        bson.RawValue
	// before and after are the partition fields of the pre-image and the new
	// document: null if those lack one, and zero if the event has no such document.
	before, after bson.RawValue
	// paths are what an update set, removed or truncated.
	paths []string
	// session and status are of writes to the views collection.
	session, status bson.RawValue
	// key is the shard key with the id. It and inTransaction are told only on a sharded cluster.
	key           bson.RawValue
	inTransaction bool
}

// mayMove reports whether a document event can change which partition has the document.
func (e event) mayMove(partitionField string) bool {
	return e.operation != "update" || slices.ContainsFunc(e.paths, func(path string) bool {
		top, _, _ := strings.Cut(path, ".")
		return top == partitionField
	})
}

// eventProjection must not be able to fail: an error on one event would end the stream for good.
func eventProjection(layout view.Layout, sharded bool) bson.D {
	partitionOf := func(document string, otherwise any) bson.D {
		isDocument := raw.D("$eq", bson.A{raw.D("$type", document), "object"})
		partition := raw.D("$ifNull", bson.A{document + "." + layout.PartitionField, nil})
		return raw.D("$cond", bson.A{isDocument, partition, otherwise})
	}
	ofViews := func(v string) bson.D {
		return raw.D("$cond", bson.A{raw.D("$eq", bson.A{"$ns.coll", layout.ViewsCollection}), v, "$$REMOVE"})
	}
	updated := raw.D("$map", raw.D("input", raw.D("$objectToArray", "$updateDescription.updatedFields"), "in", "$$this.k"))
	var ofShards bson.D
	var withoutImage any = "$$REMOVE"
	if sharded {
		ofShards = raw.D("key", "$documentKey", "transaction", "$txnNumber")
		// Where the shard key has the partition field, a delete tells it.
		withoutImage = raw.D("$cond", bson.A{raw.D("$eq", bson.A{"$operationType", "delete"}), "$documentKey." + layout.PartitionField, "$$REMOVE"})
	}
	return append(ofShards, raw.D(
		"time", "$clusterTime", "op", "$operationType", "coll", "$ns.coll", "renamedTo", "$to.coll", "id", "$documentKey._id",
		"before", partitionOf("$fullDocumentBeforeChange", withoutImage), "after", partitionOf("$fullDocument", "$$REMOVE"),
		"paths", raw.D("$concatArrays", bson.A{updated, "$updateDescription.removedFields", "$updateDescription.truncatedArrays.field"}),
		"session", ofViews("$lsid.id"), "status", ofViews("$updateDescription.updatedFields."+layout.StatusField),
	)...)
}

func parseEvent(doc bson.Raw) (e event) {
	for name, v := range raw.Fields(doc) {
		switch name {
		case "time":
			e.time.T, e.time.I, _ = v.TimestampOK()
		case "op":
			e.operation, _ = v.StringValueOK()
		case "coll":
			e.collection, _ = v.StringValueOK()
		case "renamedTo":
			e.renamedTo, _ = v.StringValueOK()
		case "id":
			e.id = v
		case "before":
			e.before = v
		case "after":
			e.after = v
		case "paths":
			for _, path := range raw.Children(v) {
				e.paths = append(e.paths, path.StringValue())
			}
		case "session":
			e.session = v
		case "status":
			e.status = v
		case "key":
			e.key = v
		case "transaction":
			e.inTransaction = true
		}
	}
	return e
}
