package spool

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestAFollowerSeesEachDocumentOnceAndSomeBeforeTheEnd(t *testing.T) {
	var s Spool
	defer s.Close()
	sizes := []int{1, memoryLimit, 2, memoryLimit, 3}
	require.NoError(t, s.Add(sized(sizes[0])))
	follower, seen, done := s.Follow(), make(chan int, len(sizes)), make(chan error)
	go func() {
		done <- follower.Each(t.Context(), func(doc bson.Raw) error {
			seen <- len(doc.Lookup("text").StringValue())
			return nil
		})
	}()
	for _, size := range sizes[1:] {
		require.NoError(t, s.Add(sized(size)))
	}
	got := []int{<-seen, <-seen}
	follower.End()
	require.NoError(t, <-done)
	close(seen)
	for size := range seen {
		got = append(got, size)
	}
	require.Equal(t, sizes, got)
}

func TestAFollowerStopsWithItsContext(t *testing.T) {
	var s Spool
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, s.Follow().Each(ctx, nil), context.Canceled)
}
