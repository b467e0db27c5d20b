// Package gather lets work that arrives together be done together, without
// making lone work wait for a timer.
package gather

import (
	"runtime"
	"sync"
	"time"
)

const (
	// lull is the gap in arrivals that ends a gathering. Timers are too coarse for it.
	lull = 40 * time.Microsecond
	// longest bounds a gathering under a steady flow.
	longest = 2 * time.Millisecond
)

// Traffic counts the work that waits for nothing but a processor. On a busy
// machine that takes longer than any lull worth waiting for. The zero value has none.
type Traffic struct {
	mu    sync.Mutex
	count int
	// cleared is nil, or is closed when the count falls to zero.
	cleared chan struct{}
}

// Add announces work. Each piece must call Done when it has begun.
func (t *Traffic) Add(pieces int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count += pieces; t.count == 0 && t.cleared != nil {
		close(t.cleared)
		t.cleared = nil
	}
}

// Done takes one piece off the count.
func (t *Traffic) Done() { t.Add(-1) }

// await reports false if there is no traffic to wait for.
func (t *Traffic) await(deadline time.Time) bool {
	t.mu.Lock()
	if t.count > 0 && t.cleared == nil {
		t.cleared = make(chan struct{})
	}
	cleared := t.cleared
	t.mu.Unlock()
	if cleared == nil {
		return false
	}
	select {
	case <-cleared:
	case <-time.After(time.Until(deadline)):
	}
	return true
}

// Arrivals yields to other goroutines for as long as there is traffic, or count keeps growing.
func (t *Traffic) Arrivals(count func() int) {
	quietSince := time.Now()
	for seen, deadline := count(), quietSince.Add(longest); ; {
		waited := t.await(deadline)
		runtime.Gosched()
		now := time.Now()
		if n := count(); n != seen || waited {
			seen, quietSince = n, now
		}
		if now.Sub(quietSince) > lull || now.After(deadline) {
			return
		}
	}
}
