package router

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// Batch is everything that happened after one cluster time and up to another.
type Batch struct {
	// From is before the batch's first event. Frontier ends it: no later batch
	// has an event at or before it, so no transaction is cut in two.
	From, Frontier bson.Timestamp
	// Deliveries has an entry for each partition that the batch reaches.
	Deliveries map[PartitionKey]*Delivery
	// Redefined are the views that were added, edited or deleted.
	Redefined []view.ID
	// Reloaded means that all views were read anew.
	Reloaded bool
}

// PartitionKey is the same for partitions that the server takes as equal.
type PartitionKey string

// Delivery is one partition's share of a batch.
type Delivery struct {
	// Views is nil, or replaces the partition's views, in topological order. A
	// view that has not changed is the same pointer as before.
	Views []*planner.View
	// Changes has an entry for each view that the batch reaches.
	Changes map[view.ID]*change.Set
}

func newBatch(from, frontier bson.Timestamp) *Batch {
	return &Batch{From: from, Frontier: frontier, Deliveries: map[PartitionKey]*Delivery{}}
}

func (b *Batch) delivery(key PartitionKey) *Delivery {
	if b.Deliveries[key] == nil {
		b.Deliveries[key] = &Delivery{Changes: map[view.ID]*change.Set{}}
	}
	return b.Deliveries[key]
}

func (b *Batch) change(e *entry) *change.Set {
	changes := b.delivery(e.partition).Changes
	if changes[e.view.ID] == nil {
		changes[e.view.ID] = &change.Set{From: b.From}
	}
	return changes[e.view.ID]
}
