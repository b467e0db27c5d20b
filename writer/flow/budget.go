package flow

import (
	"cmp"
	"slices"
	"sync"
)

// Budget bounds the memory of all states together. The largest states give
// way first, so that one huge view does not push out a thousand small ones.
type Budget struct {
	limit int64

	mu   sync.Mutex
	used int64
	held map[*State]int64
}

// NewBudget returns a budget of that many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{limit: bytes, held: map[*State]int64{}} }

// Used is the estimated size of all states, in bytes.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

func (b *Budget) record(s *State, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += bytes - b.held[s]
	if b.held[s] = bytes; bytes == 0 {
		delete(b.held, s)
	}
}

// reclaim evicts from idle states of more than above bytes while the budget is
// exceeded, and reports whether it then holds.
func (b *Budget) reclaim(above int64) bool {
	if b.Used() <= b.limit {
		return true
	}
	// Going a little under the limit keeps each later run from evicting again.
	target := b.limit - b.limit/16
	for _, s := range b.largest(above) {
		if excess := b.Used() - target; excess > 0 {
			s.evict(excess)
		}
	}
	return b.Used() <= b.limit
}

func (b *Budget) largest(above int64) (states []*State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// A large state that is in use evicts when its own run ends. Sparing the
	// states below an equal share keeps them from paying for it meanwhile.
	above = max(above, b.limit/int64(len(b.held)+1))
	for s, bytes := range b.held {
		if bytes > above {
			states = append(states, s)
		}
	}
	slices.SortFunc(states, func(x, y *State) int { return cmp.Compare(b.held[y], b.held[x]) })
	return states
}

// workingRoom is what a build may hold even when the budget is spent, so that
// it ends in a bounded number of rounds.
func (b *Budget) workingRoom() int64 { return max(b.limit/8, 1<<20) }
