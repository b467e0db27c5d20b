package router

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/raw"
)

// idleAwait is how long the server holds a request for events when none are waiting.
const idleAwait = time.Second

// stream is the router's change stream, read in whole cluster times.
type stream struct {
	cursor  changes.Cursor
	sources []string
	// withImages means that it asks for pre-images.
	withImages bool
	// shards is nil on a replica set. Through mongos an empty reply can come in
	// the middle of a transaction, so only a later event closes a cluster time.
	shards *shards
	held   heldEvents
}

// open starts a stream of the events after a time.
func (r *Router) open(ctx context.Context, after bson.Timestamp) error {
	sources, sharded := r.registry.sources(), r.options.Planner.Sharded
	watched := append(slices.Clone(sources), r.layout.ViewsCollection, r.layout.EngineCollection())
	wanted := raw.D("$or", bson.A{
		raw.D("ns.coll", raw.D("$in", watched), "operationType", raw.D("$in", documentOperations)),
		raw.D("operationType", raw.D("$in", catalogOperations)),
	})
	withImages := r.wantsImages()
	cursor, err := changes.OpenCursor(ctx, r.db, changes.Options{After: after, Match: wanted, Project: eventProjection(r.layout, sharded), PreImages: withImages})
	if err != nil {
		return err
	}
	if r.stream = (&stream{cursor: cursor, sources: sources, withImages: withImages}); sharded {
		r.stream.shards = &shards{db: r.db, ledger: r.ledger}
	}
	return nil
}

// wantsImages reports whether any source has pre-images. The server looks for
// one with each event, of whatever collection, if they are asked for.
func (r *Router) wantsImages() bool {
	return slices.ContainsFunc(r.registry.sources(), func(source string) bool { return r.registry.catalog[source].PreImages })
}

// next returns one or more events, and a time through which they are all there are.
func (s *stream) next(ctx context.Context) ([]event, bson.Timestamp, error) {
	for {
		fetched, err := s.cursor.Fetch(ctx, s.wait(), s.held.add)
		switch {
		case err != nil || fetched > 0:
		case s.shards == nil:
			s.held.close()
		default:
			err = s.shards.prod(ctx, s.held.open)
		}
		if err != nil {
			return nil, bson.Timestamp{}, err
		}
		if events, frontier := s.held.takeClosed(); len(events) > 0 {
			return events, frontier, nil
		}
	}
}

func (s *stream) wait() time.Duration {
	switch {
	case s.shards != nil:
		return shardAwait
	case len(s.held.open) > 0:
		return changes.ShortestWait
	}
	return idleAwait
}
