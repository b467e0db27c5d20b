package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/actorview/actorview/internal/raw"
)

const rosterID = "roster"

var (
	// ErrNotOwner means that a tenure has ended, or that another keeps it from beginning.
	ErrNotOwner = errors.New("this process has no tenure: it missed its beats, or its record in the engine's collection is gone")
	// ErrOvertaken means that another tenure has begun since the roster was read.
	ErrOvertaken = errors.New("another process has just joined")
)

// Roster reads the roster, in a state that no election can take back. Without one it returns the zero Roster.
func (l *Ledger) Roster(ctx context.Context) (roster Roster, err error) {
	durable := l.collection.Clone(options.Collection().SetReadConcern(readconcern.Majority()))
	fields := raw.D("joins", true, "tenures", true, "now", "$$NOW")
	err = durable.FindOne(ctx, raw.D("_id", rosterID), options.FindOne().SetProjection(fields)).Decode(&roster)
	if err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
		return Roster{}, fmt.Errorf("read the roster in %s: %w", l.Name(), err)
	}
	return roster, nil
}

// Join begins a tenure, and returns the roster with it last. Only a join adds a
// live tenure, so a roster that admitted it still does unless that gives ErrOvertaken.
func (l *Ledger) Join(ctx context.Context, seen Roster, t Tenure) (Roster, error) {
	t.Number = seen.Joins + 1
	t.Standing = Standing{Knows: t.Number, Claims: []Claim{}}
	outdated := append([]bson.ObjectID{}, seen.outdated()...)
	kept := raw.D("$filter", raw.D(
		"input", raw.D("$ifNull", bson.A{"$tenures", bson.A{}}),
		"cond", raw.D("$not", bson.A{raw.D("$in", bson.A{"$$this.id", outdated})})))
	joiner := raw.D("$mergeObjects", bson.A{raw.Literal(t), raw.D("beat", "$$NOW")})
	update := bson.A{raw.D("$set", raw.D("joins", t.Number, "tenures", raw.D("$concatArrays", bson.A{kept, bson.A{joiner}})))}
	var joined Roster
	err := l.collection.FindOneAndUpdate(ctx, raw.D("_id", rosterID, "joins", seen.Joins), update,
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&joined)
	if mongo.IsDuplicateKeyError(err) {
		return Roster{}, ErrOvertaken
	} else if err != nil {
		return Roster{}, fmt.Errorf("write to %s: %w", l.Name(), err)
	}
	joined.Now = joined.Tenures[len(joined.Tenures)-1].Beat
	return joined, nil
}

// Beat renews a tenure and stores its standing, in one write. It gives ErrNotOwner if the tenure has ended.
func (l *Ledger) Beat(ctx context.Context, tenure bson.ObjectID, standing Standing) error {
	return l.updateLive(ctx, raw.D("id", tenure), standing.update())
}

// Release is a last Beat. It ends the tenure, so that others need not wait.
func (l *Ledger) Release(ctx context.Context, tenure bson.ObjectID, standing Standing) error {
	return l.updateLive(ctx, raw.D("id", tenure), standing.update(bson.E{Key: "tenures.$.ended", Value: Released}))
}

// Evict ends another's tenure, unless that has beaten or ended since it was read.
func (l *Ledger) Evict(ctx context.Context, t Tenure) error {
	err := l.updateLive(ctx, raw.D("id", t.ID, "beat", t.Beat), raw.D("$set", raw.D("tenures.$.ended", Evicted)))
	if errors.Is(err, ErrNotOwner) {
		return nil
	}
	return err
}

func (s Standing) update(more ...bson.E) bson.D {
	set := raw.D("tenures.$.knows", s.Knows, "tenures.$.claims", append([]Claim{}, s.Claims...))
	return raw.D("$set", slices.Concat(set, more), "$currentDate", raw.D("tenures.$.beat", true))
}

func (l *Ledger) updateLive(ctx context.Context, which, update bson.D) error {
	live := slices.Concat(which, raw.D("ended", raw.D("$exists", false)))
	result, err := l.collection.UpdateOne(ctx, raw.D("_id", rosterID, "tenures", raw.D("$elemMatch", live)), update)
	if err == nil && result.MatchedCount == 0 {
		return ErrNotOwner
	}
	return err
}
