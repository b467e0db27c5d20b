package live

import (
	"errors"

	"github.com/actorview/actorview/view"
)

var (
	errUnknownName = errors.New("no such subscribable")
	errTooManyRows = errors.New("the subscription has too many rows")
)

// demand is what a subscriber asked for: a selection in Go, or else a subscribable.
type demand struct {
	selection selection

	name      string
	arguments arguments
	identity  Identity
}

// source is what a member's topics were chosen by, beside its grants.
type source struct {
	offer *offer
	shelf shelf
	state view.State
	churn names
}

// member is a subscription as its scope knows it. Its rows are the union of its
// topics, and it is only ever put in a topic all of whose rows it may see. So
// no row is judged for it, and it keeps no list of its own.
type member struct {
	*Subscription
	source source
	topics []*topic
	grants []*grants

	// seq and state are those of its last update. state is empty before the first.
	seq   int64
	state view.State
	// held are the rows that it had when it was unsettled, unless it wants the whole result.
	held       *rowSet
	wantsWhole bool
	visited    uint64
}

func (s *scope) sourceOf(m *member) source {
	var from source
	v := s.views[s.key.view]
	if !s.key.isView() {
		if from.offer = s.offers[m.demand.name]; from.offer == nil {
			return source{state: StateDeleted}
		}
		v = s.viewOf(from.offer.Target)
	}
	from.shelf, from.state, from.churn = v.shelf, v.state, v.churn
	switch {
	case v.exists():
	case from.offer != nil && s.templated[from.offer.Target] > 0 && (m.state == "" || m.state == StatePending):
		from.state = StatePending // The partition's instance is still to come.
	default:
		from.state = StateDeleted
	}
	return from
}

// unsettle takes a member out of its topics, and remembers what it holds.
func (s *scope) unsettle(m *member) {
	if s.unsettled.has(m) {
		return
	}
	if !m.wantsWhole {
		m.held = s.sets.union(m.topics)
	}
	s.detach(m)
	s.unsettled[m], s.interrupted = struct{}{}, true
}

func (s *scope) detachTopics(m *member) {
	for _, t := range m.topics {
		if delete(t.members, m); len(t.members) == 0 {
			s.idleTopics = append(s.idleTopics, t)
		}
	}
	m.topics = nil
}

func (s *scope) detach(m *member) {
	s.detachTopics(m)
	for _, g := range m.grants {
		if delete(g.members, m); len(g.members) == 0 {
			s.idleGrants = append(s.idleGrants, g)
		}
	}
	m.grants = nil
}

func (s *scope) dismiss(m *member) {
	s.detach(m)
	delete(s.members, m.Subscription)
	delete(s.unsettled, m)
}

// catchUp sends what takes the member from the rows that it held to those of its topics.
func (s *scope) catchUp(m *member, state view.State, seq int64) {
	if m.wantsWhole {
		m.held = noRows
	}
	held, now := m.held, s.sets.union(m.topics)
	update := s.sets.change(held, now)
	update.Whole = m.wantsWhole
	news := update.Whole || state != m.state || len(update.Changed)+len(update.Removed) > 0
	if m.state, m.held, m.wantsWhole = state, nil, false; news {
		m.send(update, seq)
	}
	for _, name := range now.drifted {
		if held.byName[name] != now.byName[name] {
			m.replay(s.feeds[m.source.shelf.target].entries[name])
		}
	}
}

func (m *member) send(update Update, seq int64) {
	m.seq = max(m.seq, seq) // Another view, with lower numbers, may have taken the target over.
	update.Seq, update.State = m.seq, m.state
	m.push(update)
}
