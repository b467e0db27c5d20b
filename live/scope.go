package live

import (
	"context"
	"maps"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/view"
)

// scope keeps the subscriptions of one partition, or of one view, on a goroutine
// of its own, so that its reads hold up no other tenant.
//
// All that it holds is true at one cluster time, at: the definitions, the rows
// and the grants. It reads what it lacks from the snapshot at that time, and
// steps take all of it forward together. So there is no gap and no repeat
// between a result and its updates, and no row is judged by the permissions of
// another moment.
type scope struct {
	hub       *Hub
	key       scopeKey
	partition view.Partition
	mailbox   mailbox
	ctx       context.Context // It ends with the scope.
	stop      context.CancelFunc
	// admitted counts the subscriptions, under the hub's mutex.
	admitted int

	at     bson.Timestamp
	offers offers
	views  map[view.ID]viewState
	// serving tells the view of each target.
	serving map[string]view.ID
	// templated counts the templates of each target.
	templated map[string]int
	feeds     map[string]*feed // By target.
	rosters   map[rosterKey]*roster
	members   map[*Subscription]*member

	// unsettled members are in no topic, and get nothing until they are settled.
	unsettled set[*member]
	// interrupted means that some of those had started, and so wait for an update.
	interrupted bool
	// stalled means that a read failed, and retrying that the next try is asked for.
	stalled, retrying bool
	// idleTopics and idleGrants may have no member left.
	idleTopics []*topic
	idleGrants []*grants
	sets       rowSets
	// early are volatile changes on top of commits that have not arrived yet.
	early []*volatileMessage
	// sweep fires at sweepAt, unless that is zero, to take back volatile values that were never stored.
	sweep   *time.Timer
	sweepAt time.Time
	// visit numbers the visits of members, so that one in several topics gets a row once.
	visit uint64
}

// startScope must be called under the hub's mutex, while the hub is open.
func startScope(h *Hub, key scopeKey, partition view.Partition) *scope {
	s := &scope{
		hub: h, key: key, partition: partition, mailbox: mailbox{ready: make(signal, 1)},
		views: map[view.ID]viewState{}, feeds: map[string]*feed{}, rosters: map[rosterKey]*roster{},
		members: map[*Subscription]*member{}, unsettled: set[*member]{},
	}
	s.sweep = time.NewTimer(0)
	s.sweep.Stop()
	s.ctx, s.stop = context.WithCancel(h.ctx)
	h.running.Go(s.run)
	return s
}

func (s *scope) run() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.sweep.C:
			s.revertOverdue()
		case <-s.mailbox.ready:
		}
		for _, next := range s.mailbox.takeAll() {
			next.deliver(s)
			// Newcomers wait for the end, and so share their reads.
			if s.interrupted && !s.stalled {
				s.settle()
			}
		}
		s.settle()
	}
}

func (subscriptions joinMessage) deliver(s *scope) {
	for _, sub := range subscriptions {
		m := &member{Subscription: sub, wantsWhole: true}
		s.members[sub], s.unsettled[m] = m, struct{}{}
	}
}

func (l leaveMessage) deliver(s *scope) {
	if m := s.members[l.subscription]; m != nil {
		s.dismiss(m)
	}
}

func (r resendMessage) deliver(s *scope) {
	if m := s.members[r.subscription]; m != nil {
		m.wantsWhole = true
		s.unsettle(m)
	}
}

// deliver first unsettles the members whose rights or source change, while the
// feeds still show what those hold. The others then get the commit's rows.
func (st *step) deliver(s *scope) {
	s.prune() // The stream may no longer cover what nobody uses, so that must not be taken up again.
	s.at = st.at
	var forgetful []*feed
	for _, f := range s.feeds {
		if now, told := st.views[f.view]; told && now.regime != s.views[f.view].regime {
			forgetful = append(forgetful, f)
		}
	}
	if s.redefine(st) {
		s.rearrange()
	}
	for _, f := range s.feeds {
		if _, committed := st.views[f.view]; st.reset || st.reread && committed {
			s.dropFeed(f)
		}
	}
	for _, r := range s.rosters {
		if st.reset {
			s.dropRoster(r)
		} else {
			s.noteMemberships(r, st.memberships)
		}
	}
	byFeed := map[*feed][]rowChange{}
	for _, c := range st.rows {
		if f := s.feeds[c.target]; f != nil && f.holds(c.id) {
			byFeed[f] = append(byFeed[f], c)
		}
	}
	for f, rows := range byFeed {
		s.commit(f, rows)
	}
	for _, f := range forgetful {
		s.revert(f, func(*drift) bool { return true })
	}
	s.releaseEarly()
}

