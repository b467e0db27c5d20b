package writer

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// fence is a view's document as a run last saw it. The transaction reads the
// document, compares it, and then modifies it: if anyone else changes it in
// between, the write conflicts. So a stale writer can never commit.
type fence struct {
	id     view.ID
	fields bson.Raw
	// status is nil if any will do.
	status *bson.RawValue
}

func (f *fence) holds(layout view.Layout, doc bson.Raw) bool {
	return doc != nil && slices.Equal(layout.DefiningFields(doc), f.fields) && (f.status == nil || f.status.Equal(doc.Lookup(layout.StatusField)))
}

// passFences fails the requests whose views have changed, and those that follow them. It returns the others.
func (c *committer) passFences(ctx context.Context, batch []*request) ([]*request, error) {
	var ids []bson.RawValue
	for _, r := range batch {
		if r.fence != nil {
			ids = append(ids, r.fence.id.Value())
		}
	}
	if len(ids) == 0 {
		return batch, nil
	}
	filter := raw.D("_id", raw.D("$in", ids))
	if len(ids) == 1 {
		filter = raw.D("_id", ids[0]) // The server has a quicker way for this.
	}
	cursor, err := c.db.RunCommandCursor(ctx, raw.D("find", c.layout.ViewsCollection, "filter", filter, "batchSize", len(ids)+1))
	if err != nil {
		return batch, err
	}
	defer server.CloseCursor(ctx, cursor)
	docs := make(map[view.ID]bson.Raw, len(ids))
	for cursor.Next(ctx) {
		docs[view.IDOf(cursor.Current.Lookup("_id"))] = slices.Clone(cursor.Current)
	}
	if err := cursor.Err(); err != nil {
		return batch, err
	}
	var passed []*request
	for _, r := range batch {
		if r.fence == nil {
			passed = append(passed, r)
		} else if r.fenced = r.carrier != nil && r.carrier.fenced || !r.fence.holds(c.layout, docs[r.fence.id]); !r.fenced {
			passed = append(passed, r)
			delete(docs, r.fence.id) // A second commit of this view would be stale.
		}
	}
	return passed, nil
}

// byID selects a view's document. A stored _id is never a pattern or an operator, so it needs no $eq.
func byID(id view.ID) bson.Raw { return raw.Doc("_id", id.Value()) }
