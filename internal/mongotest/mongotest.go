// Package mongotest gives tests a real MongoDB. A test that cannot get one
// fails; it never skips.
//
// The tests of a package share one server, which starts when the first of them
// asks for it. Such a package needs
//
//	func TestMain(m *testing.M) { mongotest.Main(m) }
package mongotest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/mongod"
)

const cleanupTimeout = 30 * time.Second

var (
	mainRunning   atomic.Bool
	startedShared atomic.Pointer[mongod.Server]
	databaseCount atomic.Int64
)

var sharedServer = sync.OnceValues(func() (*mongod.Server, error) {
	if !mainRunning.Load() {
		return nil, errors.New("nothing would stop the shared server: call mongotest.Main from TestMain")
	}
	server, err := mongod.Start(context.Background(), withFailPoints(mongod.Options{}))
	startedShared.Store(server)
	return server, err
})

// Main runs the tests and then stops the shared server. It returns, so TestMain
// can do more afterwards, and the test binary still exits with the tests' result.
func Main(m *testing.M) {
	mainRunning.Store(true)
	m.Run()
	if server := startedShared.Load(); server != nil {
		if err := server.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "stop the shared mongod:", err)
			os.Exit(1)
		}
	}
}

// URI returns the connection string of the shared server.
func URI(t testing.TB) string {
	t.Helper()
	server, err := sharedServer()
	require.NoError(t, err)
	return server.URI()
}

// Database returns an empty database on the shared server, with a client of
// its own made with opts. It is dropped when the test ends.
func Database(t testing.TB, opts ...*options.ClientOptions) *mongo.Database {
	t.Helper()
	db := Connect(t, URI(t), opts...).Database(newDatabaseName())
	t.Cleanup(func() { require.NoError(t, withCleanupTimeout(db.Drop)) })
	return db
}

// ExampleDatabase is Database for an Example function, which has no testing.TB:
// it panics on failure, and the caller defers drop.
func ExampleDatabase() (db *mongo.Database, drop func()) {
	server, err := sharedServer()
	must(err)
	client, err := mongo.Connect(options.Client().ApplyURI(server.URI()))
	must(err)
	db = client.Database(newDatabaseName())
	return db, func() {
		must(errors.Join(withCleanupTimeout(db.Drop), withCleanupTimeout(client.Disconnect)))
	}
}

// Dedicated starts a server that only this test uses, for a test that changes
// server parameters. It is stopped when the test ends.
func Dedicated(t testing.TB, opts mongod.Options) *mongod.Server {
	t.Helper()
	return untilTestEnds(t, mongod.Start, opts)
}

// ReplicaSet is Dedicated for a set of three nodes.
func ReplicaSet(t testing.TB, opts mongod.Options) *mongod.ReplicaSet {
	t.Helper()
	return untilTestEnds(t, mongod.StartReplicaSet, opts)
}

// Sharded is Dedicated for a sharded cluster.
func Sharded(t testing.TB, opts mongod.Options) *mongod.ShardedCluster {
	t.Helper()
	return untilTestEnds(t, mongod.StartSharded, opts)
}

func untilTestEnds[D interface{ Stop() error }](t testing.TB, start func(context.Context, mongod.Options) (D, error), opts mongod.Options) D {
	t.Helper()
	deployment, err := start(t.Context(), withFailPoints(opts))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, deployment.Stop()) })
	return deployment
}

// Connect returns a client that is disconnected when the test ends.
func Connect(t testing.TB, uri string, opts ...*options.ClientOptions) *mongo.Client {
	t.Helper()
	client, err := mongo.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(uri)}, opts...)...)
	require.NoError(t, err)
	// The test may have disconnected the client, or stopped its server.
	t.Cleanup(func() { _ = withCleanupTimeout(client.Disconnect) })
	return client
}

func withFailPoints(opts mongod.Options) mongod.Options {
	parameters := map[string]string{"enableTestCommands": "1"}
	maps.Copy(parameters, opts.Parameters)
	opts.Parameters = parameters
	if opts.Progress == nil {
		opts.Progress = os.Stderr
	}
	return opts
}

func newDatabaseName() string {
	return fmt.Sprintf("test_%d", databaseCount.Add(1))
}

// withCleanupTimeout gives cleanup a context: the test's own has ended by then.
func withCleanupTimeout(cleanup func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	return cleanup(ctx)
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
