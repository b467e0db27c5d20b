//go:build unix

package faults

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// forgetful starts a server with three seconds of snapshot history.
func forgetful(t *testing.T) string {
	return mongotest.Dedicated(t, mongod.Options{Parameters: map[string]string{"minSnapshotHistoryWindowInSeconds": "3"}}).URI()
}

func (b *bank) now() (now bson.Timestamp) {
	now.T, now.I = b.admin(`{"hello": 1}`).Lookup("$clusterTime", "clusterTime").Timestamp()
	return now
}

// awaitForgotten returns once the present has left the snapshot history.
func (b *bank) awaitForgotten() {
	b.T.Helper()
	at := b.now()
	b.await(func(ctx context.Context) error {
		b.Insert("filler", `{}`)
		if _, err := (server.Read{Collection: "accounts", At: at}).All(ctx, b.DB); !server.HasCode(err, server.SnapshotTooOld) {
			return errors.Join(errors.New("the time can still be read"), err)
		}
		return nil
	})
}

func TestSnapshotHistoryIsGone(t *testing.T) {
	t.Parallel()
	b := openBank(t, forgetful(t))

	b.process.Signal(syscall.SIGSTOP)
	b.Update("accounts", `{"_id": "a1"}`, `{"$set": {"_part": "b"}}`)
	b.awaitForgotten()
	b.process.Signal(syscall.SIGCONT)

	b.awaitExact()
	b.requireIncremental()
}

func TestBuildOutlastsTheSnapshotHistory(t *testing.T) {
	t.Parallel()
	b := newBank(t, forgetful(t))
	b.addAccounts("accounts")
	b.addViews()
	b.run("--max-transaction-rows", "5")

	// Each of the first ten accounts changes while a build is written, so a
	// second full run would have to write a whole generation again.
	changes := 0
	stopChanging := b.repeat(300*time.Millisecond, func(ctx context.Context) {
		changes++
		_, err := b.DB.Collection("accounts").UpdateByID(ctx, fmt.Sprint("a", changes%accountsEach), raw.D("$inc", raw.D("balance", 1)))
		assert.NoError(t, err)
	})
	awaitStrikes := b.failCommands(`"alwaysOn"`, fmt.Sprintf(
		`"failCommands": ["insert"], "namespace": "%s.copies", "blockConnection": true, "blockTimeMS": 6000`, b.DB.Name()))
	b.addView("copies", "a", "accounts", copied)
	b.addView("copiesTotal", "a", "copies", total)
	awaitStrikes(1)
	b.awaitForgotten()

	b.awaitRun(0, "copies/a", "done", view.ModeIncremental)
	b.awaitRun(0, "copiesTotal/a", "done", view.ModeIncremental)
	require.Nil(t, b.Status("copies/a").Previous, "it was built twice")
	stopChanging()
	b.awaitExact()
}

func TestPipelineOutlastsTheSnapshotHistory(t *testing.T) {
	b := openBank(t, "")
	b.failCommands(`"alwaysOn"`, fmt.Sprintf(`"failCommands": ["aggregate"], "namespace": "%s.accounts", "errorCode": 239`, b.DB.Name()))
	b.Update("accounts", `{"_id": "a0"}`, `{"$inc": {"balance": 1}}`)

	b.awaitErrored("branches/a", "minSnapshotHistoryWindowInSeconds")
	b.awaitErrored("total/a", "branches/a")
	b.stopFailing()
	b.awaitExact()
}

func TestStreamHistoryIsGone(t *testing.T) {
	t.Parallel()
	b := openBank(t, mongotest.Dedicated(t, mongod.Options{
		Args: []string{"--oplogSize", "1", "--syncdelay", "1"}, Parameters: map[string]string{"minSnapshotHistoryWindowInSeconds": "3"},
	}).URI())
	overwriteOplog := func() {
		b.Update("accounts", `{"_id": "a1"}`, `{"$inc": {"balance": 7}}`)
		at := b.now()
		b.await(func(ctx context.Context) error {
			_, err := b.DB.Collection("filler").InsertOne(ctx, raw.D("bytes", make([]byte, 200<<10)))
			require.NoError(t, err)
			b.admin(`{"fsync": 1}`)
			oldest, err := b.DB.Client().Database("local").Collection("oplog.rs").FindOne(ctx, bson.D{}).Raw()
			if seconds, _, _ := oldest.Lookup("ts").TimestampOK(); seconds <= at.T {
				return errors.Join(errors.New("the oplog still has the update"), err)
			}
			return nil
		})
	}

	b.process.Signal(syscall.SIGSTOP)
	b.awaitForgotten() // By now, the request that was waiting for events has had its reply.
	overwriteOplog()
	b.process.Signal(syscall.SIGCONT)
	b.awaitExact()

	b.process.Kill()
	overwriteOplog()
	b.run()
	b.awaitLog("ChangeStreamHistoryLost")
	b.requireIncremental()
}

func TestPreImagesHaveExpired(t *testing.T) {
	t.Parallel()
	b := newBank(t, mongotest.Dedicated(t, mongod.Options{Parameters: map[string]string{"expiredChangeStreamPreImageRemovalJobSleepSecs": "1"}}).URI())
	b.admin(`{"setClusterParameter": {"changeStreamOptions": {"preAndPostImages": {"expireAfterSeconds": 1}}}}`)
	b.Command(`{"create": "accounts", "changeStreamPreAndPostImages": {"enabled": true}}`)
	b.addAccounts("accounts")
	b.addViews()
	b.run()

	b.process.Kill()
	b.Update("accounts", `{"_id": "a1"}`, `{"$set": {"_part": "b"}}`)
	b.Delete("accounts", `{"_id": "b2"}`)
	b.await(func(ctx context.Context) error {
		b.Insert("filler", `{}`)
		left, err := b.DB.Client().Database("config").Collection("system.preimages").CountDocuments(ctx, bson.D{})
		if left > 0 {
			return fmt.Errorf("%d pre-images are left", left)
		}
		return err
	})

	b.run()
	b.requireIncremental()
}
