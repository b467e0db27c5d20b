package writer

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spool"
)

// maxTransactionBytes bounds the writes that are held in memory for one transaction.
const maxTransactionBytes = 64 << 20

var errTooManyWrites = errors.New("more rows change than one transaction takes")

// diff finds the writes that make a generation hold a result. In memory it has
// only a digest of each row's key and a fingerprint of its bytes.
type diff struct {
	shelf shelf
	seed  maphash.Seed
	// entries has the stored rows and the keys given out so far.
	entries map[digest]entry
	// storedKeys has the _id of each stored row, for those that must go.
	storedKeys spool.Spool
	// copies counts, for each id and content, the slots given out beyond the plain one.
	copies map[[2]digest]int64
}

type entry struct {
	// fingerprint is over the whole stored row, so one that someone edited differs.
	fingerprint uint64
	stored      bool
	// reserved means that a result is known to equal this plain row.
	reserved bool
	taken    bool
}

func newDiff(s shelf) *diff {
	return &diff{shelf: s, seed: maphash.MakeSeed(), entries: map[digest]entry{}, copies: map[[2]digest]int64{}}
}

func (d *diff) close() { d.storedKeys.Close() }

// loadStored reads the generation as it is now. The commit's fence makes sure that it still is.
func (d *diff) loadStored(ctx context.Context, w *Writer) error {
	read := server.Read{Collection: d.shelf.target, Pipeline: []bson.Raw{raw.Doc("$match", d.shelf.filter())}}
	return read.Each(ctx, w.db, func(row bson.Raw) error {
		key := row.Lookup("_id")
		d.entries[keyDigest(key)] = entry{fingerprint: maphash.Bytes(d.seed, row), stored: true}
		return d.storedKeys.Add(bsoncore.BuildDocument(nil, raw.Append(nil, "_id", key)))
	})
}

// documents streams a result. A document is valid only during its visit.
type documents func(ctx context.Context, visit func(bson.Raw) error) error

func spooled(results *spool.Spool) documents {
	return func(_ context.Context, visit func(bson.Raw) error) error { return results.Each(visit) }
}

// each visits the writes. A row that is already stored keeps its slot, whatever
// the order of the result, so an unchanged result needs none. With nothing stored, it reads the result once.
func (d *diff) each(ctx context.Context, results documents, unique bool, visit func(server.Write) error) error {
	if unique && len(d.entries) == 0 && d.shelf.customID == nil { // No key can come twice, so none need be remembered.
		return results(ctx, func(doc bson.Raw) error {
			r := d.shelf.parse(doc)
			return visit(d.shelf.insert(d.shelf.row(d.shelf.key(r.id, slot{}), r)))
		})
	}
	if !unique && len(d.entries) > 0 {
		if err := results(ctx, d.reserve); err != nil {
			return err
		}
	}
	if err := results(ctx, func(doc bson.Raw) error { return d.place(d.shelf.parse(doc), visit) }); err != nil {
		return err
	}
	return d.storedKeys.Each(func(doc bson.Raw) error {
		if key := doc.Lookup("_id"); !d.entries[keyDigest(key)].taken {
			return visit(d.shelf.remove(key))
		}
		return nil
	})
}

func (d *diff) reserve(doc bson.Raw) error {
	r := d.shelf.parse(doc)
	key := d.shelf.key(r.id, slot{})
	if at := keyDigest(key); d.holds(d.entries[at], d.shelf.row(key, r)) {
		e := d.entries[at]
		e.reserved = true
		d.entries[at] = e
	}
	return nil
}

func (d *diff) holds(e entry, row bson.Raw) bool {
	return e.stored && e.fingerprint == maphash.Bytes(d.seed, row)
}

func (d *diff) place(r result, visit func(server.Write) error) error {
	key := d.shelf.key(r.id, slot{})
	at, row := keyDigest(key), d.shelf.row(key, r)
	e := d.entries[at]
	if e.taken || e.reserved && !d.holds(e, row) {
		content := [2]digest{at, r.hash}
		d.copies[content]++
		key = d.shelf.key(r.id, slot{r.hash, d.copies[content]})
		at, row = keyDigest(key), d.shelf.row(key, r)
		if e = d.entries[at]; e.taken {
			return lastingError{fmt.Errorf("TargetID gives two rows the same _id, %s", key)}
		}
	}
	e.taken = true
	d.entries[at] = e
	switch {
	case !e.stored:
		return visit(d.shelf.insert(row))
	case !d.holds(e, row):
		return visit(d.shelf.replace(row))
	}
	return nil
}

// writesFor compares a result with a generation. It gives errTooManyWrites if
// one transaction will not do.
func (r *run) writesFor(ctx context.Context, s shelf, isNew bool, results *spool.Spool) (writes []server.Write, err error) {
	if isNew && results.Len() > r.options.MaxTransactionRows {
		return nil, errTooManyWrites
	}
	d := newDiff(s)
	defer d.close()
	if !isNew {
		if err := d.loadStored(ctx, r.Writer); err != nil {
			return nil, err
		}
	}
	bytes := 0
	err = d.each(ctx, spooled(results), r.view.Plan.UniqueIDs, func(write server.Write) error {
		writes, bytes = append(writes, write), bytes+write.Size()
		if len(writes) > r.options.MaxTransactionRows || bytes > maxTransactionBytes {
			return errTooManyWrites
		}
		return nil
	})
	return writes, err
}
