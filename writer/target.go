package writer

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// prepareTarget makes the target and its indexes, unless it is not the view's to write.
func (r *run) prepareTarget(ctx context.Context) error {
	if cohort := r.job.Change.Cohort; cohort != nil && cohort.Prepare(func() error { return r.prepareFor(ctx, cohort.Partitions...) }) {
		return nil
	}
	return r.prepareFor(ctx, r.view.Partition.Value())
}

func (r *run) prepareFor(ctx context.Context, partitions ...bson.RawValue) error {
	if !r.mayAdopt() {
		found, err := r.findStrays(ctx, 1, partitions...)
		if err != nil {
			return err
		}
		if len(found) > 0 {
			return fmt.Errorf("%q holds documents of this partition that have no %s, and may be the application's own; "+
				"choose another targetCollection, or set adoptTarget: true to replace them on the first run", r.view.Target, view.GenerationField)
		}
	}
	for _, own := range append([]bson.Raw{nil}, r.view.Indexes...) {
		keys, name := raw.D(r.options.Layout.PartitionField, 1, view.GenerationField, 1), ""
		for field, kind := range raw.Fields(own) {
			if !r.options.Layout.IsEngineField(field) || field == view.HashField {
				keys = append(keys, bson.E{Key: field, Value: kind})
			}
		}
		for _, key := range keys {
			name += fmt.Sprintf("_%s_%s", key.Key, view.IDOf(raw.Value(key.Value)))
		}
		err := r.db.RunCommand(ctx, raw.D("createIndexes", r.view.Target, "indexes", bson.A{raw.D("key", keys, "name", name[1:])})).Err()
		if err != nil && !server.HasCode(err, server.IndexOptionsConflict) { // That is the same index under another name.
			return fmt.Errorf("create an index on %q: %w", r.view.Target, err)
		}
	}
	return nil
}

// mayAdopt allows it only until this definition has given rows. What appears
// in the target after that is not what the user asked to have replaced.
func (r *run) mayAdopt() bool { return r.view.AdoptTarget && r.status.Definition != r.view.Hash() }

func (r *run) strayFilter(partitions ...bson.RawValue) bson.Raw {
	partition := raw.D("$in", partitions, "$not", raw.D("$type", "array"))
	return raw.Doc(r.options.Layout.PartitionField, partition, view.GenerationField, raw.D("$exists", false))
}

// findStrays returns the ids of documents of the partitions that are no view's rows.
func (r *run) findStrays(ctx context.Context, limit int, partitions ...bson.RawValue) ([]bson.Raw, error) {
	pipeline := []bson.Raw{raw.Doc("$match", r.strayFilter(partitions...)), raw.Doc("$limit", limit), raw.Doc("$project", raw.D("_id", true))}
	return server.Read{Collection: r.view.Target, Pipeline: pipeline}.All(ctx, r.db)
}

// strays returns the deletes with which the view adopts its target. If there
// are more than a transaction takes, it returns just too many.
func (r *run) strays(ctx context.Context) (deletes []server.Write, err error) {
	if !r.mayAdopt() {
		return nil, nil
	}
	found, err := r.findStrays(ctx, r.options.MaxTransactionRows+1, r.view.Partition.Value())
	for _, doc := range found {
		filter := raw.Doc("_id", raw.D("$eq", doc.Lookup("_id")), "$and", bson.A{r.strayFilter(r.view.Partition.Value())})
		deletes = append(deletes, server.Write{Collection: r.view.Target, Filter: filter})
	}
	return deletes, err
}

// commitRows changes rows in one transaction with the status. If nothing
// differs from what is stored, it writes nothing.
func (r *run) commitRows(ctx context.Context, s shelf, rows, others []server.Write) error {
	status := r.fresh()
	if err := r.switchGeneration(ctx, &status, s.generation); err != nil {
		return err
	}
	wasInStep := r.inStep && r.status.State == view.StateOK && r.status.Generation == s.generation
	leavesRows := len(others) > 0 && (status.Previous != nil || r.status.Lease != nil)
	var committed receipt
	if len(rows) > 0 || len(others) > 0 || !r.says(status) {
		writes, err := appendStorable(others, rows)
		if err != nil {
			return err
		}
		if wasInStep {
			r.promised = r.promise(s.target, rows)
		}
		if r.promised != nil {
			defer func() { r.committer.keep(r.promised, committed.at) }()
		}
		if committed, err = r.commit(ctx, status, writes...); err != nil {
			return err
		}
	}
	r.result.Rows = len(rows)
	// What a forced full run mends, such as an edited row, is not what the followers took in.
	if !wasInStep || r.job.Change.Full != "" && len(rows) > 0 {
		r.handOverEverything()
	} else if r.job.Followed && len(rows) > 0 {
		r.result.Handover = r.handover(s.target, rows, committed.before)
	}
	if leavesRows {
		r.sweeper.notice([]view.ID{r.view.ID})
	}
	return nil
}

// handover is the change that writes make to the target as it was at a time.
func (r *run) handover(target string, rows []server.Write, from bson.Timestamp) *change.Set {
	changed := &change.Set{From: from, AsOf: r.asOf, Wakes: true}
	for _, write := range rows {
		key := keyOf(write)
		changed.Add(target, value.Key(key), change.Document{ID: key, Before: write.Filter != nil, After: write.Document != nil})
	}
	return changed
}

func (r *run) handOverEverything() {
	r.result.Handover, r.inStep = change.Everything(bson.Timestamp{}, "an upstream view was built anew"), true
}
