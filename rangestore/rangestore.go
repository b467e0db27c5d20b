// Package rangestore hands out ranges of numbers that never overlap, across
// processes and failovers. It keeps one document for each key,
//
//	{_id: key, next: long, sealed: bool}
//
// which is the format of CosId's MongoRangeStore. A reservation whose reply is
// lost is never handed out, so the numbers of a key have gaps.
package rangestore

import (
	"context"
	"errors"
	"fmt"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

var (
	// ErrSealed means that the key was sealed, and gives no more ranges.
	ErrSealed = errors.New("the key is sealed")
	// ErrExhausted means that the range would end past the greatest int64.
	ErrExhausted = errors.New("the key has no room for a range of this size")
)

// A Range holds the numbers from Start up to, but not including, End.
type Range struct {
	Start, End int64
}

// A Store reserves ranges in one collection. It is safe for concurrent use.
type Store struct {
	keys *mongo.Collection
}

// New returns the store in a collection of db. It writes with a majority,
// whatever db does, unless opts name another write concern. With a weaker one,
// a failover can hand a range out twice.
func New(db *mongo.Database, collection string, opts ...options.Lister[options.CollectionOptions]) *Store {
	defaults := options.Collection().
		SetWriteConcern(writeconcern.Majority()).
		SetReadConcern(readconcern.Local()).
		SetReadPreference(readpref.Primary())
	return &Store{db.Collection(collection, append([]options.Lister[options.CollectionOptions]{defaults}, opts...)...)}
}

// Reserve takes the next size numbers of a key. A new key starts at
// initialOffset. The error can wrap ErrSealed or ErrExhausted.
func (s *Store) Reserve(ctx context.Context, key string, size, initialOffset int64) (Range, error) {
	reserved, err := s.reserve(ctx, key, size, initialOffset)
	if err != nil {
		return Range{}, fmt.Errorf("reserve %d numbers of %q in %s: %w", size, key, s.keys.Name(), err)
	}
	return reserved, nil
}

func (s *Store) reserve(ctx context.Context, key string, size, initialOffset int64) (Range, error) {
	if size < 1 {
		return Range{}, errors.New("the size must be at least 1")
	}
	lastStart := math.MaxInt64 - size
	open := bson.M{"_id": key, "sealed": bson.M{"$ne": true}, "next": bson.M{"$lte": lastStart}}
	advance := bson.A{bson.M{"$set": bson.M{
		"next":   bson.M{"$add": bson.A{bson.M{"$toLong": bson.M{"$ifNull": bson.A{"$next", initialOffset}}}, size}},
		"sealed": false,
	}}}
	// A new key without room must not be made: its sum would become a double.
	mayCreate := initialOffset <= lastStart
	opts := options.FindOneAndUpdate().SetUpsert(mayCreate).SetReturnDocument(options.After)

	for {
		var updated struct{ Next int64 }
		err := s.keys.FindOneAndUpdate(ctx, open, advance, opts).Decode(&updated)
		if err == nil {
			return Range{Start: updated.Next - size, End: updated.Next}, nil
		}
		if !mongo.IsDuplicateKeyError(err) && !errors.Is(err, mongo.ErrNoDocuments) {
			return Range{}, err
		}
		if err := s.obstacle(ctx, key, lastStart, initialOffset); err != nil {
			return Range{}, err
		}
	}
}

// obstacle tells why a key gave no range, or nil if it only lost the race for
// the first one.
func (s *Store) obstacle(ctx context.Context, key string, lastStart, initialOffset int64) error {
	var stored struct {
		Next   bson.RawValue
		Sealed bson.RawValue
	}
	next := initialOffset
	switch err := s.keys.FindOne(ctx, bson.M{"_id": key}).Decode(&stored); {
	case errors.Is(err, mongo.ErrNoDocuments):
	case err != nil:
		return err
	case stored.Sealed.Type == bson.TypeBoolean && stored.Sealed.Boolean():
		return ErrSealed
	case stored.Sealed.Type == bson.TypeArray, stored.Next.Type != bson.TypeInt64 && stored.Next.Type != bson.TypeInt32:
		return errors.New("its document is not of the form {next: long, sealed: bool}")
	default:
		next = stored.Next.AsInt64()
	}
	if next > lastStart {
		return ErrExhausted
	}
	return nil
}

// Seal makes a key refuse all later reservations, also if it was never used.
// It cannot be undone.
func (s *Store) Seal(ctx context.Context, key string) error {
	seal := bson.M{"$set": bson.M{"sealed": true}, "$setOnInsert": bson.M{"next": int64(0)}}
	if _, err := s.keys.UpdateByID(ctx, key, seal, options.UpdateOne().SetUpsert(true)); err != nil {
		return fmt.Errorf("seal %q in %s: %w", key, s.keys.Name(), err)
	}
	return nil
}
