package live

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// maxPerRead is how many topics, or users, share one query.
const maxPerRead = 500

// load fills the new topics from the snapshot at a time, with one query for many
// of one shape. An error that will not pass becomes the fault of its topics.
func (f *feed) load(ctx context.Context, at bson.Timestamp, seq int64) error {
	byIndex := map[*index][]*topic{}
	for _, t := range f.unloaded {
		if len(t.members) > 0 { // The others were given up after a failure.
			byIndex[t.index] = append(byIndex[t.index], t)
		}
	}
	f.unloaded = nil
	for ix, topics := range byIndex {
		for chunk := range slices.Chunk(topics, maxPerRead) {
			for _, part := range server.Chunks(chunk, func(t *topic) int { return 2 * len(t.key) }) {
				err := f.loadTopics(ctx, ix, part, at, seq)
				if isPassing(err) {
					return err
				}
				for _, t := range part {
					t.fault = cmp.Or(t.fault, err)
				}
			}
		}
	}
	return nil
}

func (f *feed) loadTopics(ctx context.Context, ix *index, topics []*topic, at bson.Timestamp, seq int64) error {
	read, err := f.query(ctx, ix, topics, at)
	if err != nil {
		return err
	}
	loading := set[*topic]{}
	for _, t := range topics {
		loading[t] = struct{}{}
	}
	return read.Each(ctx, f.db, func(stored bson.Raw) error {
		row := &Row{name: parseStoredID(stored.Lookup("_id")).name, result: f.layout.Result(stored)}
		for _, t := range ix.find(row.result) {
			if !loading.has(t) {
				continue
			}
			if f.entries[row.name] == nil {
				f.entries[row.name] = &entry{row: row, seq: seq}
			}
			e := f.entries[row.name]
			if e.topics, t.entries[e] = append(e.topics, t), struct{}{}; f.maxRows > 0 && len(t.entries) > f.maxRows {
				t.fault = errTooManyRows
				f.empty(t)
				delete(loading, t)
			}
		}
		if len(loading) == 0 {
			return errTooManyRows
		}
		return nil
	})
}

// query reads at least the rows of the topics. The index then picks them exactly.
func (f *feed) query(ctx context.Context, ix *index, topics []*topic, at bson.Timestamp) (server.Read, error) {
	current := raw.Doc(f.layout.PartitionField, f.partition.Value(), view.GenerationField, f.generation)
	read := server.Read{Collection: f.target, At: at}
	conditions := bson.A{current}
	for i, t := range topics[0].terms {
		values := distinctValues(topics, i)
		below, ofID := strings.CutPrefix(t.field+".", "_id.")
		if ofID && !f.standardIDs {
			if err := f.probeIDs(ctx, current, at); err != nil {
				return read, err
			}
		}
		in, inStoredID := raw.D("$in", values), strings.TrimSuffix("_id.id."+below, ".")
		switch {
		case !ofID:
			conditions = append(conditions, raw.D(t.field, in))
		case !f.standardIDs:
			conditions = append(conditions, raw.D("$or", bson.A{raw.D(t.field, in), raw.D(inStoredID, in)}))
		case below == "" && !t.orElement:
			conditions, read.ByID = append(conditions, f.withIDs(values)), true
		default:
			conditions = append(conditions, raw.D(inStoredID, in))
		}
	}
	if ix.filter != nil {
		conditions = append(conditions, ix.filter)
	}
	read.Pipeline = []bson.Raw{raw.Doc("$match", raw.D("$and", conditions))}
	return read, nil
}

func distinctValues(topics []*topic, term int) (values []bson.RawValue) {
	seen := set[string]{}
	for _, t := range topics {
		v := t.terms[term].value
		if key := value.Key(v); !seen.has(key) {
			seen[key], values = struct{}{}, append(values, v)
		}
	}
	return values
}

// probeIDs looks at one row, since a hub is not told whether the engine has a TargetID.
func (f *feed) probeIDs(ctx context.Context, current bson.Raw, at bson.Timestamp) error {
	probe := server.Read{Collection: f.target, At: at, Pipeline: []bson.Raw{
		raw.Doc("$match", current), raw.Doc("$limit", 1), raw.Doc("$project", raw.D("_id", true))}}
	return probe.Each(ctx, f.db, func(row bson.Raw) error {
		id := parseStoredID(row.Lookup("_id"))
		f.standardIDs = !id.custom && f.holds(id)
		return nil
	})
}

// withIDs selects results by _id through the target's own _id index. Each is a
// range, since the rows that repeat an _id have a fourth field in theirs.
func (f *feed) withIDs(ids []bson.RawValue) bson.D {
	var ranges bson.A
	for _, id := range ids {
		first := raw.D("partition", f.partition.Value(), "generation", f.generation, "id", id)
		ranges = append(ranges, raw.D("_id", raw.D("$gte", first, "$lt", append(slices.Clip(first), bson.E{Key: "copy", Value: bson.MaxKey{}}))))
	}
	return raw.D("$or", ranges)
}