// redefine takes in a step's definitions, and reports whether it has more than plain commits.
func (s *scope) redefine(st *step) (rearranged bool) {
	if st.offers != nil {
		s.offers, rearranged = st.offers, true
	}
	if st.templated != nil {
		s.templated, rearranged = st.templated, true
	}
	if st.reset {
		maps.DeleteFunc(s.views, func(id view.ID, _ viewState) bool { return !st.views[id].exists() })
	}
	for id, now := range st.views {
		before := s.views[id]
		if s.key.isView() && !st.reset && now.state == before.state && now.seq == before.seq && now.generation == before.generation {
			now.shelf = before.shelf // If the view was moved, its rows are where they were until it commits.
		}
		rearranged = rearranged || now.shelf != before.shelf || now.regime != before.regime
		if s.views[id] = now; !now.exists() {
			delete(s.views, id)
		}
	}
	return rearranged
}

// rearrange drops whatever the present definitions no longer call for.
func (s *scope) rearrange() {
	s.serving = map[string]view.ID{}
	for id, v := range s.views {
		if rival, taken := s.serving[v.target]; v.isPlaced() && (!taken || servesBefore(v, s.views[rival])) {
			s.serving[v.target] = id
		}
	}
	for target, f := range s.feeds {
		if f.shelf != s.viewOf(target).shelf {
			s.dropFeed(f)
		}
	}
	for key, r := range s.rosters {
		if r.generation != s.viewOf(key.collection).generation || r.halted != s.haltedBehind(key.collection) {
			s.dropRoster(r)
		}
	}
	for _, m := range s.members {
		if m.source != s.sourceOf(m) {
			s.unsettle(m)
		}
	}
}

func (s *scope) viewOf(target string) viewState {
	if id, ok := s.serving[target]; ok {
		return s.views[id]
	}
	return viewState{}
}

// servesBefore chooses among views with one target. The partition's own comes
// before a global one. Of two in one partition, the engine runs only one.
func servesBefore(a, b viewState) bool {
	switch {
	case a.partition.IsNone() != b.partition.IsNone():
		return b.partition.IsNone()
	case (a.state == view.StateOK) != (b.state == view.StateOK):
		return a.state == view.StateOK
	case a.generation.IsZero() != b.generation.IsZero():
		return b.generation.IsZero()
	}
	return a.view.String() < b.view.String()
}

// commit gives each member that the changed rows reach one update.
func (s *scope) commit(f *feed, rows []rowChange) {
	ctx, cancel := context.WithTimeout(s.ctx, readTimeout)
	defer cancel()
	placed, err := f.place(ctx, rows)
	if err != nil {
		s.dropFeed(f) // Loading it again tells whose fault this is.
		return
	}
	s.sets = rowSets{}
	seq, updates := s.views[f.view].seq, map[*member]*Update{}
	updateOf := func(m *member) *Update {
		if updates[m] == nil {
			updates[m] = &Update{}
		}
		return updates[m]
	}
	for _, now := range placed {
		before, changed := f.put(now, seq)
		if !changed {
			continue
		}
		s.visit++
		s.eachMember(now.topics, func(m *member) { updateOf(m).Changed = append(updateOf(m).Changed, now.row) })
		s.eachMember(before.topics, func(m *member) { updateOf(m).Removed = append(updateOf(m).Removed, before.row) })
	}
	for m, update := range updates {
		m.send(*update, seq)
	}
}

// eachMember leaves out those that it has met since visit was raised.
func (s *scope) eachMember(topics []*topic, do func(*member)) {
	for _, t := range topics {
		for m := range t.members {
			if m.visited != s.visit {
				m.visited = s.visit
				do(m)
			}
		}
	}
}

func (s *scope) dropFeed(f *feed) {
	for _, ix := range f.indexes {
		for _, t := range ix.topics {
			for m := range t.members {
				s.unsettle(m)
			}
		}
	}
	delete(s.feeds, f.target)
}
