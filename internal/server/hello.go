package server

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/actorview/actorview/internal/raw"
)

// The wire versions of the MongoDB releases that matter to the engine.
const (
	Wire60 = 17
	Wire80 = 25
)

// Hello is what a server says of itself.
type Hello struct {
	ReplicaSet  string `bson:"setName"`
	Message     string `bson:"msg"`
	WireVersion int    `bson:"maxWireVersion"`
	// Now is the server's clock, on which leases and grace are measured.
	Now time.Time `bson:"localTime"`
}

// Sharded reports whether the server is a mongos.
func (h Hello) Sharded() bool { return h.Message == "isdbgrid" }

// SayHello asks the primary.
func SayHello(ctx context.Context, db *mongo.Database) (hello Hello, err error) {
	err = db.RunCommand(ctx, raw.D("hello", 1)).Decode(&hello)
	return hello, err
}

// Durable returns the database with the settings that the engine relies on,
// whatever those of the caller's client are.
func Durable(db *mongo.Database) *mongo.Database {
	return db.Client().Database(db.Name(), options.Database().
		SetReadPreference(readpref.Primary()).
		SetReadConcern(readconcern.Local()).
		SetWriteConcern(writeconcern.Majority()).
		SetRegistry(bson.NewRegistry()).
		SetBSONOptions(&options.BSONOptions{}))
}
