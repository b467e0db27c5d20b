package router

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// StorageMapping gives the partition of the documents of a storage partition,
// the part of their ids before U+001F. It may report that it does not know.
type StorageMapping func(storagePartition string) (partition view.Partition, known bool)

// SamePartition is the StorageMapping for which the two partitions are the same string.
func SamePartition(storagePartition string) (view.Partition, bool) {
	partition, err := view.NewPartition(storagePartition)
	return partition, err == nil
}

// whereabouts is the partition of a document at one time. The zero value is unknown.
type whereabouts struct {
	known, exists bool
	partition     PartitionKey
}

var nowhere = whereabouts{known: true}

func whereaboutsOf(partition bson.RawValue) whereabouts {
	if partition.IsZero() {
		return whereabouts{}
	}
	return whereabouts{known: true, exists: true, partition: PartitionKey(value.Key(partition))}
}

func (w whereabouts) mayExist() bool { return !w.known || w.exists }

func (w whereabouts) mayBeIn(partition PartitionKey) bool {
	return !w.known || w.exists && w.partition == partition
}

// locate finds the partitions that the events did not tell: from storage ids,
// and else with one read of the ids at each end of the news. What stays unknown
// reaches every partition. updateLookup would not do: it shows a later version.
// Nor, if the news is early, would a read from before it.
func (r *Router) locate(ctx context.Context, n *news, early bool) error {
	for source, docs := range n.documents {
		if !r.registry.readers[source].isPartitioned() {
			continue
		}
		var before, after []bson.RawValue
		for _, d := range docs {
			r.locateByID(source, d)
			if !d.before.known && d.mayMove && !early {
				before = append(before, d.id)
			}
			if !d.after.known {
				after = append(after, d.id)
			}
		}
		if err := r.readPartitions(ctx, source, before, n.from, func(key string, w whereabouts) { docs[key].before = w }); err != nil {
			return err
		}
		err := r.readPartitions(ctx, source, after, n.to, func(key string, w whereabouts) {
			d := docs[key]
			if d.after = w; !d.mayMove {
				d.before = w
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) locateByID(source string, d *document) {
	var told whereabouts
	if partition, _, isRow := rowKey(d.id); isRow && len(r.registry.writers[source]) > 0 {
		told = whereaboutsOf(partition)
	} else if mapping := r.options.Storage[source]; mapping != nil {
		id, _ := d.id.StringValueOK()
		if storagePartition, _, isStored := strings.Cut(id, "\x1f"); isStored {
			if partition, known := mapping(storagePartition); known {
				told = whereaboutsOf(partition.Value())
			}
		}
	}
	// An id cannot speak for a document whose partition field was itself changed.
	if d.repartitioned || d.after.exists && d.after != told {
		return
	}
	if !d.before.known {
		d.before = told
	}
	if !d.after.known {
		d.after = told
	}
}

// rowKey takes apart the _id of a view's row.
func rowKey(id bson.RawValue) (partition bson.RawValue, generation bson.ObjectID, ok bool) {
	key, _ := id.DocumentOK()
	generation, ok = key.Lookup("generation").ObjectIDOK()
	partition = key.Lookup("partition")
	return partition, generation, ok && !partition.IsZero()
}

func (r *Router) readPartitions(ctx context.Context, source string, ids []bson.RawValue, at bson.Timestamp, tell func(key string, w whereabouts)) error {
	if len(ids) == 0 {
		return nil
	}
	found := make(map[string]whereabouts, len(ids))
	project := raw.Doc("$project", raw.D(r.layout.PartitionField, true))
	// Under the collection's own collation, or its _id index would be of no use.
	read := server.Read{Collection: source, Pipeline: []bson.Raw{project}, At: at, Collation: r.registry.catalog[source].Collation}
	err := read.EachByID(ctx, r.db, ids, func(doc bson.Raw) error {
		key, w := value.Key(doc.Lookup("_id")), whereaboutsOf(raw.Null)
		if partition := doc.Lookup(r.layout.PartitionField); !partition.IsZero() {
			w = whereaboutsOf(partition)
		}
		if _, twice := found[key]; twice { // Two shards can hold one _id.
			w = whereabouts{}
		}
		found[key] = w
		return nil
	})
	if server.IsUnreachable(err) || ctx.Err() != nil {
		return fmt.Errorf("read the partitions of changed documents: %w", cmp.Or(err, ctx.Err()))
	} else if err != nil {
		r.options.Logger.Debug().Err(err).Str("source", source).Msg("changes reach every partition, since theirs cannot be read")
		return nil
	}
	for _, id := range ids {
		// One that is not found stays unknown: MongoDB 6.0 reads a collection that was dropped since as empty.
		if key := value.Key(id); found[key].known {
			tell(key, found[key])
		}
	}
	return nil
}
