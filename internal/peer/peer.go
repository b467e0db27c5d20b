// Package peer is what an engine needs of the other members of its cluster.
// It keeps gRPC out of the programs that do not cluster.
package peer

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/ledger"
)

// Network connects one member to the others. It is safe for concurrent use.
type Network interface {
	// Address is where the others reach this member.
	Address() string
	// Publish tells who the members are. Questions to self go to serve, each on
	// a goroutine of its own, and news to hear. With no members, this one has left.
	Publish(self bson.ObjectID, members []ledger.Tenure, serve Server, hear func(News))
	// Ask puts a question to the member that keeps a partition, given as its
	// value.Key. If none replies before ctx ends, it returns the zero Reply.
	Ask(ctx context.Context, partition string, question Question) Reply
	// Tell sends news to the other members. It does not block, and news can be lost.
	Tell(news News)
	// Close ends all connections. It can be called again.
	Close()
}

// Server answers a question. asker is the span in which it was put, and can be invalid.
type Server func(asker trace.SpanContext, question Question) Reply

// Question asks whether a view includes the writes through a time.
type Question struct {
	View bson.RawValue  `bson:"view"`
	At   bson.Timestamp `bson:"at"`
}

// Verdict is the gist of a Reply. It is empty if the member cannot tell yet.
type Verdict string

// The verdicts.
const (
	Included Verdict = "included"
	NotFound Verdict = "notFound"
	Paused   Verdict = "paused"
	Errored  Verdict = "errored"
)

// Reply answers a Question.
type Reply struct {
	Verdict Verdict `bson:"verdict"`
	// Cause is why the view is errored.
	Cause string `bson:"cause,omitempty"`
	// Outside are the views of other partitions that it reads, for which the verdict does not speak.
	Outside []bson.RawValue `bson:"outside,omitempty"`
}

// News is the changes of one view's volatile fields, which are not stored yet.
type News struct {
	View bson.RawValue `bson:"view"`
	// Seq is that of the view's last commit.
	Seq  int64     `bson:"seq"`
	Rows []RowNews `bson:"rows"`
}

// RowNews has a row's stored _id, and its new values under their dotted paths.
type RowNews struct {
	Key    bson.RawValue `bson:"key"`
	Fields bson.Raw      `bson:"fields"`
}
