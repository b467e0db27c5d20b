//go:build unix

package faults

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// shard puts the documents from middle on, by a key, on another shard than the others.
func (b *bank) shard(collection, key, middle string) {
	b.T.Helper()
	namespace := b.DB.Name() + "." + collection
	b.admin(`{"enableSharding": %q, "primaryShard": %q}`, b.DB.Name(), mongod.ShardName(0))
	b.admin(`{"shardCollection": %q, "key": %s}`, namespace, key)
	b.admin(`{"split": %q, "middle": %s}`, namespace, middle)
	b.admin(`{"moveChunk": %q, "find": %s, "to": %q}`, namespace, middle, mongod.ShardName(1))
}

// inOneTransaction runs database commands.
func (b *bank) inOneTransaction(commands ...string) {
	b.T.Helper()
	require.NoError(b.T, b.transact(b.Context(), func(ctx context.Context) error {
		for _, command := range commands {
			if err := b.DB.RunCommand(ctx, mongotest.Doc(b.T, command)).Err(); err != nil {
				return err
			}
		}
		return nil
	}))
}

func updateAccount(filter, update string) string {
	return fmt.Sprintf(`{"update": "accounts", "updates": [{"q": %s, "u": %s}]}`, filter, update)
}

// One shard or the other is idle in most of these. With their periodic no-ops
// turned off, no event would ever arrive if the engine did not wake them.
func TestShardedCluster(t *testing.T) {
	t.Parallel()
	cluster := mongotest.Sharded(t, mongod.Options{Auth: true, Parameters: map[string]string{"writePeriodicNoops": "false"}})
	uri := asRoot(t, cluster.URI())
	open := func(t *testing.T, prepare func(*bank)) *bank {
		b := newBank(t, uri)
		prepare(b)
		b.addAccounts("accounts")
		b.addViews()
		b.logInAs("readWrite")
		b.run()
		return b
	}
	byBranchKey := func(b *bank) { b.shard("accounts", `{"branch": 1}`, `{"branch": 1}`) }

	t.Run("transactions across shards, to sharded targets", func(t *testing.T) {
		b := open(t, func(b *bank) {
			b.shard("accounts", `{"_id": 1}`, `{"_id": "a5"}`)
			b.shard("branches", `{"_part": 1}`, `{"_part": "b"}`)
			b.admin(`{"shardCollection": "%s.total", "key": {"_id": "hashed"}}`, b.DB.Name())
		})
		stop := b.trade()
		for range 3 {
			b.awaitProgress("branches/a")
		}
		// The server gives a move up if the trades keep it from its locks, and a balancer would try again.
		move := fmt.Sprintf(`{"moveChunk": "%s.accounts", "find": {"_id": "a0"}, "to": %q}`, b.DB.Name(), mongod.ShardName(1))
		b.await(func(ctx context.Context) error {
			return b.DB.Client().Database("admin").RunCommand(ctx, mongotest.Doc(t, move)).Err()
		})
		b.awaitProgress("branches/a")
		stop()
		b.deposit()
		b.Delete("accounts", `{"branch": 2}`)
		b.awaitExact()
		require.Equal(t, view.ModeFull, b.Status("branches/a").Mode)
	})

	t.Run("documents move between shards and partitions", func(t *testing.T) {
		b := open(t, byBranchKey)
		other := updateAccount(`{"_id": "b1", "branch": 1}`, `{"$set": {"unread": {"$oid": "`+bson.NewObjectID().Hex()+`"}}}`)
		for _, commands := range [][]string{
			{updateAccount(`{"_id": "a0", "branch": 0}`, `{"$set": {"branch": 2}}`)},
			{updateAccount(`{"_id": "a1", "branch": 1}`, `{"$set": {"branch": 0}}`)},
			{updateAccount(`{"_id": "a2", "branch": 2}`, `{"$set": {"branch": 0, "_part": "b"}}`)},
			// Nothing but these moves tells tenant a of a change.
			{updateAccount(`{"_id": "a3", "branch": 0}`, `{"$set": {"_part": "b"}}`), other},
			{updateAccount(`{"_id": "a6", "branch": 0}`, `{"_part": "b", "branch": 0, "balance": 1}`), updateAccount(`{"_id": "b1", "branch": 1}`, `{"$inc": {"balance": 1}}`)},
		} {
			b.inOneTransaction(commands...)
			b.awaitExact()
		}
	})

	t.Run("two shards hold one id", func(t *testing.T) {
		b := open(t, byBranchKey)
		b.addView("copies", "a", "accounts", copied)
		// The oracle's copy of a partition could not hold both.
		awaitGain := func(ofA, ofB int64) {
			b.awaitMoney("copies/a", accountsEach*openingBalance+ofA)
			b.awaitMoney("total/a", accountsEach*openingBalance+ofA)
			b.awaitMoney("total/b", accountsEach*openingBalance+ofB)
		}
		b.Insert("accounts", `{"_id": "x", "_part": "a", "branch": 0, "balance": 1}`, `{"_id": "x", "_part": "b", "branch": 1, "balance": 2}`,
			`{"_id": "a0", "_part": "a", "branch": 1, "balance": 3}`)
		awaitGain(4, 2)
		b.Update("accounts", `{"_id": "x"}`, `{"$inc": {"balance": 10}}`)
		awaitGain(14, 12)
		b.Delete("accounts", `{"_id": {"$in": ["x", "a0"]}, "branch": 0}`)
		awaitGain(3-openingBalance, 12)
		b.awaitExact()
	})

	t.Run("the partition is the shard key", func(t *testing.T) {
		b := open(t, func(b *bank) { b.shard("accounts", `{"_part": 1}`, `{"_part": "b"}`) })
		b.addView("copies", "c", "accounts", copied)
		b.awaitExact()
		from := len(b.process.Log())
		b.inOneTransaction(updateAccount(`{"_id": "a0", "_part": "a"}`, `{"$set": {"_part": "b"}}`))
		b.awaitExact()
		for _, line := range b.process.Log()[from:] {
			require.NotEqual(t, "c", line.Field("partition"), "a bystander ran: %s", line.Text)
		}

		b.stop()
		_, err := b.DB.Collection("accounts").DeleteOne(b.Context(), raw.D("_id", "b1", "_part", "b"))
		require.NoError(t, err)
		b.run()
		b.Command(`{"drop": "accounts"}`)
		b.awaitExact()
	})
}
