package view_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// store writes a view of partition "a" with that many rows, as an engine would.
func store(t *testing.T, db *mongo.Database, status view.Status, rows int) {
	_, err := db.Collection("_aggregations").InsertOne(t.Context(),
		raw.D("_id", "v", "_part", "a", "targetCollection", "rows", "_materializerStatus", status))
	require.NoError(t, err)
	docs := []bson.D{
		raw.D("_part", "b", "_viewGen", status.Generation),
		raw.D("_part", "a", "_viewGen", bson.NewObjectID()),
		raw.D("_part", "a"),
	}
	for i := range rows {
		docs = append(docs, raw.D("_id", raw.D("id", i), "seq", status.Seq, "_part", "a", "_viewGen", status.Generation))
	}
	_, err = db.Collection("rows").InsertMany(t.Context(), docs)
	require.NoError(t, err)
}

func open(t *testing.T, db *mongo.Database, query view.Query) *view.Rows {
	rows, err := view.Reader{Database: db}.Read(t.Context(), view.Named("v"), query)
	require.NoError(t, err)
	t.Cleanup(func() { rows.Close(t.Context()) })
	return rows
}

func TestAReadStaysAtItsSnapshotAcrossBatches(t *testing.T) {
	const stored = 300 // The first batch has 101.
	db := mongotest.Database(t)
	store(t, db, view.Status{Generation: bson.NewObjectID(), Seq: 1}, stored)
	rows := open(t, db, view.Query{})
	_, err := db.Collection("rows").UpdateMany(t.Context(), raw.D(), raw.D("$set", raw.D("seq", int64(2))))
	require.NoError(t, err)

	count := 0
	for ; rows.Next(t.Context()); count++ {
		require.Equal(t, rows.Status.Seq, rows.Stored().Lookup("seq").Int64())
	}
	require.NoError(t, rows.Err())
	require.Equal(t, stored, count)
}

func TestAFilterCannotWidenARead(t *testing.T) {
	db := mongotest.Database(t)
	store(t, db, view.Status{Generation: bson.NewObjectID()}, 1)
	rows := open(t, db, view.Query{Filter: raw.D("_part", "b")})
	require.False(t, rows.Next(t.Context()))
	require.NoError(t, rows.Err())
}

func TestBeforeTheFirstRunNothingMatches(t *testing.T) {
	db := mongotest.Database(t)
	store(t, db, view.Status{}, 1)
	rows := open(t, db, view.Query{})
	require.False(t, rows.Next(t.Context()))
	require.NoError(t, rows.Err())

	partition, err := view.NewPartition("a")
	require.NoError(t, err)
	count, err := db.Collection("rows").CountDocuments(t.Context(), view.Layout{}.Filter(partition, view.Status{}))
	require.NoError(t, err)
	require.Zero(t, count)
}

func TestReadingAMissingViewIsAnError(t *testing.T) {
	_, err := view.Reader{Database: mongotest.Database(t)}.Read(t.Context(), view.Named("v"), view.Query{})
	require.ErrorIs(t, err, view.ErrNotFound)
}
