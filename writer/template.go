package writer

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// instancesPerCommit keeps each transaction on the views collection short.
const instancesPerCommit = 500

// template makes the instances follow their template, and adds those of new
// partitions. Even a broken or paused definition reaches them, so that they do
// not pass for fresh. The writes need no fence: the router has the template run
// again whenever it sees an instance that differs.
func (r *run) template(ctx context.Context) error {
	isFull := r.job.Change.Full != "" || r.limit == 0
	r.limit = 0
	var partitions []view.Partition
	if r.view.Runs() {
		for source := range r.view.Plan.Watches {
			found, err := r.partitions(ctx, source, isFull)
			if err != nil {
				return err
			}
			partitions = append(partitions, found...)
		}
	}
	writes, err := r.instanceWrites(ctx, partitions, isFull)
	if err != nil {
		return err
	}
	for chunk := range slices.Chunk(writes, instancesPerCommit) {
		if _, err := r.committer.commit(ctx, &request{writes: chunk}); err != nil {
			return err
		}
	}
	if r.result.Rows = len(writes); !r.view.Runs() {
		return r.idle(ctx)
	}
	if isFull {
		err = r.mark(ctx, func(status *view.Status) {
			*status = view.Status{State: view.StateOK, At: status.At, Seq: status.Seq, Mode: r.view.Plan.Mode, Definition: r.view.Hash()}
		})
	}
	if err == nil {
		r.limit = change.MaxDocuments
	}
	return err
}

// partitions returns those of the changed documents of a source, or of all its documents.
func (r *run) partitions(ctx context.Context, source string, all bool) (partitions []view.Partition, err error) {
	read := server.Read{Collection: source, Pipeline: []bson.Raw{raw.Doc("$group", raw.D("_id", "$"+r.options.Layout.PartitionField))}}
	add := func(group bson.Raw) error {
		if partition, err := view.PartitionOf(group.Lookup("_id")); err == nil {
			partitions = append(partitions, partition)
		}
		return nil
	}
	if all {
		err = read.Each(ctx, r.db, add)
		return partitions, err
	}
	var ids []bson.RawValue
	for _, doc := range r.job.Change.Sources[source] {
		ids = append(ids, doc.ID)
	}
	err = read.EachByID(ctx, r.db, ids, add)
	return partitions, err
}

// instanceWrites compares the instances of the partitions, or all that exist as well, with the template.
func (r *run) instanceWrites(ctx context.Context, partitions []view.Partition, all bool) (writes []server.Write, err error) {
	layout := r.options.Layout
	missing := map[view.ID]bool{}
	var ids []bson.RawValue
	for _, partition := range partitions {
		id := view.InstanceID(r.view.ID, partition)
		missing[id], ids = true, append(ids, id.Value())
	}
	compare := func(doc bson.Raw) error {
		stored, _ := layout.ParseDefinition(doc)
		_, partition, _ := stored.ID.Template()
		if partition.IsNone() {
			return nil
		}
		delete(missing, view.InstanceID(r.view.ID, partition))
		if fields := layout.InstanceFields(r.view.Definition, partition); stored.IsInstance() && !slices.Equal(stored.Fields, fields) {
			writes = append(writes, server.Write{Collection: layout.ViewsCollection, Filter: byID(stored.ID), Document: redefinition(layout, fields)})
		}
		return nil
	}
	read := server.Read{Collection: layout.ViewsCollection}
	if all {
		bound := func(limit any) bson.D { return raw.D("template", r.view.ID.Value(), "partition", limit) }
		read.Pipeline = []bson.Raw{raw.Doc("$match", raw.D("_id", raw.D("$gt", bound(bson.MinKey{}), "$lt", bound(bson.MaxKey{}))))}
		err = read.Each(ctx, r.db, compare)
	} else {
		err = read.EachByID(ctx, r.db, ids, compare)
	}
	// In the order of the indexes, which their builds then walk and do not jump about in.
	slices.SortFunc(partitions, func(a, b view.Partition) int { return strings.Compare(value.Key(a.Value()), value.Key(b.Value())) })
	for _, partition := range partitions {
		id := view.InstanceID(r.view.ID, partition)
		if !missing[id] {
			continue
		}
		delete(missing, id)
		doc := raw.D("_id", id.Value())
		for name, v := range raw.Fields(layout.InstanceFields(r.view.Definition, partition)) {
			doc = append(doc, bson.E{Key: name, Value: v})
		}
		writes = append(writes, server.Write{Collection: layout.ViewsCollection, Document: raw.Encode(doc)})
	}
	return writes, err
}

// redefinition is the update that gives a view exactly these defining fields.
func redefinition(layout view.Layout, fields bson.Raw) bson.Raw {
	absent := bson.D{}
	for _, name := range layout.DefinitionFields() {
		if fields.Lookup(name).IsZero() {
			absent = append(absent, bson.E{Key: name, Value: true})
		}
	}
	return raw.Doc("$set", fields, "$unset", absent)
}

// removeOrphan deletes an instance whose template is gone. Its rows then go like any deleted view's.
func (r *run) removeOrphan(ctx context.Context) error {
	remove := server.Write{Collection: r.options.Layout.ViewsCollection, Filter: byID(r.view.ID)}
	_, err := r.committer.commit(ctx, &request{fence: &fence{id: r.view.ID, fields: r.view.Fields}, writes: []server.Write{remove}})
	if errors.Is(err, server.ErrUnmatched) {
		return errSuperseded
	}
	return err
}
