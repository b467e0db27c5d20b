//go:build unix

package faults

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
)

func TestElections(t *testing.T) {
	set := mongotest.ReplicaSet(t, mongod.Options{})
	// With its defaults, the driver takes 40 seconds to give a frozen server up.
	b := openBank(t, set.URI()+"&heartbeatFrequencyMS=500&connectTimeoutMS=2000")
	primary := func() *mongod.Server {
		node, err := set.Primary(b.Context())
		require.NoError(t, err)
		return node
	}
	goesOn := func() {
		primary()
		b.awaitProgress("branches/a")
	}
	stop := b.trade()

	b.await(set.StepDown)
	goesOn()

	killed := primary()
	killed.Kill()
	goesOn()
	require.NoError(t, killed.Restart(b.Context()))
	_, err := b.DB.Collection("filler", onAllNodes).InsertOne(b.Context(), struct{}{})
	require.NoError(t, err)

	frozen := primary()
	require.NoError(t, frozen.Freeze())
	goesOn()
	require.NoError(t, frozen.Thaw())
	goesOn()

	stop()
	b.requireIncremental()
}

func TestCommandsFail(t *testing.T) {
	const (
		lost    = `"closeConnection": true`
		unknown = `"writeConcernError": {"code": 64, "errmsg": "waiting for replication timed out", "errInfo": {"wtimeout": true}}`
	)
	for _, fault := range []struct {
		name, commands, how string
		times               int64
	}{
		{"the stream's connection is lost", `"getMore"`, lost, 3},
		{"the stream's cursor is lost", `"getMore"`, `"errorCode": 43`, 3},
		{"reads lose their connections", `"aggregate", "find"`, lost, 12},
		{"writes lose their connections", `"update", "insert", "delete", "bulkWrite"`, lost, 8},
		{"commits lose their connections", `"commitTransaction"`, lost, 8},
		{"commits happen, with an unknown result", `"commitTransaction"`, unknown, 8},
		{"commits are aborted", `"commitTransaction"`, `"errorCode": 251`, 8},
	} {
		t.Run(fault.name, func(t *testing.T) {
			b := openBank(t, "")
			stop := b.trade()
			b.failCommands(fmt.Sprintf(`{"times": %d}`, fault.times), `"failCommands": [`+fault.commands+`], `+fault.how)(fault.times)
			b.awaitProgress("branches/a")
			stop()
			b.requireIncremental()
		})
	}
}

// The view's next run finds its rows right already. Its dependant has not heard of them.
func TestLastCommitIsInDoubt(t *testing.T) {
	b := openBank(t, "")
	b.failCommands(`{"times": 3}`, `"failCommands": ["commitTransaction"], "writeConcernError": {"code": 64, "errmsg": "no majority yet"}`)
	b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)
	b.awaitLog("the commit's result is unknown")
	b.awaitExact()
}

func TestServerIsDownForLongerThanEveryTimeout(t *testing.T) {
	t.Parallel()
	node := mongotest.Dedicated(t, mongod.Options{})
	b := openBank(t, node.URI()+"&serverSelectionTimeoutMS=500&heartbeatFrequencyMS=500")
	stop := b.trade()
	b.awaitProgress("branches/a")

	node.Kill()
	for range 8 { // The waits have stopped growing by then, and the lease has run out.
		b.process.Await(len(b.process.Log()), func(line binary.Line) bool { return strings.Contains(line.Message(), "again") })
	}
	require.NoError(t, node.Restart(b.Context()))
	b.awaitPrimary()

	b.awaitProgress("branches/a")
	stop()
	b.requireIncremental()
}

func TestServerIsDownAtTheStart(t *testing.T) {
	t.Parallel()
	node := mongotest.Dedicated(t, mongod.Options{})
	b := newBank(t, node.URI()+"&heartbeatFrequencyMS=500")
	b.addAccounts("accounts")
	b.addViews()
	node.Kill()

	b.process = binary.Start(t, "run", "--uri", b.uri, "--db", b.DB.Name(), "--log-level", "debug")
	b.awaitLog("that the server is running")
	require.NoError(t, node.Restart(b.Context()))
	b.awaitPrimary()

	b.awaitExact()
	b.requireIncremental()
	require.False(t, slices.ContainsFunc(b.process.Log(), func(line binary.Line) bool { return line.Field("level") == "error" }))
}

func (b *bank) awaitPrimary() {
	b.T.Helper()
	b.await(func(ctx context.Context) error {
		_, err := b.DB.Collection("filler").InsertOne(ctx, struct{}{})
		return err
	})
}

var onAllNodes = options.Collection().SetWriteConcern(&writeconcern.WriteConcern{W: 3})
