package live

import (
	"bytes"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// feed holds those rows of one generation that some topic selects, each once.
type feed struct {
	shelf
	db           *mongo.Database
	layout       view.Layout
	partitionKey partitionKey
	// maxRows bounds the load of a topic, unless it is zero.
	maxRows int

	indexes map[string]*index // By shape.
	entries map[string]*entry // By name.
	// unloaded are the topics that were made since the last load.
	unloaded []*topic
	// standardIDs means that a row was seen whose _id is not a custom TargetID's.
	standardIDs bool
}

// entry is a row and the topics that it is in.
type entry struct {
	row    *Row
	topics []*topic
	// seq is the view's when this version came.
	seq int64
	// drift is nil unless volatile values were sent on top of this version.
	drift *drift
}

// placement is the new state of a row. It has no topics if the row is gone.
type placement struct {
	row    *Row
	topics []*topic
}

func newFeed(config Config, on shelf, maxRows int) *feed {
	return &feed{
		shelf: on, db: config.Database, layout: config.Layout, partitionKey: keyOf(on.partition), maxRows: maxRows,
		indexes: map[string]*index{}, entries: map[string]*entry{},
	}
}

// holds reports whether a stored row can be of this feed.
func (f *feed) holds(id storedID) bool {
	return id.custom || id.generation == f.generation && id.partition == f.partitionKey
}

// topicOf returns the topic of a selection. A new one is empty until the next load.
func (f *feed) topicOf(wanted selection) *topic {
	shape, key := wanted.shape(), wanted.key()
	if f.indexes[shape] == nil {
		f.indexes[shape] = newIndex(f, wanted)
	}
	ix := f.indexes[shape]
	if ix.topics[key] == nil {
		ix.topics[key] = &topic{index: ix, key: key, terms: wanted.terms, entries: set[*entry]{}, members: set[*member]{}}
		f.unloaded = append(f.unloaded, ix.topics[key])
	}
	return ix.topics[key]
}

// remove forgets a topic, and the rows that no other has.
func (f *feed) remove(t *topic) {
	if t.index.topics[t.key] != t {
		return
	}
	f.empty(t)
	if delete(t.index.topics, t.key); len(t.index.topics) == 0 {
		delete(f.indexes, t.index.shape)
	}
}

func (f *feed) empty(t *topic) {
	for e := range t.entries {
		if e.topics = slices.DeleteFunc(e.topics, func(other *topic) bool { return other == t }); len(e.topics) == 0 {
			delete(f.entries, e.row.name)
		}
	}
	t.entries = set[*entry]{}
}

// place finds the topics of changed rows, and changes nothing. Of several changes of a row, the last counts.
func (f *feed) place(ctx context.Context, changed []rowChange) ([]placement, error) {
	position := make(map[string]int, len(changed))
	var latest []rowChange
	for _, c := range changed {
		if i, seen := position[c.id.name]; seen {
			latest[i] = c
		} else {
			position[c.id.name], latest = len(latest), append(latest, c)
		}
	}
	placed := make([]placement, len(latest))
	for i, c := range latest {
		if placed[i].row = (&Row{name: c.id.name}); c.stored != nil {
			placed[i].row.result = f.layout.Result(c.stored)
		}
	}
	for _, ix := range f.indexes {
		found := map[string][]*topic{}
		var candidates []bson.Raw
		for i, c := range latest {
			if c.stored == nil {
				continue
			}
			if topics := ix.find(placed[i].row.result); ix.filter == nil {
				placed[i].topics = append(placed[i].topics, topics...)
			} else if len(topics) > 0 {
				found[c.id.name], candidates = topics, append(candidates, c.stored)
			}
		}
		err := f.sift(ctx, candidates, ix.filter, func(name string) {
			p := &placed[position[name]]
			p.topics = append(p.topics, found[name]...)
		})
		if err != nil {
			return nil, err
		}
	}
	return placed, nil
}

// sift has the server tell which stored rows fit a filter.
func (f *feed) sift(ctx context.Context, stored []bson.Raw, filter bson.Raw, fits func(name string)) error {
	for _, chunk := range server.Chunks(stored, func(row bson.Raw) int { return len(row) }) {
		read := server.Read{Pipeline: []bson.Raw{server.Documents(chunk), raw.Doc("$match", filter), raw.Doc("$project", raw.D("_id", true))}}
		err := read.Each(ctx, f.db, func(row bson.Raw) error {
			fits(parseStoredID(row.Lookup("_id")).name)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// put stores a row's new state, and returns the one before.
func (f *feed) put(now placement, seq int64) (before placement, changed bool) {
	if e := f.entries[now.row.name]; e != nil {
		if e.drift == nil && bytes.Equal(e.row.result, now.row.result) && len(e.topics) == len(now.topics) {
			return placement{}, false
		}
		before = placement{e.row, e.topics}
		for _, t := range e.topics {
			delete(t.entries, e)
		}
		delete(f.entries, now.row.name)
	}
	if len(now.topics) > 0 {
		e := &entry{row: now.row, topics: now.topics, seq: seq}
		f.entries[now.row.name] = e
		for _, t := range now.topics {
			t.entries[e] = struct{}{}
		}
	}
	return before, true
}
