package ledger

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

const ownerID = "owner"

// ErrNotOwner means that another process has taken over the views.
var ErrNotOwner = errors.New("another process keeps the views")

// Owner is the process that keeps the views.
type Owner struct {
	// Tenure is new each time that a process takes over. It is zero after a release.
	Tenure bson.ObjectID `bson:"tenure,omitempty"`
	Host   string        `bson:"host"`
	PID    int           `bson:"pid"`
	// Sessions are those of its commits, so that a successor can end a transaction that it left open.
	Sessions []bson.Raw `bson:"sessions"`
	// Beat is its last sign of life, on the server's clock.
	Beat time.Time `bson:"beat,omitempty"`
	// Position is a cluster time through which every change is committed. Zero means none.
	Position bson.Timestamp `bson:"position,omitempty"`
}

// Owner returns the present or last owner, or the zero Owner.
func (l *Ledger) Owner(ctx context.Context) (owner Owner, err error) {
	err = l.collection.FindOne(ctx, raw.D("_id", ownerID)).Decode(&owner)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return Owner{}, nil
	}
	return owner, err
}

// TakeOver replaces the owner and keeps its position. It gives ErrNotOwner if
// the record has changed since previous was read.
func (l *Ledger) TakeOver(ctx context.Context, previous, next Owner) error {
	var beat any = previous.Beat
	if previous.Beat.IsZero() {
		beat = nil
	}
	update := raw.D(
		"$set", raw.D("tenure", next.Tenure, "host", next.Host, "pid", next.PID, "sessions", next.Sessions),
		"$currentDate", raw.D("beat", true))
	_, err := l.collection.UpdateOne(ctx, raw.D("_id", ownerID, "beat", beat), update, options.UpdateOne().SetUpsert(true))
	if mongo.IsDuplicateKeyError(err) {
		return ErrNotOwner
	}
	return err
}

// Beat renews a tenure and stores its position, in one write.
func (l *Ledger) Beat(ctx context.Context, tenure bson.ObjectID, position bson.Timestamp) error {
	return l.updateOwner(ctx, tenure, position, nil)
}

// Release ends a tenure, so that a successor need not wait.
func (l *Ledger) Release(ctx context.Context, tenure bson.ObjectID, position bson.Timestamp) error {
	return l.updateOwner(ctx, tenure, position, raw.D("$unset", raw.D("tenure", true)))
}

func (l *Ledger) updateOwner(ctx context.Context, tenure bson.ObjectID, position bson.Timestamp, update bson.D) error {
	update = append(update, raw.D("$currentDate", raw.D("beat", true))...)
	if !position.IsZero() {
		update = append(update, raw.D("$set", raw.D("position", position))...)
	}
	result, err := l.collection.UpdateOne(ctx, raw.D("_id", ownerID, "tenure", tenure), update)
	if err == nil && result.MatchedCount == 0 {
		return ErrNotOwner
	}
	return err
}
