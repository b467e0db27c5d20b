package writer

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

var errRowMissing = errors.New("a row that the change removes is not stored")

// family is the change of the rows that share an id, and what is known of the stored ones.
type family struct {
	id             bson.RawValue
	removed, added []result
	// plain is the hash of the row in the plain slot, or "" if there is none.
	// Whenever a family has rows, one of them is there.
	plain string
	// copies counts the other slots for each changed content. It is nil if there are none of any content.
	copies map[digest]int64
}

// familiesOf groups a delta by id, leaving out what changed only in the engine's own fields.
func familiesOf(s shelf, delta flow.Delta) []*family {
	var families []*family
	byID := map[digest]*family{}
	familyOf := func(r result) *family {
		key := keyDigest(r.id)
		if byID[key] == nil {
			byID[key] = &family{id: r.id}
			families = append(families, byID[key])
		}
		return byID[key]
	}
	removed := make([]result, len(delta.Removed))
	unmatched := map[digest]int{}
	for i, doc := range delta.Removed {
		removed[i] = s.parse(doc)
		unmatched[removed[i].hash]++
	}
	for _, doc := range delta.Added {
		if r := s.parse(doc); unmatched[r.hash] > 0 {
			unmatched[r.hash]--
		} else {
			f := familyOf(r)
			f.added = append(f.added, r)
		}
	}
	for _, r := range removed {
		if unmatched[r.hash] > 0 {
			unmatched[r.hash]--
			f := familyOf(r)
			f.removed = append(f.removed, r)
		}
	}
	return families
}

// assumeAlone stands in for a survey where the plan proves that ids are unique.
func (f *family) assumeAlone() {
	if len(f.removed) > 0 {
		f.plain = f.removed[0].hash.String()
	}
}

// span is a range of stored ids, and what to do with the last row in it.
type span struct {
	low, high bson.RawValue
	found     func(row bson.Raw)
}

var maxKey = raw.Value(bson.MaxKey{})

// survey reads what the families have stored, at a cost that does not grow with their size.
func (r *run) survey(ctx context.Context, s shelf, families []*family) error {
	var first, second []span
	for _, f := range families {
		plain := s.key(f.id, slot{})
		notePlain := func(row bson.Raw) { f.plain, _ = row.Lookup(view.HashField).StringValueOK() }
		first = append(first, span{plain, s.keyWith(f.id, maxKey), func(row bson.Raw) {
			if row.Lookup("_id", copyField).IsZero() {
				notePlain(row)
				return
			}
			f.copies = map[digest]int64{}
			second = append(second, span{plain, plain, notePlain})
			for _, changed := range slices.Concat(f.removed, f.added) {
				if _, asked := f.copies[changed.hash]; !asked {
					f.copies[changed.hash] = 0
					low, high := s.key(f.id, slot{changed.hash, 1}), s.key(f.id, slot{changed.hash, r.options.MaxRows})
					second = append(second, span{low, high, func(row bson.Raw) {
						f.copies[changed.hash], _ = row.Lookup("_id", copyField, "n").AsInt64OK()
					}})
				}
			}
		}})
	}
	if err := r.findLast(ctx, s, first); err != nil {
		return err
	}
	return r.findLast(ctx, s, second)
}

func (r *run) findLast(ctx context.Context, s shelf, spans []span) error {
	within := raw.D("$and", bson.A{raw.D("$gte", bson.A{"$_id", "$$low"}), raw.D("$lte", bson.A{"$_id", "$$high"})})
	last := raw.Doc("$lookup", raw.D("from", s.target, "let", raw.D("low", "$low", "high", "$high"), "as", "last", "pipeline", bson.A{
		raw.D("$match", raw.D("$expr", within)), raw.D("$sort", raw.D("_id", -1)), raw.D("$limit", 1), raw.D("$project", raw.D(view.HashField, true)),
	}))
	for _, chunk := range server.Chunks(spans, func(s span) int { return len(s.low.Value) + len(s.high.Value) }) {
		asked := make([]bson.Raw, len(chunk))
		for i, span := range chunk {
			asked[i] = raw.Doc("i", i, "low", span.low, "high", span.high)
		}
		read := server.Read{Pipeline: []bson.Raw{server.Documents(asked), last, raw.Doc("$unset", bson.A{"low", "high"})}}
		err := read.Each(ctx, r.db, func(answer bson.Raw) error {
			if row, ok := answer.Lookup("last", "0").DocumentOK(); ok {
				chunk[answer.Lookup("i").AsInt64()].found(row)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// writesForFamily frees the slots of the removed rows and fills slots with the added ones.
func (r *run) writesForFamily(ctx context.Context, s shelf, f *family) (writes []server.Write, err error) {
	freed := []bson.RawValue{}
	plainFreed := false
	for _, gone := range f.removed {
		switch {
		case f.copies[gone.hash] > 0:
			freed = append(freed, s.key(f.id, slot{gone.hash, f.copies[gone.hash]}))
			writes = append(writes, s.remove(freed[len(freed)-1]))
			f.copies[gone.hash]--
		// An only row is the one, even if the server now orders one of its arrays differently.
		case !plainFreed && (f.plain == gone.hash.String() || f.plain != "" && f.copies == nil):
			plainFreed = true
		default:
			return nil, errRowMissing
		}
	}
	added := f.added
	if plainFreed && len(added) == 0 && f.copies != nil {
		heir, err := r.lastCopy(ctx, s, f.id, freed)
		if err != nil {
			return nil, err
		}
		if heir != nil {
			writes, added = append(writes, s.remove(heir.Lookup("_id"))), []result{s.parse(s.layout.Result(heir))}
		}
	}
	switch {
	case plainFreed && len(added) == 0:
		writes = append(writes, s.remove(s.key(f.id, slot{})))
	case plainFreed:
		writes, added = append(writes, s.replace(s.row(s.key(added[0].id, slot{}), added[0]))), added[1:]
	case f.plain == "" && len(added) > 0:
		writes, added = append(writes, s.insert(s.row(s.key(added[0].id, slot{}), added[0]))), added[1:]
	}
	if len(added) > 0 && r.view.Plan.UniqueIDs {
		return nil, errors.New("an _id that the plan takes for unique is repeated")
	}
	for _, copied := range added {
		if f.copies == nil {
			f.copies = map[digest]int64{}
		}
		f.copies[copied.hash]++
		writes = append(writes, s.insert(s.row(s.key(copied.id, slot{copied.hash, f.copies[copied.hash]}), copied)))
	}
	return writes, nil
}

// lastCopy returns a row that can move to the plain slot and leave no gap in the numbers, or nil.
func (r *run) lastCopy(ctx context.Context, s shelf, id bson.RawValue, freed []bson.RawValue) (bson.Raw, error) {
	others := raw.D("$gt", s.key(id, slot{}), "$lte", s.keyWith(id, maxKey), "$nin", freed)
	pipeline := []bson.Raw{raw.Doc("$match", raw.D("_id", others)), raw.Doc("$sort", raw.D("_id", -1)), raw.Doc("$limit", 1)}
	rows, err := server.Read{Collection: s.target, Pipeline: pipeline, ByID: true}.All(ctx, r.db)
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], err
}
