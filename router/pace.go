package router

import (
	"context"
	"time"

	"github.com/actorview/actorview/internal/changes"
)

const (
	// restPerEvent leaves a lone write as it is, and takes a steady flow to its bound in a few batches.
	restPerEvent = 400 * time.Microsecond
	// The bounds of a rest, for a flow over many partitions and for one partition's flood.
	maxSpreadRest, maxFloodRest = 3 * time.Millisecond, 8 * time.Millisecond
	// minRest is the shortest that timers keep.
	minRest = time.Millisecond
	// floodSize is how many changed documents of one view make a batch part of a flood.
	floodSize = 10
	// companyLasts is how long after another partition's change a flood gets no rest.
	companyLasts = time.Second
)

// pacer spaces out the batches of a heavy flow. A stream that asks again at once
// is woken for nearly every write, which slows the writers down, and gives
// batches too small for views to share their reads and commits. But other
// partitions must not wait because one floods, so then there is no rest.
type pacer struct {
	restUntil time.Time
	// sharedAt is when a batch last reached more than one partition.
	sharedAt time.Time
}

func (p *pacer) note(events int, batch *Batch) {
	now, bound := time.Now(), maxSpreadRest
	if len(batch.Deliveries) > 1 {
		p.sharedAt = now
	}
	if isFlood(batch) {
		if bound = maxFloodRest; now.Sub(p.sharedAt) < companyLasts {
			bound = 0
		}
	}
	if events >= changes.FetchSize/2 { // The stream is behind, so the next batch is large anyway.
		bound = 0
	}
	p.restUntil = now.Add(min(time.Duration(events)*restPerEvent, bound))
}

func isFlood(batch *Batch) bool {
	for _, delivery := range batch.Deliveries {
		for _, changed := range delivery.Changes {
			if changed.Len() >= floodSize {
				return true
			}
		}
	}
	return false
}

func (p *pacer) rest(ctx context.Context) {
	if left := time.Until(p.restUntil); left >= minRest {
		select {
		case <-time.After(left):
		case <-ctx.Done():
		}
	}
}
