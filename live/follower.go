package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

const (
	// idleWait is how long a poll waits for an event. It is also the longest that
	// a request waits for its turn.
	idleWait = 50 * time.Millisecond
	// readTimeout bounds a read whose connection has died.
	readTimeout = time.Minute
	// prodEvery is the longest that an idle shard holds events back.
	prodEvery = 500 * time.Millisecond
	// remarkAfter is when a marker is written again. A write that the driver has
	// retried can report a time past its event, which only a later event reaches.
	remarkAfter = time.Second
	// startAttempts is how often Start tries past errors that pass by themselves.
	startAttempts = 5
)

// follower reads the change stream, keeps the directory, and tells each scope
// what concerns it, in the order of cluster time.
type follower struct {
	hub     *Hub
	db      *mongo.Database
	layout  view.Layout
	sharded bool

	// stream is nil while none is open.
	stream  *changes.Stream
	watched watchlist
	// frontier is the time through which scopes have been told. It is zero when the follower must start afresh.
	frontier bson.Timestamp
	offers   offers

	// waiting are the requests that are answered once the frontier reaches due.
	waiting []request
	due     bson.Timestamp
	// answered is when the last ones were. More tend to follow.
	answered time.Time
	// marked is the time that the last marker closes.
	marked   bson.Timestamp
	markedAt time.Time
	prodded  time.Time
}

func newBackOff() *backoff.ExponentialBackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = 50*time.Millisecond, 2*time.Second
	return b
}

func startFollower(ctx context.Context, h *Hub) (*follower, error) {
	hello, err := server.SayHello(ctx, h.config.Database)
	switch {
	case err != nil:
		return nil, err
	case hello.WireVersion < server.Wire60 || hello.ReplicaSet == "" && !hello.Sharded():
		return nil, errors.New("the server must be a replica set (one node is enough) or a sharded cluster, of MongoDB 6.0 or later")
	}
	f := &follower{hub: h, db: h.config.Database, layout: h.config.Layout, sharded: hello.Sharded()}
	return backoff.Retry(ctx, func() (*follower, error) {
		err := f.open(ctx)
		if err != nil && !server.IsPassing(err) {
			err = backoff.Permanent(err)
		}
		return f, err
	}, backoff.WithBackOff(newBackOff()), backoff.WithMaxTries(startAttempts))
}

