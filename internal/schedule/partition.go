// Package schedule decides when the views of one partition run, and in which
// order. It is a state machine with no I/O and no clock of its own: the
// partition actor tells it what happened, and asks it what to do.
package schedule

import (
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// Options are the engine's settings for debouncing.
type Options struct {
	Debounce, MaxDelay time.Duration
}

// Partition is the schedule of one partition's views.
type Partition struct {
	options Options
	states  map[view.ID]*state
	// units has every view, in topological order.
	units  []unit
	passes []*pass
	// frontier is a time through which all changes have been added.
	frontier bson.Timestamp
	// slots counts those that were granted and are not in use.
	slots    int
	draining bool
	waiters  []waiter
	// ordered has what Promise and Vacate have decided since the last call of Next.
	ordered Orders
}

// Run is a job for a view's writer.
type Run struct {
	View *planner.View
	Job  writer.Job
	// Promised are the followers that did not wait for its end.
	Promised []*planner.View

	state *state
	// since is the state's since when the run began.
	since bson.Timestamp
}

// Orders are what the partition's actor has to do now.
type Orders struct {
	Start []*Run
	// WantSlot asks for a slot for a full run. FreeSlots gives some back.
	WantSlot  bool
	FreeSlots int
	// WantFrontier asks to be told, through Advance, when the frontier has got that far.
	WantFrontier bson.Timestamp
	// WakeAt is when to call Next again at the latest. Zero means never.
	WakeAt time.Time
}

// New returns the schedule of a partition with no views.
func New(options Options) *Partition {
	return &Partition{options: options, states: map[view.ID]*state{}}
}

// Define replaces the views, given in topological order. It returns those that
// were replaced or deleted; their runs should be cancelled, and still be finished.
func (p *Partition) Define(views []*planner.View) (retired []*planner.View) {
	gone := p.states
	p.states = make(map[view.ID]*state, len(views))
	ordered := make([]*state, len(views))
	for i, v := range views {
		s := gone[v.ID]
		delete(gone, v.ID)
		if s == nil {
			s = &state{view: v}
		} else if s.view != v {
			retired = append(retired, s.view)
			s.redefine(v)
		}
		s.upstream, s.dependants = nil, nil
		for _, u := range v.Upstream {
			if upstream := p.states[u.ID]; upstream != nil {
				s.upstream, upstream.dependants = append(s.upstream, upstream), append(upstream.dependants, s)
			}
		}
		p.states[v.ID], ordered[i] = s, s
	}
	for _, s := range gone {
		retired = append(retired, s.view)
		s.redefine(nil)
	}
	p.units = unitsOf(ordered)
	return retired
}

// Add takes in a batch's changes.
func (p *Partition) Add(frontier bson.Timestamp, changes map[view.ID]*change.Set, now time.Time) {
	p.Advance(frontier)
	for id, changed := range changes {
		s := p.states[id]
		if s == nil {
			continue
		}
		if changed.Wakes {
			s.debouncer.note(now, changed.Len(), p.options)
			s.wake(changed.From)
		}
		s.pending = s.pending.Then(changed)
	}
}

// Advance says that every change through the frontier has been added.
func (p *Partition) Advance(frontier bson.Timestamp) { p.frontier = value.Later(p.frontier, frontier) }

// Grant gives the partition a slot for a full run.
func (p *Partition) Grant() { p.slots++ }

// Vacate frees a run's slot before its end, unless others of its pass still need it.
func (p *Partition) Vacate(run *Run) {
	if s := run.state; s.run == run && s.pass.hasSlot && s.pass.running == 1 && len(s.pass.waiting) == 0 {
		s.pass.hasSlot = false
		p.ordered.FreeSlots++
	}
}

// Drain has pending changes run without waiting for more.
func (p *Partition) Drain() { p.draining = true }

// Next returns what is to be done. Call it after each of the other methods.
func (p *Partition) Next(now time.Time) (orders Orders) {
	orders, p.ordered = p.ordered, Orders{}
	p.urgeAwaited()
	p.passes = slices.DeleteFunc(p.passes, func(running *pass) bool { return running.proceed(&orders) })
	var queued []unit
	for _, u := range p.units {
		switch {
		case !p.isDue(u, now, &orders):
		case !u.needsSlot():
			p.begin(u, false, &orders)
		default:
			queued = append(queued, u)
		}
	}
	if queued != nil && p.slots > 0 {
		p.slots--
		slices.SortStableFunc(queued, func(a, b unit) int { return a.since().Compare(b.since()) })
		p.beginInCompany(queued[0], queued[1:], &orders)
		return orders.then(p.Next(now))
	}
	orders.WantSlot, orders.FreeSlots, p.slots = queued != nil, orders.FreeSlots+p.slots, 0
	p.answerWaiters()
	return orders
}

func (o Orders) then(later Orders) Orders {
	later.Start, later.FreeSlots = append(o.Start, later.Start...), o.FreeSlots+later.FreeSlots
	return later
}

func (o *Orders) wakeAt(t time.Time) {
	if o.WakeAt.IsZero() || t.Before(o.WakeAt) {
		o.WakeAt = t
	}
}

// Finish takes in the result of a run.
func (p *Partition) Finish(run *Run, result writer.Result, now time.Time) {
	s := run.state
	s.run, s.committedAt = nil, value.Later(s.committedAt, result.CommittedAt)
	complete := result.Outcome == writer.Done || result.Outcome == writer.Errored
	if complete || s.view != run.View {
		s.release()
	}
	s.pass.finish(s, complete && s.view == run.View)
	if s.view != run.View {
		return
	}
	s.record(run, result, now)
	s.debouncer.rest(now, result.Took, p.options)
	if result.Handover == nil && result.Rows == 0 {
		return
	}
	for _, dependant := range s.dependants {
		dependant.takeFrom(run, result)
	}
}

// Backlog is a partition's work that is not committed.
type Backlog struct {
	// Views have such work. Busy is those that have more than held values which are not due.
	Views, Busy int
	// Committed is a time through which all work is, if there are Views.
	// Processed is one through which it is committed or held, if some are Busy.
	Committed, Processed bson.Timestamp
}

// Backlog returns the present one.
func (p *Partition) Backlog() (b Backlog) {
	for _, s := range p.states {
		since, ok := s.oldestWork()
		if ok {
			if b.Busy++; b.Busy == 1 || since.Before(b.Processed) {
				b.Processed = since
			}
		}
		if !s.heldUntil.IsZero() && (!ok || s.heldSince.Before(since)) {
			since, ok = s.heldSince, true
		}
		if ok {
			if b.Views++; b.Views == 1 || since.Before(b.Committed) {
				b.Committed = since
			}
		}
	}
	return b
}
