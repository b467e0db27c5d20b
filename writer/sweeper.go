package writer

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

const (
	// sweepPause gathers a burst of edits into one look at the ledger.
	sweepPause = 100 * time.Millisecond
	// sweepRetry is the wait after a sweep that failed.
	sweepRetry = 2 * time.Second
	// maxSweptByName is the most views that are worth naming in a query.
	maxSweptByName = 1000
)

// sweeper retires the generations that their views no longer name, and removes
// their rows after the grace time. It looks only when told, or when one is due.
type sweeper struct {
	*Writer
	wake chan struct{}
	// only is nil, or tells which partitions are this process's to sweep.
	only func(partition bson.RawValue) bool

	dueMu sync.Mutex
	// due says when to look at each view next.
	due map[view.ID]time.Time
	all bool
}

func newSweeper(w *Writer) *sweeper {
	return &sweeper{Writer: w, wake: make(chan struct{}, 1), due: map[view.ID]time.Time{}}
}

// SweepOnly confines Sweep, before it is called, to the partitions for which keeps is true at the time.
func (w *Writer) SweepOnly(keeps func(partition bson.RawValue) bool) { w.sweeper.only = keeps }

// notice asks for a look at some views, or at all if ids is nil.
func (s *sweeper) notice(ids []view.ID) {
	s.dueMu.Lock()
	defer s.dueMu.Unlock()
	s.all = s.all || ids == nil
	for _, id := range ids {
		s.due[id] = time.Time{}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *sweeper) lookAgain(id view.ID, after time.Duration) {
	s.dueMu.Lock()
	defer s.dueMu.Unlock()
	at := s.options.Clock.Now().Add(after)
	if earlier, ok := s.due[id]; !ok || at.Before(earlier) {
		s.due[id] = at
	}
}

func (s *sweeper) run(ctx context.Context) {
	clock := s.options.Clock
	sleep := func(d time.Duration, wake <-chan struct{}) {
		timer := clock.NewTimer(d)
		defer timer.Stop()
		select {
		case <-ctx.Done():
		case <-timer.Chan():
		case <-wake:
		}
	}
	for ctx.Err() == nil {
		ids, all, wait := s.takeDue()
		if !all && len(ids) == 0 {
			sleep(wait, s.wake)
			sleep(sweepPause, nil)
		} else if err := s.sweep(ctx, ids, all); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn().Err(err).Msg("cannot remove old generations; trying again")
			s.notice(nil)
			sleep(sweepRetry, nil)
		}
	}
}

// takeDue returns the views to look at now, and the wait until the next.
func (s *sweeper) takeDue() (ids []bson.RawValue, all bool, wait time.Duration) {
	s.dueMu.Lock()
	defer s.dueMu.Unlock()
	now, wait := s.options.Clock.Now(), time.Hour
	for id, at := range s.due {
		if at.After(now) {
			wait = min(wait, at.Sub(now))
			continue
		}
		ids = append(ids, id.Value())
		delete(s.due, id)
	}
	all, s.all = s.all || len(ids) > maxSweptByName, false
	return ids, all, wait
}

func (s *sweeper) sweep(ctx context.Context, ids []bson.RawValue, all bool) error {
	if all {
		ids = nil
	}
	// The records are read first. A record is made with the status that names
	// it, so the statuses read after them cannot be too old to name them.
	generations, err := s.ledger.Generations(ctx, ids)
	generations = slices.DeleteFunc(generations, func(g ledger.Generation) bool { return s.only != nil && !s.only(g.Place.Partition) })
	if err != nil || len(generations) == 0 {
		return err
	}
	holders, err := s.readHolders(ctx, generations)
	if err != nil {
		return err
	}
	hello, err := server.SayHello(ctx, s.db)
	if err != nil {
		return err
	}
	for _, g := range generations {
		if err := s.settle(ctx, g, holders[view.IDOf(g.View)], hello.Now); err != nil {
			return err
		}
	}
	return nil
}

// holder is where a view's document says that its rows are. The zero holder is a deleted view.
type holder struct {
	target, partition string
	status            view.Status
}

func (s *sweeper) readHolders(ctx context.Context, generations []ledger.Generation) (map[view.ID]holder, error) {
	ids := map[view.ID]bson.RawValue{}
	for _, g := range generations {
		ids[view.IDOf(g.View)] = g.View
	}
	layout, holders := s.options.Layout, map[view.ID]holder{}
	read := server.Read{Collection: layout.ViewsCollection, Pipeline: []bson.Raw{raw.Doc("$unset", "pipeline")}}
	err := read.EachByID(ctx, s.db, slices.Collect(maps.Values(ids)), func(doc bson.Raw) error {
		definition, _ := layout.ParseDefinition(doc)
		holders[definition.ID] = holder{definition.Target, value.Key(definition.Partition.Value()), layout.ParseStatus(doc)}
		return nil
	})
	return holders, err
}

// isAt is true too for a view so malformed that it names no place: its last good rows stay.
func (h holder) isAt(place ledger.Place) bool {
	return h.target == "" || h.target == place.Target && h.partition == value.Key(place.Partition)
}

func (s *sweeper) settle(ctx context.Context, g ledger.Generation, h holder, now time.Time) error {
	id, lease, grace := view.IDOf(g.View), h.status.Lease, s.options.GenerationGrace
	switch retired := !g.RetiredAt.IsZero(); {
	case h.isAt(g.Place) && h.status.Generation == g.Place.Generation:
		if retired {
			return s.ledger.Revive(ctx, g)
		}
	case h.isAt(g.Place) && lease != nil && lease.Generation == g.Place.Generation && lease.Until.After(now) && !retired:
		s.lookAgain(id, lease.Until.Sub(now))
	case !retired:
		s.lookAgain(id, grace)
		return s.ledger.Retire(ctx, g)
	case now.Sub(g.RetiredAt) < grace:
		s.lookAgain(id, grace-now.Sub(g.RetiredAt))
	default:
		rows := raw.D(s.options.Layout.PartitionField, raw.D("$eq", g.Place.Partition), view.GenerationField, g.Place.Generation)
		if _, err := s.db.Collection(g.Place.Target).DeleteMany(ctx, rows); err != nil {
			return err
		}
		return s.ledger.Forget(ctx, g)
	}
	return nil
}
