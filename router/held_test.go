package router

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func insertAt(increment uint32, collection string) bson.Raw {
	return raw.Doc("time", bson.Timestamp{T: 1, I: increment}, "op", "insert", "coll", collection, "id", 1)
}

func TestClusterTimeIsHeldUntilItIsWhole(t *testing.T) {
	var held heldEvents
	for _, increment := range []uint32{1, 2, 2, 5, 5} {
		held.add(insertAt(increment, "orders"))
	}
	events, frontier := held.takeClosed()
	require.Len(t, events, 3)
	require.Equal(t, bson.Timestamp{T: 1, I: 4}, frontier)

	held.add(insertAt(5, "orders"))
	none, _ := held.takeClosed()
	require.Empty(t, none)

	held.close()
	last, frontier := held.takeClosed()
	require.Len(t, last, 3)
	require.Equal(t, bson.Timestamp{T: 1, I: 5}, frontier)
	require.Equal(t, bson.Timestamp{T: 1, I: 2}, events[2].time, "a later event overwrote one that was handed out")
}

func TestOneClusterTimeTakesBoundedMemory(t *testing.T) {
	const most = maxOpenBytes / eventBytes
	var held heldEvents
	order := insertAt(1, "orders")
	for range 2 * most {
		held.add(order)
	}
	held.add(insertAt(1, "items"))
	held.add(insertAt(2, "orders"))

	events, _ := held.takeClosed()
	require.Less(t, len(events), most)
	at := bson.Timestamp{T: 1, I: 1}
	require.Equal(t, []event{{time: at, operation: overflow, collection: "orders"}, {time: at, operation: overflow, collection: "items"}}, events[len(events)-2:])
	require.Equal(t, "insert", held.open[0].operation)
}
