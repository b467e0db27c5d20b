package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// retryDelay is the pause after a read that failed for a passing cause.
const retryDelay = 200 * time.Millisecond

// isPassing tells the errors that say nothing against a subscription.
func isPassing(err error) bool {
	return server.IsPassing(err) || mongo.IsTimeout(err) || errors.Is(err, context.Canceled)
}

// settle puts the unsettled members in the topics that they have a right to, and
// tells each what that changes. They share the reads.
func (s *scope) settle() {
	defer s.prune()
	if len(s.unsettled) == 0 {
		s.interrupted, s.stalled = false, false
		return
	}
	ctx, cancel := context.WithTimeout(s.ctx, readTimeout)
	defer cancel()
	faults, err := s.attachAll(ctx)
	if s.stalled = err != nil; s.stalled {
		for m := range s.unsettled {
			s.detach(m)
		}
		s.retryLater(err)
		return
	}
	for m := range s.unsettled {
		s.conclude(m, faults[m])
	}
	s.unsettled, s.interrupted = set[*member]{}, false
}

// attachAll returns the lasting faults of single members, or else an error that may pass.
func (s *scope) attachAll(ctx context.Context) (faults map[*member]error, err error) {
	faults = map[*member]error{}
	params := map[*member][]term{}
	for m := range s.unsettled {
		m.source = s.sourceOf(m)
		if params[m], faults[m] = s.bind(m); faults[m] == nil {
			s.attachGrants(m)
		}
	}
	for _, r := range s.rosters {
		if err := s.loadGrants(ctx, r); err != nil {
			return nil, err
		}
	}
	for m := range s.unsettled {
		for _, g := range m.grants {
			faults[m] = cmp.Or(faults[m], g.fault)
		}
		if faults[m] == nil && !m.source.shelf.generation.IsZero() {
			s.attachTopics(m, params[m])
		}
	}
	for _, f := range s.feeds {
		if err := f.load(ctx, s.at, s.views[f.view].seq); err != nil {
			return nil, err
		}
	}
	for m := range s.unsettled {
		for _, t := range m.topics {
			faults[m] = cmp.Or(faults[m], t.fault)
		}
	}
	return faults, nil
}

// bind checks a member's demand against its source, and returns the terms of its parameters.
func (s *scope) bind(m *member) ([]term, error) {
	switch from, starting := m.source, m.state == ""; {
	case s.key.isView() && starting && !s.views[s.key.view].exists():
		return nil, view.ErrNotFound
	case s.key.isView() && starting && s.views[s.key.view].template:
		return nil, errors.New("a template has no rows; subscribe to its view.InstanceID for a partition")
	case from.offer == nil && starting && !s.key.isView():
		return nil, errUnknownName
	case from.offer == nil:
		return nil, nil
	case from.offer.fault != nil:
		return nil, from.offer.fault
	default:
		if err := from.offer.CheckChurn(from.churn.list()); err != nil {
			return nil, err
		}
		return from.offer.bind(m.demand.arguments)
	}
}

// attachGrants gives a member one grants for each rule with a via, in their order.
func (s *scope) attachGrants(m *member) {
	if m.source.offer == nil {
		return
	}
	for _, rule := range m.source.offer.Allow {
		if rule.Via != nil {
			g := s.rosterOf(rule.Via).grantsOf(m.demand.identity.User)
			g.members[m], m.grants = struct{}{}, append(m.grants, g)
		}
	}
}

// selections turns access rules into conditions on rows. This is the one place
// that decides what a client may see.
func (m *member) selections(params []term) (all []selection) {
	if m.key.isView() {
		return []selection{m.demand.selection}
	}
	rules, grants := m.source.offer.Allow, m.grants
	if slices.ContainsFunc(rules, func(rule Rule) bool { return rule.Everyone }) {
		return []selection{{terms: params}}
	}
	where := func(granted term) { all = append(all, selection{terms: append(slices.Clip(params), granted)}) }
	for _, rule := range rules {
		if rule.Via == nil {
			where(term{field: rule.Field, value: m.demand.identity.User, orElement: true})
			continue
		}
		for _, granted := range grants[0].values {
			where(term{field: rule.Field, value: granted})
		}
		grants = grants[1:]
	}
	return all
}

func (s *scope) attachTopics(m *member, params []term) {
	for _, wanted := range m.selections(params) {
		if t := s.feedOf(m.source.shelf).topicOf(wanted); !t.members.has(m) {
			t.members[m], m.topics = struct{}{}, append(m.topics, t)
		}
	}
}

func (s *scope) feedOf(on shelf) *feed {
	if s.feeds[on.target] == nil {
		maxRows := s.hub.config.MaxRows
		if s.key.isView() {
			maxRows = 0
		}
		s.feeds[on.target] = newFeed(s.hub.config, on, maxRows)
	}
	return s.feeds[on.target]
}

// conclude ends a member's wait. With a fault, a client that has started loses
// its rows but stays, since the next edit may mend it.
func (s *scope) conclude(m *member, fault error) {
	seq := s.views[m.source.shelf.view].seq
	if fault == nil && !s.key.isView() && s.hasTooManyRows(m) {
		fault = errTooManyRows
	}
	if fault == nil {
		s.catchUp(m, m.source.state, seq)
		return
	}
	if !s.key.isView() && !errors.Is(fault, errUnknownName) && !errors.Is(fault, errInvalidParams) {
		s.hub.config.Logger.Warn().Str("subscribable", m.demand.name).Str("error", server.WithoutData(fault)).Str("see", "actorview status").Msg("a subscription cannot be served")
	}
	if s.key.isView() || m.state == "" {
		s.dismiss(m)
		m.fail(fault)
		return
	}
	s.detachTopics(m) // A change of its grants can mend it too.
	s.catchUp(m, view.StateErrored, seq)
}

func (s *scope) hasTooManyRows(m *member) bool {
	limit, withRepeats := s.hub.config.MaxRows, 0
	for _, t := range m.topics {
		withRepeats += len(t.entries)
	}
	return withRepeats > limit && len(s.sets.union(m.topics).byName) > limit
}

// retryLater asks for a step to the present, since the snapshot at the scope's time may be gone.
func (s *scope) retryLater(cause error) {
	if s.retrying || s.ctx.Err() != nil {
		return
	}
	s.retrying = true
	s.hub.config.Logger.Warn().Str("error", server.WithoutData(fmt.Errorf("read rows or grants: %w", cause))).Msg("subscriptions wait for a read")
	time.AfterFunc(retryDelay, func() { s.hub.request(request{scope: s}) })
}

// retryMessage follows the step that retryLater asked for.
type retryMessage struct{}

func (retryMessage) deliver(s *scope) { s.retrying = false }

// prune frees the topics and the grants that nobody uses.
func (s *scope) prune() {
	for _, t := range s.idleTopics {
		if f := t.index.feed; len(t.members) == 0 {
			if f.remove(t); len(f.indexes) == 0 && s.feeds[f.target] == f {
				delete(s.feeds, f.target)
			}
		}
	}
	for _, g := range s.idleGrants {
		if r := g.roster; len(g.members) == 0 {
			if r.remove(g); len(r.users) == 0 && s.rosters[r.key] == r {
				delete(s.rosters, r.key)
			}
		}
	}
	s.idleTopics, s.idleGrants, s.sets = nil, nil, rowSets{}
}
