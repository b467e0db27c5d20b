package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/view"
)

const pollEvery = 100 * time.Millisecond

// ErrNoEngine ends a wait that nothing would end.
var ErrNoEngine = errors.New("no engine is running")

// Wait returns once the engine has acted on all that was done to these views
// before the call, with the views as they then are. A view can end up errored.
// progress is told how many are done, instances included.
func (a *Admin) Wait(ctx context.Context, ids []view.ID, progress func(done, total int)) (*Survey, []*View, error) {
	var mark bson.Timestamp
	lastSeen, passed := time.Now(), 0
	for {
		started := time.Now()
		s, err := a.Survey(ctx)
		if err != nil {
			return nil, nil, err
		}
		var views []*View
		for _, id := range ids {
			if v := s.View(id); v != nil {
				views = append(views, v)
			}
		}
		all := withInstances(views)
		waiting := slices.DeleteFunc(slices.Clone(all), (*View).showsDone)
		if !mark.IsZero() && !s.roster.Position().Before(mark) {
			passed, mark = passed+1, bson.Timestamp{}
		}
		if len(waiting) == 0 || passed >= marksNeeded(all) {
			progress(len(all), len(all))
			return s, views, nil
		}
		if progress(len(all)-len(waiting), len(all)); s.Engine.Running {
			lastSeen = started
		} else if time.Since(lastSeen) > ledger.Lease { // One that was just starting would have joined.
			return nil, nil, ErrNoEngine
		}
		if mark.IsZero() {
			if mark, err = a.ledger.Mark(ctx); err != nil {
				return nil, nil, err
			}
		}
		if err := sleep(ctx, max(pollEvery, 2*time.Since(started))); err != nil {
			return nil, nil, err
		}
	}
}

// showsDone reports whether the statuses alone prove that the view is as defined.
// That is quicker than the engine's position, which any other view can hold back.
func (v *View) showsDone() bool {
	status := v.Status
	if v.Paused {
		return status.Paused
	}
	if status.State != view.StateOK || status.Paused || status.Mode == "" || status.Lease != nil || !v.isBuilt() ||
		slices.ContainsFunc(v.Reads, func(upstream *View) bool { return !upstream.showsDone() }) {
		return false
	}
	if !v.Template {
		return len(v.Reads) == 0 || v.isInStep()
	}
	covered := make(map[string]bool, len(v.Instances))
	for _, instance := range v.Instances {
		covered[instance.partition] = true
	}
	return !slices.ContainsFunc(v.feeders, func(feeder *View) bool { return !covered[feeder.partition] })
}

// marksNeeded is how many marks in a row the engine's position must pass. What
// a template or another partition commits comes back as a change of its own.
func marksNeeded(views []*View) int {
	marks, last := 1, 0
	for _, v := range views {
		if v.Template {
			marks = max(marks, v.steps())
		} else if v.Partition.IsNone() && len(v.Reads) > 0 {
			last = 1
		}
	}
	return marks + last
}

// steps counts those of a template: its sources' rows are written, it makes its instances, and they run.
func (v *View) steps() int {
	before := min(1, len(v.feeders))
	for _, upstream := range v.Reads {
		before = max(before, upstream.steps())
	}
	return before + 2
}
