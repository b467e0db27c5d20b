package schedule

import (
	"slices"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// Promise starts the followers that can take in a run's commit while it is on
// its way. They begin with the next call of Next. The others wait for Finish.
func (p *Partition) Promise(run *Run, promise *writer.Promise) {
	upstream := run.state
	if upstream.view != run.View || upstream.run != run {
		return
	}
	for _, s := range upstream.dependants {
		if !p.isAlone(s) || !s.canTake(promise.Change) {
			continue
		}
		s.pending = promise.Change
		s.wake(run.since)
		p.begin(unit{s}, false, &p.ordered)
		s.run.Job.After, s.run.Job.At, s.readAt, s.isAhead = promise, promise.Change.From, promise.Change.From, true
		upstream.promised, run.Promised = append(upstream.promised, s), append(run.Promised, s.view)
	}
}

// release lets the followers that took a promise go on.
func (s *state) release() {
	for _, follower := range s.promised {
		follower.isAhead = false
	}
	s.promised = nil
}

// isAlone reports whether a view is a unit by itself. Those of a larger one must stay at one frontier.
func (p *Partition) isAlone(s *state) bool {
	return slices.ContainsFunc(p.units, func(u unit) bool { return len(u) == 1 && u[0] == s })
}

// canTake reports whether the view is at rest just before a change of its one
// upstream, and needs nothing but the changed rows to follow it.
func (s *state) canTake(changed *change.Set) bool {
	if !s.view.Follower || s.view.Plan.Mode != view.ModeIncremental || len(s.upstream) != 1 {
		return false
	}
	_, readsRowsOnly := s.view.Plan.SourceSegments()
	atRest := s.pass == nil && s.pending == nil && !s.awake && !s.isAhead
	return readsRowsOnly && atRest && changed.Len() <= s.deltaLimit && !changed.From.Before(s.readAt)
}
