// Package flow runs a planner.Flow for one view: it keeps the groups in
// memory, and turns a change of the sources into a change of the output.
//
// The server evaluates every expression, at two snapshots, so that no second
// implementation of the query language can drift from it.
package flow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
)

// ErrCostly means that a full run is the cheaper way to take in a change.
var ErrCostly = errors.New("the change reaches too many documents")

// State is a flow at one cluster time. It is a cache: all of it can be rebuilt
// from the sources. After any error it is in doubt, and must be closed.
type State struct {
	db      *mongo.Database
	flow    planner.Flow
	scope   guard.Scope
	budget  *Budget
	sharing *Sharing
	// slow means that its last small read took long, so that sharing the next would hold others up.
	slow atomic.Bool

	// mu keeps the budget from evicting during a call.
	mu     sync.Mutex
	groups map[*planner.Group]*group
	// indexes is nil until a search has left one.
	indexes map[*planner.Join]*keyIndex
	// company is that of the Scan in progress.
	company *Company
	scoped  map[*planner.Segment][]bson.Raw
}

// New returns a state that has read nothing yet.
func New(flow planner.Flow, scope guard.Scope, budget *Budget, sharing *Sharing) *State {
	return &State{
		db: sharing.db, flow: flow, scope: scope, budget: budget, sharing: sharing,
		groups: map[*planner.Group]*group{}, scoped: map[*planner.Segment][]bson.Raw{},
	}
}

// Scan streams the whole output. at is the time of the last Advance, or any
// time for a new state. company may be nil, or have read at that time. A
// document is valid only during its visit.
func (s *State) Scan(ctx context.Context, at bson.Timestamp, company *Company, visit func(bson.Raw) error) error {
	defer s.use()()
	s.company = company
	defer func() { s.company = nil }()
	for _, segment := range s.flow {
		if err := s.scanSegment(ctx, segment, at, narrowing{}, visit); err != nil {
			return err
		}
	}
	return nil
}

// Advance moves the state from changed.From to the time to, and returns how the
// output changed. It gives ErrCostly rather than evaluate more than limit documents.
func (s *State) Advance(ctx context.Context, changed *change.Set, to bson.Timestamp, limit int) (Delta, error) {
	return (&step{State: s, changed: changed, to: to, limit: limit}).take(ctx)
}

// Coming is a change of the one source that is not committed yet.
type Coming struct {
	// Rows are the changed documents, as they will be stored.
	Rows []bson.Raw
	// Await returns the time of the commit, once it is made.
	Await func(context.Context) (bson.Timestamp, error)
}

// Anticipate is Advance to the time of a coming commit, for a flow that has
// planner.Plan.SourceSegments. It waits for that only to read a group again.
func (s *State) Anticipate(ctx context.Context, changed *change.Set, coming Coming, limit int) (Delta, error) {
	return (&step{State: s, changed: changed, coming: &coming, limit: limit}).take(ctx)
}

func (s *step) take(ctx context.Context) (Delta, error) {
	defer s.use()()
	s.noteChanges()
	s.done = map[*planner.Group]Delta{}
	var all Delta
	for _, segment := range s.flow {
		delta, err := s.segment(ctx, segment)
		if err != nil {
			return Delta{}, err
		}
		all.Removed, all.Added = append(all.Removed, delta.Removed...), append(all.Added, delta.Added...)
	}
	if len(s.flow) > 1 {
		all = all.net()
	}
	return all, nil
}

// Close returns the state's memory to the budget.
func (s *State) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.groups)
	s.indexes = nil
	s.account()
}

// use locks the state, and returns the function that settles with the budget and unlocks.
func (s *State) use() (release func()) {
	s.mu.Lock()
	return func() {
		s.account()
		s.mu.Unlock()
		s.budget.reclaim(0)
	}
}

func (s *State) size() (bytes int64) {
	for _, g := range s.groups {
		bytes += g.size
	}
	for _, index := range s.indexes {
		bytes += index.bytes
	}
	return bytes
}

func (s *State) account() { s.budget.record(s, s.size()) }

// evict drops about that many bytes, of indexes and then of groups, unless the state is in use.
func (s *State) evict(bytes int64) {
	if !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	target := max(s.size()-bytes, 0)
	for s.indexes = nil; s.size() > target; {
		var largest *group
		for _, g := range s.groups {
			if largest == nil || g.size > largest.size {
				largest = g
			}
		}
		largest.evict(s.size() - target)
	}
	s.account()
}

func (s *State) group(plan *planner.Group) *group {
	if s.groups[plan] == nil {
		s.groups[plan] = &group{plan: plan, cells: map[string]*cell{}}
	}
	return s.groups[plan]
}

func (s *State) stages(segment *planner.Segment) []bson.Raw {
	stages, ok := s.scoped[segment]
	if !ok {
		stages = slices.Clip(s.scope.Apply(segment.Source, segment.Stages))
		s.scoped[segment] = stages
	}
	return stages
}

// step is one Advance.
type step struct {
	*State
	changed *change.Set
	// to is zero if coming is set.
	to     bson.Timestamp
	coming *Coming
	limit  int
	// done has the groups that have moved, since several segments can read one.
	done map[*planner.Group]Delta
}

// end returns the time at which the sources can be read as they are after the step.
func (s *step) end(ctx context.Context) (bson.Timestamp, error) {
	if s.coming != nil {
		return s.coming.Await(ctx)
	}
	return s.to, nil
}
