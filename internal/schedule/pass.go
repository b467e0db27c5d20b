package schedule

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// A unit is views that move from frontier to frontier together, in topological
// order. Most are a single view, so that a slow one holds up no other. But a
// follower of several views must see them all at one frontier, so it forms a
// unit with all that it follows, directly or not.
type unit []*state

func unitsOf(ordered []*state) (units []unit) {
	parent := map[*state]*state{}
	root := func(s *state) *state {
		for parent[s] != nil {
			s = parent[s]
		}
		return s
	}
	bound := map[*state]bool{}
	for _, s := range slices.Backward(ordered) {
		if !s.view.Follower || len(s.upstream) < 2 && !bound[s] {
			continue
		}
		for _, u := range s.upstream {
			if bound[u] = true; root(u) != root(s) {
				parent[root(u)] = root(s)
			}
		}
	}
	position := map[*state]int{}
	for _, s := range ordered {
		i, ok := position[root(s)]
		if !ok {
			i, position[root(s)], units = len(units), len(units), append(units, nil)
		}
		units[i] = append(units[i], s)
	}
	return units
}

func (u unit) since() (since bson.Timestamp) {
	for _, s := range u {
		if s.awake && (since.IsZero() || s.since.Before(since)) {
			since = s.since
		}
	}
	return since
}

func (u unit) needsSlot() bool {
	return slices.ContainsFunc(u, func(s *state) bool {
		return s.needsFullRun() || len(u) > 1 && s.view.Runs() && s.view.Plan.Mode == view.ModeFull
	})
}

// isDue reports whether a pass over the unit should begin. If not, it adds to
// orders what the unit waits for.
func (p *Partition) isDue(u unit, now time.Time, orders *Orders) bool {
	if slices.ContainsFunc(u, func(s *state) bool { return s.pass != nil || s.isAhead && len(u) == 1 }) {
		return false
	}
	wanted := false
	var earliest, heldUntil time.Time
	for _, s := range u {
		if !p.wantsPass(s, len(u) == 1, now, orders) {
			continue
		}
		if !wanted || s.debouncer.due.Before(earliest) {
			wanted, earliest = true, s.debouncer.due
		}
		heldUntil = latest(heldUntil, s.retryAt)
		if costly := s.needsFullRun() || s.view.Runs() && s.view.Plan.Mode == view.ModePartial; costly && !p.draining {
			heldUntil = latest(heldUntil, s.pacedUntil)
		}
	}
	if !p.draining {
		heldUntil = latest(heldUntil, earliest)
	}
	if wanted && heldUntil.After(now) {
		orders.wakeAt(heldUntil)
		return false
	}
	return wanted
}

func (p *Partition) wantsPass(s *state, alone bool, now time.Time, orders *Orders) bool {
	if !s.rerunAt.IsZero() && !p.draining {
		if s.rerunAt.After(now) {
			orders.wakeAt(s.rerunAt)
		} else {
			s.rerunAt = time.Time{}
			s.refresh(p.frontier, "its time has come")
		}
	}
	if !s.heldUntil.IsZero() {
		if s.heldUntil.After(now) && !p.draining {
			orders.wakeAt(s.heldUntil)
		} else {
			s.urge()
		}
	}
	if p.draining && len(s.debts) > 0 {
		s.stranded, s.debts = true, nil // No more events will come. The next start sees those of the upstream's commit.
	}
	if len(s.debts) > 0 && s.debts[0].committedAt.After(p.frontier) {
		orders.WantFrontier = value.Later(orders.WantFrontier, s.debts[0].committedAt)
		return false
	}
	if len(s.debts) > 0 {
		return true
	}
	// Within a unit the order is the pass's. Between units of several views, waiting could go round in a circle.
	waits := s.awake && alone && len(s.upstream) > 0 && !s.upstreamIncludes(value.After(s.since), map[*state]bool{})
	return s.awake && !waits
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// pass moves a unit to one frontier.
type pass struct {
	frontier bson.Timestamp
	// waiting are the views that have not begun, and running counts those that have.
	waiting []*state
	running int
	// behind are the views that did not get to the frontier, so that their followers cannot.
	behind  map[*state]bool
	hasSlot bool
	// redefined means that one of the views is no longer what it was when the pass began.
	redefined bool
}

func (p *Partition) begin(u unit, hasSlot bool, orders *Orders) {
	begun := &pass{frontier: p.frontier, waiting: slices.Clone(u), hasSlot: hasSlot}
	for _, s := range u {
		s.pass = begun
	}
	if !begun.proceed(orders) {
		p.passes = append(p.passes, begun)
	}
}

// proceed starts the views whose upstream is done, and reports whether the pass is over.
func (r *pass) proceed(orders *Orders) (over bool) {
	r.waiting = slices.DeleteFunc(r.waiting, func(s *state) bool {
		if !r.redefined && s.view.Follower && slices.ContainsFunc(s.upstream, func(u *state) bool { return u.pass == r }) {
			return false
		}
		r.running++
		if r.isSpoiled(s) {
			r.finish(s, false)
		} else if run := s.start(r.frontier); run != nil {
			orders.Start = append(orders.Start, run)
		} else {
			r.finish(s, true)
		}
		return true
	})
	over = len(r.waiting) == 0 && r.running == 0
	if over && r.hasSlot {
		orders.FreeSlots++
	}
	return over
}

func (r *pass) finish(s *state, arrived bool) {
	s.pass = nil
	r.running--
	if !arrived {
		if r.behind == nil {
			r.behind = map[*state]bool{}
		}
		r.behind[s] = true
	}
}

// isSpoiled reports whether a view must leave its work to a later pass.
func (r *pass) isSpoiled(s *state) bool {
	return r.redefined || s.view.Follower && slices.ContainsFunc(s.upstream, func(u *state) bool { return r.behind[u] })
}
