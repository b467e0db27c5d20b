package router

import (
	"context"
	"time"

	"github.com/actorview/actorview/internal/changes"
)

const (
	// restPerEvent is about what an event costs the server to deliver. Resting
	// that long leaves a light flow as it is, and a flood soon reaches maxRest.
	restPerEvent = 100 * time.Microsecond
	maxRest      = 3 * time.Millisecond
	// minRest is the shortest that timers keep.
	minRest = time.Millisecond
)

// pacer spaces out the batches of a heavy flow. A stream that asks again at once
// is woken for nearly every write, which slows the writers down, and gives
// batches too small for views to share their reads and commits.
type pacer struct{ restUntil time.Time }

func (p *pacer) note(events int) {
	p.restUntil = time.Now().Add(min(time.Duration(events)*restPerEvent, maxRest))
	if events >= changes.FetchSize/2 { // The stream is behind, so the next batch is large anyway.
		p.restUntil = time.Time{}
	}
}

func (p *pacer) rest(ctx context.Context) {
	if left := time.Until(p.restUntil); left >= minRest {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}
