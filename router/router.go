// Package router reads the change stream, owns the position in it, and tells
// which partitions and views each event reaches.
package router

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// maxReplay is how long old events are read to spare views a run. Past
// that, running them all is likely to be quicker.
const maxReplay = 5 * time.Second

// maxSilences is how often in a row a stream may open and then say nothing. It
// may have more of the oplog to pass over than it can in that time.
const maxSilences = 3

// Options are the engine's settings that bear on routing.
type Options struct {
	Database *mongo.Database
	Planner  planner.Options
	Storage  map[string]StorageMapping
	// Sessions are those in which this process commits. Any other write to a
	// status makes its view run in full.
	Sessions []bson.Raw
	Logger   zerolog.Logger
}

// Router turns one change stream into batches. It is not safe for concurrent use.
type Router struct {
	options  Options
	db       *mongo.Database
	layout   view.Layout
	ledger   *ledger.Ledger
	registry *registry
	// own has the ids of Options.Sessions.
	own map[string]bool

	// stream is nil while none is open.
	stream *stream
	pacer  pacer
	// frontier is that of the last batch. It is zero when the router must start afresh.
	frontier bson.Timestamp
	// silences counts the streams since the last batch that ended with changes.ErrSilent.
	silences int
}

// New returns a router that has read nothing yet.
func New(options Options) *Router {
	layout := options.Planner.Layout
	r := &Router{
		options: options, db: options.Database, layout: layout, own: map[string]bool{},
		ledger:   ledger.New(options.Database.Collection(layout.EngineCollection())),
		registry: newRegistry(options.Planner),
	}
	for _, session := range options.Sessions {
		r.own[string(session.Lookup("id").Value)] = true
	}
	return r
}

// Next waits for the next batch. The first has every view. After an error it
// can be called again, and loses nothing.
func (r *Router) Next(ctx context.Context) (batch *Batch, err error) {
	if r.frontier.IsZero() {
		batch, err = r.start(ctx)
	} else {
		batch, err = r.follow(ctx)
	}
	if err != nil {
		r.Close(ctx)
		if errors.Is(err, changes.ErrSilent) {
			r.silences++
		}
		if errors.Is(err, changes.ErrCannotResume) || r.silences >= maxSilences {
			r.frontier = bson.Timestamp{}
		}
		return nil, err
	}
	r.frontier, r.silences = batch.Frontier, 0
	r.registry.formCohorts(batch)
	return batch, nil
}

// Close closes the stream.
func (r *Router) Close(ctx context.Context) {
	if r.stream != nil {
		r.stream.cursor.Close(ctx)
		r.stream = nil
	}
}

