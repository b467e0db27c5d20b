package flow

import (
	"context"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

// search selects the documents for which a join computes one of the keys.
type search struct {
	join *planner.Join
	keys *keySet
}

// search streams the _id of the documents that any of the searches selects,
// perhaps more than once, and perhaps with others.
func (s *step) search(ctx context.Context, collection string, searches []search, visit func(id bson.RawValue) error) error {
	for _, search := range searches {
		read := server.Read{Collection: collection, Pipeline: s.scope.Apply(collection, search.join.Search), At: s.to}
		var err error
		if index := s.indexes[search.join]; index == nil {
			err = s.scanFor(ctx, read, search, visit)
		} else if err = index.catchUp(ctx, s.State, read); err == nil {
			err = index.each(search.keys, visit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scanFor computes every document's key. No index of the server's can hold
// those, so it leaves one in memory for the next search, if that fits.
func (s *step) scanFor(ctx context.Context, read server.Read, search search, visit func(id bson.RawValue) error) error {
	var index *keyIndex
	if !search.join.SearchJoins {
		index = &keyIndex{collection: read.Collection, ids: map[uint64][]byte{}}
	}
	err := read.Each(ctx, s.db, func(doc bson.Raw) error {
		if index != nil {
			if index.add(doc); index.bytes > s.budget.workingRoom() {
				index = nil
			}
		}
		if !search.keys.meets(doc, planner.TermKey) {
			return nil
		}
		return visit(doc.Lookup(planner.CarryIdentity))
	})
	if err == nil && index != nil {
		if index.scanned = index.entries; s.indexes == nil {
			s.indexes = map[*planner.Join]*keyIndex{}
		}
		s.indexes[search.join] = index
	}
	return err
}

// noteChanges tells the indexes which documents may have new keys, and drops those that a scan would serve better.
func (s *step) noteChanges() {
	maps.DeleteFunc(s.indexes, func(_ *planner.Join, index *keyIndex) bool {
		index.note(s.changed.Sources[index.collection])
		const slack = 1000
		return index.entries+len(index.changed) > 2*index.scanned+slack
	})
}

// keyIndex leads from a computed key to the documents that have it. It only
// grows, so it also leads to those that once had it.
type keyIndex struct {
	collection string
	// ids has nameless BSON elements for each hash of a key.
	ids map[uint64][]byte
	// changed has the documents whose present keys it may lack.
	changed map[string]bson.RawValue
	// entries counts the ids, of which the scan gave scanned.
	entries, scanned int
	bytes            int64
}

func hashOfKey(key bson.RawValue) uint64 {
	if isNullish(key) {
		key = raw.Null
	}
	var room [64]byte
	return xxhash.Sum64(value.AppendKey(room[:0], key))
}

// add takes in an output of planner.Join.Search.
func (x *keyIndex) add(doc bson.Raw) {
	const mapEntry = 64
	eachKey(raw.Embed(doc), planner.TermKey, func(key bson.RawValue) {
		hash := hashOfKey(key)
		before := x.ids[hash]
		if before == nil {
			x.bytes += mapEntry
		}
		after := raw.Append(before, "", doc.Lookup(planner.CarryIdentity))
		x.ids[hash], x.entries, x.bytes = after, x.entries+1, x.bytes+int64(cap(after)-cap(before))
	})
}

func (x *keyIndex) note(docs map[string]change.Document) {
	for key, doc := range docs {
		if _, noted := x.changed[key]; noted || !doc.After {
			continue
		}
		if x.changed == nil {
			x.changed = map[string]bson.RawValue{}
		}
		x.changed[key], x.bytes = doc.ID, x.bytes+changedBytes(key)
	}
}

func changedBytes(key string) int64 { return 96 + 2*int64(len(key)) }

func (x *keyIndex) catchUp(ctx context.Context, s *State, read server.Read) error {
	ids := slices.Collect(maps.Values(x.changed))
	for key := range x.changed {
		x.bytes -= changedBytes(key)
	}
	x.changed = nil
	return read.EachByID(ctx, s.db, ids, func(doc bson.Raw) error {
		x.add(doc)
		return nil
	})
}

func (x *keyIndex) each(keys *keySet, visit func(id bson.RawValue) error) error {
	wanted := slices.Collect(maps.Values(keys.values))
	if keys.null {
		wanted = append(wanted, raw.Null)
	}
	for _, key := range wanted {
		for _, id := range raw.Fields(bsoncore.BuildDocument(nil, x.ids[hashOfKey(key)])) {
			if err := visit(id); err != nil {
				return err
			}
		}
	}
	return nil
}
