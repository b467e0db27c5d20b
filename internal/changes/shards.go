package changes

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
)

// WakeShards keeps a stream through mongos moving, which passes an event on only
// when every shard's oplog has got past its time. It opens a stream and closes it
// again. That reaches the very servers that the real one waits for, and needs no
// further privilege. Asked to read after a time that it has not reached, each writes a no-op.
func WakeShards(ctx context.Context, db *mongo.Database) error {
	reply, err := db.RunCommand(ctx, raw.D("ping", 1)).Raw()
	if err != nil {
		return fmt.Errorf("wake idle shards: %w", err)
	}
	var now bson.Timestamp
	now.T, now.I, _ = reply.Lookup("$clusterTime", "clusterTime").TimestampOK()
	cursor, err := db.RunCommandCursor(ctx, raw.D(
		"aggregate", 1, "pipeline", bson.A{raw.D("$changeStream", bson.D{})}, "cursor", raw.D("batchSize", 0),
		"readConcern", raw.D("level", "majority", "afterClusterTime", now)))
	if err != nil {
		return fmt.Errorf("wake idle shards: %w", err)
	}
	server.CloseCursor(ctx, cursor)
	return nil
}
