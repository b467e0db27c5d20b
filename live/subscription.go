package live

import (
	"context"
	"sync"

	"github.com/actorview/actorview/view"
)

// The states of a subscription beside those of its view.
const (
	// StatePending means that the view has not run yet.
	StatePending view.State = "pending"
	// StateDeleted means that the view, or the subscribable, is gone. So are
	// the rows. The subscription goes on if it comes back.
	StateDeleted view.State = "deleted"
)

// Update is one step of a subscription. One with no rows tells of a new State.
// Subscribers share its slices, so copy one before sorting it.
type Update struct {
	// Seq is that of the view's commit. It never falls. It repeats when the
	// rows change without a commit, as when the view is deleted.
	Seq   int64
	State view.State
	// Whole means that Changed holds all rows, in the order of their _id, and
	// replaces what the subscriber has.
	Whole bool
	// Changed are the rows that are new or different.
	Changed []*Row
	// Removed are the rows that are gone, as they last were.
	Removed []*Row
	// Volatile, if set, is all that the update holds.
	Volatile *Volatile

	// replayed marks volatile values that complete the update before. They are no
	// backlog, or a large whole result would give way to itself for ever.
	replayed bool
}

// size estimates the memory that an update keeps in use.
func (u Update) size() int {
	const overhead = 128
	if u.replayed {
		return 0
	}
	size := overhead
	for _, rows := range [][]*Row{u.Changed, u.Removed} {
		for _, row := range rows {
			size += overhead + len(row.result)
		}
	}
	if u.Volatile != nil {
		size += len(u.Volatile.Fields)
	}
	return size
}

// Subscription gives the updates of one query in order. Next is for one goroutine at a time.
type Subscription struct {
	hub    *Hub
	key    scopeKey
	demand demand
	// Exactly one of these is set.
	ready   signal
	onReady func(*Subscription)

	// The hub's mutex guards these. scope is nil until the follower admits the subscription.
	scope  *scope
	closed bool

	mu    sync.Mutex
	queue []Update
	// backlog is the size of all but the first of the queue.
	backlog int
	flow    flow
	started bool
	err     error
}

// flow says whether a subscriber keeps up.
type flow int

const (
	flowing flow = iota
	// behind means that updates were dropped. The whole result is not made until
	// the subscriber reads again, so one that never does costs nothing.
	behind
	awaitingWhole
)

// Next waits for the next update. An error other than that of ctx is final.
func (s *Subscription) Next(ctx context.Context) (Update, error) {
	for {
		if update, ok, err := s.take(); ok || err != nil {
			return update, err
		}
		if err := s.wait(ctx); err != nil {
			return Update{}, err
		}
	}
}

// Close ends the subscription. It may be called from any goroutine, and more than once.
func (s *Subscription) Close() {
	s.fail(ErrClosed)
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if !s.closed && s.scope != nil {
		s.scope.mailbox.post(leaveMessage{s})
		s.hub.directory.release(s)
	}
	s.closed = true
}

func (s *Subscription) wait(ctx context.Context) error {
	select {
	case <-s.ready:
		return nil
	case <-s.hub.ctx.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Subscription) awaitStart(ctx context.Context) error {
	for {
		s.mu.Lock()
		started, err := s.started, s.err
		s.mu.Unlock()
		if started || err != nil {
			return err
		}
		if err := s.wait(ctx); err != nil {
			return err
		}
	}
}

// take returns the next update, if there is one yet.
func (s *Subscription) take() (update Update, ok bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flow == behind && s.err == nil {
		s.flow = awaitingWhole
		s.scope.mailbox.post(resendMessage{s}) // Only its scope can have pushed, so that is set.
	}
	if len(s.queue) == 0 {
		return Update{}, false, s.err
	}
	update, s.queue[0], s.queue = s.queue[0], Update{}, s.queue[1:]
	if len(s.queue) > 0 {
		s.backlog -= s.queue[0].size()
	} else {
		s.queue = nil
	}
	return update, true, nil
}

func (s *Subscription) hasMore() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.queue) > 0
}

// push never waits for the subscriber.
func (s *Subscription) push(update Update) {
	s.mu.Lock()
	if s.err != nil || s.flow != flowing && !update.Whole {
		s.mu.Unlock()
		return
	}
	s.started, s.flow = true, flowing
	if len(s.queue) > 0 {
		s.backlog += update.size()
	}
	if s.queue = append(s.queue, update); s.backlog > s.hub.config.Backlog {
		s.queue, s.backlog, s.flow = nil, 0, behind
	}
	s.mu.Unlock()
	s.notify()
}

func (s *Subscription) fail(err error) {
	s.mu.Lock()
	first := s.err == nil
	if first {
		s.err, s.queue = err, nil
	}
	s.mu.Unlock()
	if first {
		s.notify()
	}
}

func (s *Subscription) notify() {
	if s.onReady != nil {
		s.onReady(s)
	} else {
		s.ready.raise()
	}
}
