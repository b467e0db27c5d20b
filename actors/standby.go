package actors

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// storedWait answers a wait from the stored positions and statuses, for an
// engine that cannot ask the view's keeper.
type storedWait struct {
	*Engine
	id    view.ID
	write bson.Timestamp
	// settled is a time after the commits that the write caused in all partitions, once there is one.
	settled bson.Timestamp
}

// look reports false if it is too early to tell.
func (w *storedWait) look(ctx context.Context) (answer schedule.Answer, answered bool, err error) {
	// The positions are read first, so the status is at least as recent.
	roster, err := w.ledger.Roster(ctx)
	if err != nil {
		return answer, false, err
	}
	docs, err := w.findViews(ctx, raw.D("_id", raw.D("$eq", w.id.Value())))
	if err != nil || len(docs) == 0 {
		return schedule.Answer{Err: view.ErrNotFound}, err == nil, err
	}
	definition, _ := w.config.Layout.ParseDefinition(docs[0])
	needed := w.write
	// Such a view can read the targets of any partition.
	if definition.Partition.IsNone() && !definition.Template {
		if w.settled.IsZero() && !roster.Position().Before(w.write) {
			w.settled, err = w.ledger.Mark(ctx)
		}
		if needed = w.settled; needed.IsZero() {
			return answer, false, err
		}
	}
	if roster.Positions()(string(router.KeyOf(definition.Partition))).Before(needed) {
		return answer, false, nil
	}
	switch status := w.config.Layout.ParseStatus(docs[0]); {
	case status.State == view.StateCycle:
		answer.Err = errors.New("it is in a cycle")
	case status.State == view.StateErrored:
		answer.Err = errors.New(status.LastError)
	case status.Paused:
		answer.Err = ErrPaused
	case status.State != view.StateOK: // It was defined after the write, and has yet to run.
		return answer, false, nil
	default:
		paused, err := w.readsPaused(ctx, definition)
		if err != nil {
			return answer, false, err
		} else if paused {
			answer.Err = ErrPaused
		}
	}
	return answer, true, nil
}

func (w *storedWait) findViews(ctx context.Context, filter bson.D, more ...bson.Raw) ([]bson.Raw, error) {
	stages := append([]bson.Raw{raw.Doc("$match", filter)}, more...)
	return server.Read{Collection: w.config.Layout.ViewsCollection, Pipeline: stages}.All(ctx, w.config.Database)
}

// readsPaused reports whether a view reads a paused one, directly or not.
func (w *storedWait) readsPaused(ctx context.Context, definition view.Definition) (bool, error) {
	if paused, err := w.findViews(ctx, raw.D("paused", true), raw.Doc("$limit", 1)); len(paused) == 0 || definition.Template {
		return false, err
	}
	catalog, err := adhoc.LoadCatalog(ctx, w.config.Database)
	if err != nil {
		return false, err
	}
	layout := w.config.Layout
	seen := map[view.ID]bool{definition.ID: true}
	for readers := []view.Definition{definition}; len(readers) > 0; readers = readers[1:] {
		plan, err := planner.New(readers[0], catalog, w.planning)
		if err != nil {
			continue // It reads nothing.
		}
		filter := raw.D("targetCollection", raw.D("$in", plan.Query.Sources))
		if partition := readers[0].Partition; !partition.IsNone() {
			filter = append(filter, bson.E{Key: layout.PartitionField, Value: raw.D("$eq", partition.Value())})
		}
		docs, err := w.findViews(ctx, filter)
		if err != nil {
			return false, err
		}
		for _, doc := range docs {
			switch upstream, _ := layout.ParseDefinition(doc); {
			case upstream.Template || seen[upstream.ID]:
			case upstream.Paused:
				return true, nil
			default:
				seen[upstream.ID], readers = true, append(readers, upstream)
			}
		}
	}
	return false, nil
}
