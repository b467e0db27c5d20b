package writer

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// maxHeldBytes bounds the rows that one view holds back. Past it they are written early.
const maxHeldBytes = 16 << 20

// Volatile is a change of a row's volatile fields that is not stored yet.
type Volatile struct {
	View view.ID
	// Seq is that of the view's last commit, to whose rows the change applies.
	Seq int64
	// Key is the row's stored _id.
	Key bson.RawValue
	// Fields has the new values, under their dotted paths.
	Fields bson.Raw
}

// heldRow is a row whose high-churn fields have changed since it was stored.
type heldRow struct {
	stored bson.Raw
	// latest is the write that will bring it up to date.
	latest server.Write
	// since is the time of its first held change, and due the end of its interval.
	since, due time.Time
}

// holdBack takes the replacements that may wait out of a run's writes, and
// adds those that may wait no longer. whole means that the writes come from
// comparing a whole result, and so cover all that was held.
func (r *run) holdBack(ctx context.Context, s shelf, writes []server.Write, whole bool) (now []server.Write, err error) {
	if len(r.view.Churn) == 0 {
		return writes, nil
	}
	before := r.held
	if whole || r.held == nil {
		r.held = map[digest]heldRow{}
	}
	// A first or forced run leaves nothing held: it is how a crash is mended.
	mayHold := !r.job.Flush && r.job.Change.Full == "" && r.inStep
	stored := map[digest]bson.Raw{}
	if mayHold {
		if stored, err = r.readReplaced(ctx, s, writes, before); err != nil {
			return nil, err
		}
	}
	clock := r.options.Clock.Now()
	for _, write := range writes {
		key := keyDigest(keyOf(write))
		row, wasHeld := before[key]
		if delete(r.held, key); !wasHeld {
			row = heldRow{stored: stored[key], latest: server.Write{Document: stored[key]}, since: clock}
		}
		delete(before, key)
		hold, ok := time.Duration(0), mayHold && row.stored != nil && write.Filter != nil && write.Document != nil
		if ok {
			hold, ok = holdFor(r.view.Churn, row.stored, write.Document)
		}
		if reverts := wasHeld && slices.Equal(row.stored, write.Document); !ok && !reverts {
			now = append(now, write)
			continue
		}
		r.announce(row.latest.Document, write.Document)
		if !slices.Equal(row.stored, write.Document) {
			row.latest, row.due = write, row.since.Add(hold)
			r.held[key] = row
		}
	}
	if whole {
		for _, reverted := range before {
			r.announce(reverted.latest.Document, reverted.stored)
		}
	}
	return append(now, r.release(clock, len(now))...), nil
}

// release returns all held writes if any is due, so that they share one commit.
func (r *run) release(now time.Time, others int) (writes []server.Write) {
	bytes := 0
	for _, row := range r.held {
		bytes += len(row.stored) + row.latest.Size()
	}
	due := r.heldUntil()
	if !r.job.Flush && due.After(now) && bytes < maxHeldBytes && 2*(others+len(r.held)) < r.options.MaxTransactionRows {
		return nil
	}
	for _, row := range r.held {
		writes = append(writes, row.latest)
	}
	r.held = nil
	return writes
}

// heldUntil is when the first held row falls due, or zero.
func (k *Keeper) heldUntil() (due time.Time) {
	for _, row := range k.held {
		if due.IsZero() || row.due.Before(due) {
			due = row.due
		}
	}
	return due
}

// flush is the run that only writes what is held.
func (r *run) flush(ctx context.Context) error {
	writes := r.release(r.options.Clock.Now(), 0)
	if len(writes) == 0 {
		return nil
	}
	return r.commitRows(ctx, r.shelf(r.status.Generation), writes, nil)
}

// readReplaced returns the stored rows that the writes replace, but for those already held.
func (r *run) readReplaced(ctx context.Context, s shelf, writes []server.Write, held map[digest]heldRow) (map[digest]bson.Raw, error) {
	var keys []bson.RawValue
	for _, write := range writes {
		if _, known := held[keyDigest(keyOf(write))]; !known && write.Filter != nil && write.Document != nil {
			keys = append(keys, keyOf(write))
		}
	}
	stored := make(map[digest]bson.Raw, len(keys))
	err := server.Read{Collection: s.target}.EachByID(ctx, r.db, keys, func(row bson.Raw) error {
		stored[keyDigest(row.Lookup("_id"))] = slices.Clone(row)
		return nil
	})
	return stored, err
}

// holdFor tells how long the change from one row to another may wait, if at all.
func holdFor(churn []view.Churn, stored, latest bson.Raw) (hold time.Duration, ok bool) {
	hold = math.MaxInt64
	rest := [2]bson.Raw{raw.Without(stored, view.HashField), raw.Without(latest, view.HashField)}
	for _, c := range churn {
		was, is := valueAt(stored, c.Path), valueAt(latest, c.Path)
		if was.Equal(is) {
			continue
		}
		// A subscriber can merge a value into its row, but not the lack of one, which a held new field could return to.
		if c.Volatile && (is.IsZero() || was.IsZero()) || c.MinDelta > 0 && math.Abs(number(is)-number(was)) >= c.MinDelta {
			return 0, false
		}
		hold, rest = min(hold, c.Hold), [2]bson.Raw{raw.WithoutPath(rest[0], c.Path), raw.WithoutPath(rest[1], c.Path)}
	}
	return hold, hold < math.MaxInt64 && slices.Equal(rest[0], rest[1])
}

// announce reports the volatile fields in which two versions of a row differ.
func (r *run) announce(was, is bson.Raw) {
	var fields bson.D
	for _, c := range r.view.Churn {
		if v := valueAt(is, c.Path); c.Volatile && !v.IsZero() && !v.Equal(valueAt(was, c.Path)) {
			fields = append(fields, bson.E{Key: c.Path, Value: v})
		}
	}
	if fields != nil {
		r.volatile = append(r.volatile, Volatile{View: r.view.ID, Key: is.Lookup("_id"), Fields: raw.Encode(fields)})
	}
}

// number is NaN for anything else, and no distance from that reaches a minDelta.
func number(v bson.RawValue) float64 {
	if n, ok := v.AsFloat64OK(); ok {
		return n
	}
	if d, ok := v.Decimal128OK(); ok {
		if n, err := strconv.ParseFloat(d.String(), 64); err == nil {
			return n
		}
	}
	return math.NaN()
}

func valueAt(doc bson.Raw, path string) bson.RawValue {
	name, rest, nested := strings.Cut(path, ".")
	if inner, ok := doc.Lookup(name).DocumentOK(); ok && nested {
		return valueAt(inner, rest)
	} else if nested {
		return bson.RawValue{}
	}
	return doc.Lookup(name)
}