func (f *follower) run(ctx context.Context) {
	defer f.closeStream(ctx)
	pauses := newBackOff()
	for {
		err := f.advance(ctx)
		if ctx.Err() != nil {
			return
		} else if err == nil {
			pauses.Reset()
			continue
		}
		f.hub.config.Logger.Warn().Str("error", server.WithoutData(err)).Msg("live subscriptions wait for the change stream")
		f.closeStream(ctx)
		if errors.Is(err, changes.ErrCannotResume) || server.HasCode(err, server.SnapshotTooOld, server.SnapshotUnavailable) {
			f.frontier = bson.Timestamp{}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

func (f *follower) closeStream(ctx context.Context) {
	if f.stream != nil {
		f.stream.Close(ctx)
		f.stream = nil
	}
}

// open goes on from the frontier, or starts afresh.
func (f *follower) open(ctx context.Context) (err error) {
	if f.frontier.IsZero() {
		if err := f.reload(ctx); err != nil {
			return err
		}
	}
	f.watched = f.needed()
	options := streamOptions(f.layout, f.watched, f.sharded)
	options.After = f.frontier
	f.stream, err = changes.Open(ctx, f.db, options)
	return err
}

// reload reads all definitions as they are now, and has every scope read its rows again.
func (f *follower) reload(ctx context.Context) error {
	now, err := f.now(ctx)
	if err != nil {
		return err
	}
	views := map[view.ID]viewState{}
	err = server.Read{Collection: f.layout.ViewsCollection, At: now}.Each(ctx, f.db, func(doc bson.Raw) error {
		v := parseViewState(f.layout, doc)
		views[v.view] = v
		return nil
	})
	if err != nil {
		return fmt.Errorf("read the views: %w", err)
	}
	subscribables, err := server.Read{Collection: view.SubscribablesCollection, At: now}.All(ctx, f.db)
	if err != nil {
		return fmt.Errorf("read the subscribables: %w", err)
	}
	f.frontier, f.offers = now, offers{}
	for _, doc := range subscribables {
		f.offers.put(f.layout, doc.Lookup("_id"), doc, f.hub.config.Logger)
	}
	f.publishReset(views)
	return nil
}

// now returns a time that is not before any write that a majority has acknowledged.
func (f *follower) now(ctx context.Context) (bson.Timestamp, error) {
	if f.sharded {
		return f.mark(ctx)
	}
	var reply struct {
		Cursor struct {
			AtClusterTime bson.Timestamp `bson:"atClusterTime"`
		}
	}
	// A read of a collection that does not exist would not tell its time.
	err := f.db.RunCommand(ctx, raw.D("aggregate", 1, "pipeline", bson.A{server.Documents(nil)},
		"cursor", raw.D(), "readConcern", raw.D("level", "snapshot"))).Decode(&reply)
	if err == nil && reply.Cursor.AtClusterTime.IsZero() {
		err = errors.New("the server did not tell the time of a snapshot")
	}
	return reply.Cursor.AtClusterTime, err
}

// mark is now with a write, whose event tells when the stream has reached that
// time. An empty reply does not: it can come before an acknowledged write's event.
func (f *follower) mark(ctx context.Context) (bson.Timestamp, error) {
	marked, err := ledger.New(f.db.Collection(f.layout.EngineCollection())).Mark(ctx)
	f.marked, f.markedAt = value.Before(marked), time.Now()
	return f.marked, err
}

// advance polls the stream once. After an error it can be called again, and loses nothing.
func (f *follower) advance(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := f.takeRequests(ctx); err != nil {
		return err
	}
	if f.stream == nil {
		if err := f.open(ctx); err != nil {
			return err
		}
	}
	wait := idleWait
	if len(f.waiting) > 0 && !f.sharded || time.Since(f.answered) < idleWait {
		wait = changes.ShortestWait
	}
	batch, err := f.stream.Poll(ctx, wait)
	if err != nil {
		return err
	}
	if err := f.publishAll(ctx, batch.Events); err != nil || f.stream == nil {
		return err
	}
	f.frontier = value.Later(f.frontier, batch.Through)
	if len(f.waiting) > 0 && !f.frontier.Before(f.due) {
		f.answer(f.waiting)
		f.waiting, f.due, f.answered = nil, bson.Timestamp{}, time.Now()
		f.widen(ctx)
	}
	return f.prodShards(ctx, batch.Through)
}

func (f *follower) takeRequests(ctx context.Context) error {
	if len(f.waiting) == 0 {
		f.waiting = f.hub.takeRequests()
	}
	if len(f.waiting) == 0 || !f.due.IsZero() && time.Since(f.markedAt) < remarkAfter {
		return nil
	}
	due, err := f.mark(ctx)
	if server.HasCode(err, server.Unauthorized) {
		// A user who may only read gets to the present by starting afresh.
		f.closeStream(ctx)
		f.frontier = bson.Timestamp{}
		due, err = f.now(ctx)
	}
	if err == nil && f.due.IsZero() {
		f.due = due
	}
	return err
}

// prodShards keeps a stream through mongos moving. Events that are held for want
// of a later one get a marker, and idle shards are made to tell how far they are.
func (f *follower) prodShards(ctx context.Context, through bson.Timestamp) (err error) {
	if !f.sharded || f.stream == nil {
		return nil
	}
	isNews := func(e changes.Event) bool { return parseEvent(e).collection != f.layout.EngineCollection() }
	if !f.marked.After(through) && slices.ContainsFunc(f.stream.Held(), isNews) {
		if _, err = f.mark(ctx); err != nil {
			return err
		}
	}
	if !f.marked.After(through) && time.Since(f.prodded) < prodEvery {
		return nil
	}
	f.prodded = time.Now()
	return changes.WakeShards(ctx, f.db)
}

// needed returns the collections that the subscriptions depend on.
func (f *follower) needed() watchlist {
	needed := watchlist{targets: set[string]{}, vias: set[string]{}}
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	for name := range f.hub.directory.wanted {
		if offered := f.offers[name]; offered != nil && offered.fault == nil {
			needed.targets[offered.Target] = struct{}{}
			for _, rule := range offered.Allow {
				if rule.Via != nil {
					needed.vias[rule.Via.Collection] = struct{}{}
				}
			}
		}
	}
	for key := range f.hub.directory.scopes {
		if v := f.hub.directory.views[key.view]; key.isView() && v.isPlaced() {
			needed.targets[v.target] = struct{}{}
		}
	}
	return needed
}

// widen closes a stream that lacks a collection in use. The next one starts at
// the frontier, which is the time at which scopes first read that collection.
func (f *follower) widen(ctx context.Context) {
	if !f.watched.covers(f.needed()) {
		f.closeStream(ctx)
	}
}
