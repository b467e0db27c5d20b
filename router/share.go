package router

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// maxLead is how many seconds a stored position can be ahead of the frontier.
// One that is further came with a copy from another cluster, and is no time of this one.
const maxLead = 60

// share is the partitions that a router routes to. The zero value has them all.
type share struct {
	keeps func(PartitionKey) bool
	// replaying is set while the events are older than the registry.
	replaying bool
}

func (s share) has(partition PartitionKey) bool { return s.keeps == nil || s.keeps(partition) }

// isKeptElsewhere reports whether a view is known, and outside the share. Its commits then cost no query.
func (r *registry) isKeptElsewhere(id view.ID) bool {
	e := r.entries[id]
	return e != nil && !r.share.has(e.partition)
}

// KeyOf returns the key of a partition.
func KeyOf(partition view.Partition) PartitionKey { return keyOf(partition) }

// KeepNothing starts a new router with no partitions, so that Reshare can bring
// them in from their positions. Its batches still tell the views of all partitions.
func (r *Router) KeepNothing() { r.registry.share.keeps = func(PartitionKey) bool { return false } }

// Reshare changes the partitions whose views take events, after a Next that
// succeeded. The batch redefines all views of those that arrive or leave, so
// that no run or state outlives the move. committed gives a time through which
// one that arrives is committed, or zero; its views run in full unless nothing
// has reached them since.
func (r *Router) Reshare(ctx context.Context, keeps func(PartitionKey) bool, committed func(PartitionKey) bson.Timestamp) *Batch {
	batch := newBatch(bson.Timestamp{}, r.frontier)
	defer r.registry.formCohorts(batch)
	r.Close(ctx) // Next opens it again, with the sources of the new share.
	var known []PartitionKey
	from := r.frontier
	for _, partition := range r.registry.reshare(batch, keeps) {
		if position := committed(partition); !position.IsZero() && position.T <= r.frontier.T+maxLead {
			known, from = append(known, partition), value.Earlier(from, position)
		}
	}
	if len(known) == 0 {
		return batch
	}
	missed, err := r.catchUp(ctx, known, from)
	if err == nil {
		for _, partition := range known {
			batch.delivery(partition).Changes = missed.delivery(partition).Changes
		}
	} else if ctx.Err() == nil {
		r.options.Logger.Warn().Err(err).Int("partitions", len(known)).Msg("cannot tell what changed since the stored position; views run in full")
	}
	return batch
}

// reshare returns the partitions that arrive, and has all their views run in full.
func (r *registry) reshare(batch *Batch, keeps func(PartitionKey) bool) (arriving []PartitionKey) {
	var leaving []PartitionKey
	for partition, entries := range r.partitions {
		switch had, has := r.share.has(partition), keeps(partition); {
		case had == has:
			continue
		case has:
			arriving = append(arriving, partition)
		default:
			leaving = append(leaving, partition)
		}
		r.unarranged[partition] = true
		for _, e := range entries {
			r.unindex(e)
			e.view = nil
		}
	}
	r.share.keeps = keeps
	r.arrange(batch)
	for _, partition := range leaving {
		clear(batch.delivery(partition).Changes)
	}
	for _, partition := range arriving {
		for _, changed := range batch.delivery(partition).Changes {
			changed.Full = "changes before this time are not known"
		}
	}
	return arriving
}

// catchUp tells what the partitions have to do, given that they were committed
// through a time. The batch's deliveries for other partitions mean nothing.
func (r *Router) catchUp(ctx context.Context, partitions []PartitionKey, from bson.Timestamp) (*Batch, error) {
	if err := r.rereadStatuses(ctx, partitions); err != nil {
		return nil, err
	}
	batch := newBatch(from, r.frontier)
	for _, partition := range partitions {
		for _, e := range r.registry.partitions[partition] {
			if !e.isFresh() {
				batch.change(e).Collapse("the stored rows may be out of date")
			}
		}
	}
	if from.Equal(r.frontier) {
		return batch, nil
	}
	r.registry.share.replaying = true
	defer func() { r.registry.share.replaying = false }()
	return batch, r.replay(ctx, from, batch)
}

// rereadStatuses brings in what the registry does not follow of commits.
func (r *Router) rereadStatuses(ctx context.Context, partitions []PartitionKey) error {
	var ids []bson.RawValue
	for _, partition := range partitions {
		for _, e := range r.registry.partitions[partition] {
			ids = append(ids, e.view.ID.Value())
		}
	}
	read := server.Read{Collection: r.layout.ViewsCollection, Pipeline: []bson.Raw{raw.Doc("$project", raw.D(r.layout.StatusField, true))}, At: r.frontier}
	return read.EachByID(ctx, r.db, ids, func(doc bson.Raw) error {
		if e := r.registry.entries[view.IDOf(doc.Lookup("_id"))]; e != nil {
			e.status = r.layout.ParseStatus(doc)
		}
		return nil
	})
}

// refreshAcross has the views over other partitions' targets run in full.
func (r *registry) refreshAcross(batch *Batch, reason string) {
	for _, e := range r.partitions[noPartition] {
		if len(e.view.Upstream) > 0 {
			batch.change(e).Collapse(reason)
		}
	}
}
