package mongod

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

// ownTempDir makes servers keep their data where the test can look.
func ownTempDir(t *testing.T) string {
	_, err := Find(t.Context(), os.Stderr) // an install has temporary files too
	require.NoError(t, err)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
	return dir
}

func requireEmpty(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestServerIsAPrimaryAndLeavesNothing(t *testing.T) {
	tempDir := ownTempDir(t)
	server, err := Start(t.Context(), Options{
		ClassicEngine: true,
		Parameters:    map[string]string{"minSnapshotHistoryWindowInSeconds": "7"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	client, err := mongo.Connect(options.Client().ApplyURI(server.URI()))
	require.NoError(t, err)
	run := func(command bson.D) bson.Raw {
		reply, err := client.Database("admin").RunCommand(t.Context(), command).Raw()
		require.NoError(t, err)
		return reply
	}

	require.Equal(t, server.Address(), run(raw.D("hello", 1)).Lookup("primary").StringValue())
	parameters := run(raw.D("getParameter", "*"))
	require.EqualValues(t, 7, parameters.Lookup("minSnapshotHistoryWindowInSeconds").AsInt64())
	if engine, known := parameters.Lookup("internalQueryFrameworkControl").StringValueOK(); known {
		require.Equal(t, "forceClassicEngine", engine)
	}

	require.NoError(t, client.Disconnect(t.Context()))
	require.NoError(t, server.Stop())
	requireEmpty(t, tempDir)
}

func TestFailedStartSaysWhyAndLeavesNothing(t *testing.T) {
	tempDir := ownTempDir(t)
	_, err := Start(t.Context(), Options{Parameters: map[string]string{"noSuchParameter": "1"}})
	require.ErrorContains(t, err, "noSuchParameter")
	requireEmpty(t, tempDir)
}

func TestCanceledStartLeavesNothing(t *testing.T) {
	tempDir := ownTempDir(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := Start(ctx, Options{})
	require.ErrorIs(t, err, context.Canceled)
	requireEmpty(t, tempDir)
}

func TestOnlyAbandonedDataDirsAreRemoved(t *testing.T) {
	tempDir := ownTempDir(t)
	newUsedDir := func() dataDir {
		dir, err := newDataDir()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, dir.remove()) })
		require.NoError(t, os.WriteFile(dir.logPath(), nil, 0o600))
		return dir
	}
	inUse, abandoned := newUsedDir(), newUsedDir()
	require.NoError(t, abandoned.owner.Unlock())
	notYetLocked := filepath.Join(tempDir, "actorview-mongod-new")
	require.NoError(t, os.Mkdir(notYetLocked, 0o700))

	removeAbandonedDataDirs()

	require.NoDirExists(t, abandoned.path)
	require.DirExists(t, inUse.path)
	require.DirExists(t, notYetLocked)
}
