// Package gather lets work that arrives together be done together, without
// making lone work wait for a timer.
package gather

import (
	"runtime"
	"time"
)

const (
	// lull is the gap in arrivals that ends a gathering. Timers are too coarse for it.
	lull = 40 * time.Microsecond
	// longest bounds a gathering under a steady flow.
	longest = 2 * time.Millisecond
)

// Arrivals yields to other goroutines for as long as count keeps growing. The
// views that one batch reaches are all runnable at once, so they arrive in that time.
func Arrivals(count func() int) {
	started := time.Now()
	for seen, quietSince := count(), started; ; {
		runtime.Gosched()
		now := time.Now()
		if n := count(); n != seen {
			seen, quietSince = n, now
		}
		if now.Sub(quietSince) > lull || now.Sub(started) > longest {
			return
		}
	}
}
