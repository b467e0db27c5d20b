package rangestore_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/rangestore"
)

func Example() {
	db, drop := mongotest.ExampleDatabase()
	defer drop()
	ctx := context.Background()

	store := rangestore.New(db, "ranges")
	fmt.Println(store.Reserve(ctx, "invoice", 100, 1000))
	fmt.Println(store.Reserve(ctx, "invoice", 100, 1000))
	fmt.Println(store.Seal(ctx, "invoice"))
	_, err := store.Reserve(ctx, "invoice", 100, 1000)
	fmt.Println(errors.Is(err, rangestore.ErrSealed))
	// Output:
	// {1000 1100} <nil>
	// {1100 1200} <nil>
	// <nil>
	// true
}

func TestStoredFormat(t *testing.T) {
	db := mongotest.Database(t)
	store := rangestore.New(db, "ranges")
	_, err := store.Reserve(t.Context(), "used", 5, 2)
	require.NoError(t, err)
	require.NoError(t, store.Seal(t.Context(), "unused"))
	require.NoError(t, store.Seal(t.Context(), "unused"))

	for key, want := range map[string]bson.M{
		"used":   {"_id": "used", "next": int64(7), "sealed": false},
		"unused": {"_id": "unused", "next": int64(0), "sealed": true},
	} {
		var got bson.M
		require.NoError(t, db.Collection("ranges").FindOne(t.Context(), bson.M{"_id": key}).Decode(&got))
		require.Equal(t, want, got)
	}
	_, err = store.Reserve(t.Context(), "unused", 1, 0)
	require.ErrorIs(t, err, rangestore.ErrSealed)
}

func TestRoom(t *testing.T) {
	store := rangestore.New(mongotest.Database(t), "ranges")
	for _, step := range []struct {
		size, offset int64
		want         rangestore.Range
		err          error
	}{
		{size: 11, offset: math.MaxInt64 - 10, err: rangestore.ErrExhausted},
		{size: 4, offset: math.MaxInt64 - 20, want: rangestore.Range{Start: math.MaxInt64 - 20, End: math.MaxInt64 - 16}},
		{size: 6, offset: math.MaxInt64, want: rangestore.Range{Start: math.MaxInt64 - 16, End: math.MaxInt64 - 10}},
		{size: 11, err: rangestore.ErrExhausted},
		{size: 10, want: rangestore.Range{Start: math.MaxInt64 - 10, End: math.MaxInt64}},
		{size: 1, err: rangestore.ErrExhausted},
	} {
		got, err := store.Reserve(t.Context(), "k", step.size, step.offset)
		require.ErrorIs(t, err, step.err)
		require.Equal(t, step.want, got)
	}
}

func TestBadInput(t *testing.T) {
	db := mongotest.Database(t)
	store := rangestore.New(db, "ranges")
	_, err := store.Reserve(t.Context(), "k", 0, 0)
	require.ErrorContains(t, err, "the size must be at least 1")

	_, err = db.Collection("ranges").InsertOne(t.Context(), bson.M{"_id": "foreign", "next": "seven"})
	require.NoError(t, err)
	_, err = store.Reserve(t.Context(), "foreign", 1, 0)
	require.ErrorContains(t, err, "is not of the form")
}

func TestFirstReservationsRace(t *testing.T) {
	store := rangestore.New(mongotest.Database(t), "ranges")
	for key := range 20 {
		starts := make([]int64, 8)
		var group errgroup.Group
		for i := range starts {
			group.Go(func() error {
				reserved, err := store.Reserve(t.Context(), strconv.Itoa(key), 10, 5)
				starts[i] = reserved.Start
				return err
			})
		}
		require.NoError(t, group.Wait())
		slices.Sort(starts)
		require.Equal(t, []int64{5, 15, 25, 35, 45, 55, 65, 75}, starts)
	}
}
