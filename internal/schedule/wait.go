package schedule

import (
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/view"
)

// ErrPaused answers a wait for a view that is paused.
var ErrPaused = errors.New("the view is paused")

// Answer ends a wait.
type Answer struct {
	// Err is why the view does not include the write.
	Err error
	// Outside are the views of other partitions that it reads, directly or not.
	// The answer does not speak for them.
	Outside []view.ID
}

type waiter struct {
	id     view.ID
	at     bson.Timestamp
	answer func(Answer)
}

// Await has Next call answer once a view includes the writes through a time,
// which must not be past the frontier. Updates that would start no pass do so now, and held values are written.
func (p *Partition) Await(id view.ID, at bson.Timestamp, answer func(Answer)) {
	p.waiters = append(p.waiters, waiter{id, at, answer})
}

func (p *Partition) urgeAwaited() {
	for _, w := range p.waiters {
		for _, s := range p.ancestry(w.id) {
			if s.pending != nil && s.pending.From.Before(w.at) || !s.heldUntil.IsZero() && s.heldSince.Before(w.at) {
				s.urge()
			}
		}
	}
}

// Abandon answers all waits with an error.
func (p *Partition) Abandon(err error) {
	for _, w := range p.waiters {
		w.answer(Answer{Err: err})
	}
	p.waiters = nil
}

// ancestry returns a view and its upstream views at any distance.
func (p *Partition) ancestry(id view.ID) (all []*state) {
	if s := p.states[id]; s != nil {
		all = append(all, s)
	}
	for i := 0; i < len(all); i++ {
		for _, u := range all[i].upstream {
			if !slices.Contains(all, u) {
				all = append(all, u)
			}
		}
	}
	return all
}

func (p *Partition) answerWaiters() {
	p.waiters = slices.DeleteFunc(p.waiters, func(w waiter) bool {
		s := p.states[w.id]
		if s == nil {
			w.answer(Answer{Err: view.ErrNotFound})
			return true
		}
		if !s.includes(w.at, map[*state]bool{}) || slices.ContainsFunc(p.ancestry(w.id), func(a *state) bool { return a.stranded }) {
			return false
		}
		answer := Answer{Err: s.failure}
		for _, ancestor := range p.ancestry(w.id) {
			if answer.Err == nil && ancestor.view.Paused {
				answer.Err = ErrPaused
			}
			for _, u := range ancestor.view.Upstream {
				if p.states[u.ID] == nil {
					answer.Outside = append(answer.Outside, u.ID)
				}
			}
		}
		w.answer(answer)
		return true
	})
}