// start loads the views as they are now. Those of the share run in full.
func (r *Router) start(ctx context.Context) (*Batch, error) {
	now, err := r.ledger.Mark(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := adhoc.LoadCatalog(ctx, r.db)
	if err != nil {
		return nil, err
	}
	docs, err := server.Read{Collection: r.layout.ViewsCollection, At: now}.All(ctx, r.db)
	if err != nil {
		return nil, fmt.Errorf("read the views: %w", err)
	}
	// Nothing is changed before this proves that the stream can be read.
	if err := r.open(ctx, now); err != nil {
		return nil, err
	}
	r.Close(ctx)
	batch := newBatch(bson.Timestamp{}, now)
	batch.Reloaded = true
	r.registry.setCatalog(catalog)
	r.registry.reload(docs)
	r.registry.arrange(batch)
	r.registry.refreshAll(batch, "changes before this time are not known")
	return batch, nil
}

// replay adds what happened between position and the batch's frontier. A panic
// is an error here, or an event that caused one would do so at every start.
func (r *Router) replay(ctx context.Context, position bson.Timestamp, batch *Batch) error {
	return panics.AsError(func() error { return r.readOldEvents(ctx, position, batch) })()
}

func (r *Router) readOldEvents(ctx context.Context, position bson.Timestamp, batch *Batch) error {
	ctx, cancel := context.WithTimeout(ctx, maxReplay)
	defer cancel()
	defer r.Close(ctx)
	if err := r.open(ctx, position); err != nil {
		return err
	}
	for position.Before(batch.Frontier) {
		events, frontier, err := r.stream.next(ctx)
		if err != nil {
			return err
		}
		events = slices.DeleteFunc(events, func(e event) bool { return e.time.After(batch.Frontier) })
		strands, err := r.digest(ctx, events, position, value.Earlier(frontier, batch.Frontier))
		if err != nil {
			return err
		}
		for _, news := range strands {
			r.deliver(news, batch)
		}
		position = frontier
	}
	return nil
}

func (r *Router) follow(ctx context.Context) (*Batch, error) {
	if r.stream == nil {
		if err := r.open(ctx, r.frontier); err != nil {
			return nil, err
		}
	}
	r.pacer.rest(ctx)
	events, frontier, err := r.stream.next(ctx)
	if err != nil {
		return nil, err
	}
	// Nothing that matters happened since the last frontier, so the views were
	// still right just before the first event. That time is within the server's
	// history however long they were idle.
	batch := newBatch(value.Later(value.Before(events[0].time), r.frontier), value.Later(frontier, r.frontier))
	strands, err := r.digest(ctx, events, batch.From, batch.Frontier)
	if err != nil {
		return nil, err
	}
	if err := r.redefine(ctx, strands[0], batch); err != nil {
		return nil, err
	}
	for _, news := range strands {
		r.deliver(news, batch)
	}
	r.pacer.note(len(events), batch)
	if len(batch.Redefined) > 0 || strands[0].catalogChanged {
		if !slices.Equal(r.stream.sources, r.registry.sources()) || r.stream.withImages != r.wantsImages() {
			r.Close(ctx) // The next call opens it again, with the new sources.
		}
	}
	return batch, nil
}

// digest sums events up, and finds their partitions. It gives the news of each
// strand. The first has all that is not about a source's documents.
func (r *Router) digest(ctx context.Context, events []event, from, to bson.Timestamp) (all []*news, err error) {
	strands := []strand{{events: events}}
	if r.options.Planner.Sharded {
		strands = r.untangle(events)
	}
	for _, s := range strands {
		news := r.gather(s.events, from, to)
		if news.viewsReplaced {
			return nil, fmt.Errorf("%w: the views collection was dropped or replaced", changes.ErrCannotResume)
		}
		for _, e := range s.events {
			if e.operation == overflow { // It was gathered as a drop is.
				news.replaced[e.collection] = "one transaction changed too many documents to list"
			}
		}
		if err := r.locate(ctx, news, s.early); err != nil {
			return nil, err
		}
		all = append(all, news)
	}
	return all, nil
}

// redefine takes in edited views and changed collections. It reads all that it
// needs before it changes anything, so that a failure can be tried again.
func (r *Router) redefine(ctx context.Context, news *news, batch *Batch) error {
	if !news.catalogChanged && len(news.edited) == 0 {
		return nil
	}
	catalog := r.registry.catalog
	if news.catalogChanged {
		var err error
		if catalog, err = adhoc.LoadCatalog(ctx, r.db); err != nil {
			return err
		}
	}
	var ids []bson.RawValue
	for _, id := range news.edited {
		ids = append(ids, id.Value())
	}
	docs := map[view.ID]bson.Raw{}
	err := server.Read{Collection: r.layout.ViewsCollection, At: batch.Frontier}.EachByID(ctx, r.db, ids, func(doc bson.Raw) error {
		docs[view.IDOf(doc.Lookup("_id"))] = slices.Clone(doc)
		return nil
	})
	if server.HasCode(err, server.SnapshotTooOld, server.SnapshotUnavailable) {
		return fmt.Errorf("%w: %w", changes.ErrCannotResume, err)
	} else if err != nil {
		return fmt.Errorf("read the views: %w", err)
	}
	if !reflect.DeepEqual(catalog, r.registry.catalog) {
		r.registry.setCatalog(catalog)
	}
	for _, id := range news.edited {
		if doc, exists := docs[id]; exists {
			r.registry.put(doc)
		} else {
			r.registry.remove(id)
		}
	}
	batch.Redefined = news.edited
	r.registry.arrange(batch)
	return nil
}
