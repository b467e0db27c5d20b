//go:build unix

package mongod

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

func connect(t *testing.T, uri string) *mongo.Client {
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client
}

func TestReplicaSetOutlivesEachFaultOfItsPrimary(t *testing.T) {
	tempDir := ownTempDir(t)
	set, err := StartReplicaSet(t.Context(), Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, set.Stop()) })
	notes := connect(t, set.URI()).Database("test").Collection("notes")
	_, err = notes.InsertOne(t.Context(), bson.D{})
	require.NoError(t, err)
	replace := func(fault func(primary *Server)) *Server {
		before, err := set.Primary(t.Context())
		require.NoError(t, err)
		fault(before)
		after, err := set.Primary(t.Context())
		require.NoError(t, err)
		require.NotSame(t, before, after)
		return before
	}

	replace(func(*Server) { require.NoError(t, set.StepDown(t.Context())) })
	require.NoError(t, replace((*Server).Kill).Restart(t.Context()))
	require.NoError(t, replace(func(primary *Server) { require.NoError(t, primary.Freeze()) }).Thaw())

	require.NoError(t, notes.FindOne(t.Context(), bson.D{}).Err())
	require.NoError(t, set.Stop())
	requireEmpty(t, tempDir)
}

func TestShardedClusterHasTwoShards(t *testing.T) {
	tempDir := ownTempDir(t)
	cluster, err := StartSharded(t.Context(), Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, cluster.Stop()) })

	var listed struct{ Shards []bson.Raw }
	require.NoError(t, connect(t, cluster.URI()).Database("admin").RunCommand(t.Context(), raw.D("listShards", 1)).Decode(&listed))
	require.Len(t, listed.Shards, 2)
	require.NoError(t, cluster.Stop())
	requireEmpty(t, tempDir)
}
