package actors

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// unlogged keeps a message, and the users' ids in it, out of the dead letter log.
type unlogged struct{}

// IgnoreDeadLetterLogging implements actor.IgnoreDeadLetterLogging.
func (unlogged) IgnoreDeadLetterLogging() {}

// To the router actor.
type (
	batchRead struct {
		unlogged
		batch  *router.Batch
		read   time.Time
		ticket *ticket
		// keeps is nil, or replaces the share from this batch on.
		keeps func(router.PartitionKey) bool
	}
	// slotWanted asks for one slot for a full run. A partition has one such request at a time.
	slotWanted struct {
		unlogged
		partition router.PartitionKey
	}
	slotsFreed struct {
		unlogged
		partition router.PartitionKey
		count     int
	}
	frontierWanted struct {
		unlogged
		partition router.PartitionKey
		at        bson.Timestamp
	}
	// partitionRestarted asks for the partition's views again.
	partitionRestarted struct {
		unlogged
		partition router.PartitionKey
	}
)

// To the router actor, which passes them on to partitions.
type (
	// await asks for an answer once a view includes the writes through a time.
	await struct {
		unlogged
		view view.ID
		at   bson.Timestamp
		// answer has room for one.
		answer chan schedule.Answer
	}
	drain struct{ unlogged }
)

// To a partition actor. Each frontier comes after all the changes that it covers.
type (
	delivered struct {
		unlogged
		*router.Delivery
		frontier bson.Timestamp
		read     time.Time
		// ticket is nil for a delivery that is not part of a batch.
		ticket *ticket
	}
	slotGranted struct {
		unlogged
		frontier bson.Timestamp
	}
	frontierReached struct {
		unlogged
		frontier bson.Timestamp
	}
	timerFired struct{ unlogged }
	runEnded   struct {
		unlogged
		run    *schedule.Run
		keeper *writer.Keeper
		result writer.Result
	}
)
