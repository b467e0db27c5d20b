package router

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/value"
)

const (
	// maxOpenBytes bounds the memory of one cluster time's events: about 150,000 with small ids.
	maxOpenBytes = 96 << 20
	// eventBytes is what an event takes besides its BSON.
	eventBytes = 400
)

// overflow is the operation of an event that stands for any number of others on its collection.
const overflow = "overflow"

// heldEvents keeps events back until their cluster time is whole.
type heldEvents struct {
	// closed are all the events through frontier.
	closed   []event
	frontier bson.Timestamp
	// expected is the room to make in closed, going by the last batch.
	expected int
	// open share a cluster time that may have more.
	open      []event
	openBytes int
	// overflowed has the collections for which open has an overflow event.
	overflowed map[string]bool
}

// add takes the stream's next event, and does not keep doc.
func (h *heldEvents) add(doc bson.Raw) {
	e := parseEvent(slices.Clone(doc))
	if len(h.open) > 0 && !e.time.Equal(h.open[0].time) {
		h.close()
		h.frontier = value.Before(e.time)
	}
	if h.openBytes += len(doc) + eventBytes; h.openBytes > maxOpenBytes && slices.Contains(documentOperations, e.operation) {
		if h.overflowed[e.collection] {
			return
		} else if h.overflowed == nil {
			h.overflowed = map[string]bool{}
		}
		h.overflowed[e.collection], e = true, event{time: e.time, operation: overflow, collection: e.collection}
	}
	h.open = append(h.open, e)
}

// close says that the open cluster time has no more events.
func (h *heldEvents) close() {
	if len(h.open) == 0 {
		return
	}
	h.frontier = h.open[0].time
	if h.closed == nil && len(h.open) >= h.expected {
		h.closed, h.open = h.open, nil
	} else {
		h.closed = slices.Grow(h.closed, max(0, h.expected-len(h.closed)))
		h.closed, h.open = append(h.closed, h.open...), h.open[:0]
	}
	h.openBytes, h.overflowed = 0, nil
}

func (h *heldEvents) takeClosed() (events []event, frontier bson.Timestamp) {
	if events, h.closed = h.closed, nil; len(events) > 0 {
		h.expected = min(len(events), changes.FetchSize)
	}
	return events, h.frontier
}
