package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

const password = "opensesame"

// requireRemedy requires run to fail with one line, which holds the remedy and no password.
func requireRemedy(t *testing.T, uri, remedy string, flags ...string) {
	t.Helper()
	log := start(t, nil, append([]string{"run", "--uri", uri, "--db", "shop"}, flags...)...).wait(exitFailure)
	said := messages(t, log)
	require.Len(t, said, 1, log)
	require.Contains(t, said[0], remedy)
	require.NotContains(t, log, password)
}

// closedAddress returns a loopback address that refuses connections. It is the
// near end of a connection, so no server can take it while the test runs.
func closedAddress(t *testing.T) string {
	conn, err := net.Dial("tcp", silentAddress(t))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn.LocalAddr().String()
}

// silentAddress returns a loopback address that takes connections and never answers.
func silentAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func TestWrongAddress(t *testing.T) {
	closed, silent := closedAddress(t), silentAddress(t)
	requireRemedy(t, "mongodb://app:"+password+"@"+closed,
		"no MongoDB answers at "+closed+" (connection refused): check the URI's host", "--startup-wait=1s")
	requireRemedy(t, "mongodb://"+silent, "(no reply in 200ms)", "--startup-wait=200ms")
}

func TestSignalWhileConnecting(t *testing.T) {
	engine := start(t, nil, "run", "--uri", "mongodb://"+silentAddress(t)+"/shop", "--startup-wait=1h", "--log-level=debug")
	engine.awaitOutput("connecting")
	engine.signal(syscall.SIGTERM)
	require.Equal(t, []string{"connecting"}, messages(t, engine.wait(0)))
}

func TestStandaloneServer(t *testing.T) {
	address := mongotest.Dedicated(t, mongod.Options{Standalone: true}).Address()
	requireRemedy(t, "mongodb://"+address, "start it with --replSet")
	requireRemedy(t, "mongodb://"+address+"/?replicaSet=rs0", "start it with --replSet", "--startup-wait=2s")
}

func TestReplicaSetThatWasNeverInitiated(t *testing.T) {
	server := mongotest.Dedicated(t, mongod.Options{Standalone: true, Args: []string{"--replSet", "rs0"}})
	requireRemedy(t, "mongodb://"+server.Address(), "run rs.initiate()", "--startup-wait=2s")
	requireRemedy(t, server.URI(), "run rs.initiate()", "--startup-wait=200ms")
}

func TestWrongReplicaSetName(t *testing.T) {
	requireRemedy(t, mongotest.URI(t)+"&replicaSet=other", `is in the replica set "actorview"`, "--startup-wait=2s")
}

func TestTooOldServer(t *testing.T) {
	conn, err := newConnection("mongodb://" + silentAddress(t))
	require.NoError(t, err)
	defer conn.close()
	require.ErrorContains(t, conn.withRemedy(fmt.Errorf("start: %w", actors.ErrServerTooOld), "shop"), "upgrade it to 6.0 or later")
}

// A guardedServer requires a login. Each of its users is named after its one role.
type guardedServer struct{ address string }

func newGuardedServer(t *testing.T) guardedServer {
	keyFile := filepath.Join(t.TempDir(), "key")
	require.NoError(t, os.WriteFile(keyFile, []byte("sharedbythemembers"), 0o600))
	server := mongotest.Dedicated(t, mongod.Options{Args: []string{"--keyFile", keyFile}})
	guarded := guardedServer{server.Address()}

	createUser := func(through, role, database string) {
		command := raw.D("createUser", role, "pwd", password, "roles", bson.A{raw.D("role", role, "db", database)})
		require.NoError(t, mongotest.Connect(t, through).Database("admin").RunCommand(t.Context(), command).Err())
	}
	createUser(server.URI(), "root", "admin") // the first user needs no login
	createUser(guarded.uri("root"), "read", "shop")
	createUser(guarded.uri("root"), "readWrite", "shop")
	createUser(guarded.uri("root"), "readWriteAnyDatabase", "admin")
	return guarded
}

func (g guardedServer) uri(user string) string {
	return "mongodb://" + user + ":" + password + "@" + g.address
}

func TestLogins(t *testing.T) {
	server := newGuardedServer(t)

	t.Run("none", func(t *testing.T) {
		requireRemedy(t, "mongodb://"+server.address, "needs a login")
	})
	t.Run("wrong", func(t *testing.T) {
		requireRemedy(t, server.uri("nobody"), "check the user, the password and authSource")
	})
	t.Run("read only", func(t *testing.T) {
		requireRemedy(t, server.uri("read"), "grant it the readWrite role")
	})
	t.Run("read and write", func(t *testing.T) {
		reader := defineOrderCount(t, mongotest.Connect(t, server.uri("root")).Database("shop"), "_aggregations")
		engine := start(t, nil, "run", "--uri", server.uri("readWrite"), "--db", "shop", "--log-level", "debug")
		awaitOrderCount(t, reader, 1)
		addOrder(t, reader.Database)
		awaitOrderCount(t, reader, 2)
		engine.signal(syscall.SIGTERM)
		require.NotContains(t, engine.wait(0), password)
	})
	t.Run("demo without a database of its own", func(t *testing.T) {
		output := start(t, nil, "demo", "--uri", server.uri("readWrite")).wait(exitFailure)
		require.Contains(t, output, "readWriteAnyDatabase")
		require.NotContains(t, output, password)
	})
	t.Run("demo without the right to drop a database", func(t *testing.T) {
		output := start(t, nil, "demo", "--uri", server.uri("readWriteAnyDatabase"), "--duration=1ms").wait(0)
		require.NotContains(t, output, password)
		requireNoDemoDatabase(t, server.uri("root"))
	})
}
