package schedule

import "time"

// floodSize is the number of changed documents from which a batch can be part of a flood.
const floodSize = 20

// debouncer lets a lone change run at once, and gathers a burst.
type debouncer struct {
	// last is the time of the last change, and first that of the first pending one.
	first, last time.Time
	// lastLarge is the time of the last change of floodSize or more.
	lastLarge time.Time
	// isFlooded means that the pending changes are part of a flood.
	isFlooded bool
	// due is zero when nothing is pending.
	due time.Time
}

func (d *debouncer) note(now time.Time, documents int, options Options) {
	inBurst := now.Sub(d.last) < options.Debounce
	// The stream spaces a flood's batches out, so the gaps between them are no pauses.
	inFlood := now.Sub(d.lastLarge) < options.MaxDelay && documents >= floodSize
	if d.last = now; documents >= floodSize {
		d.lastLarge = now
	}
	if d.due.IsZero() {
		d.first, d.due, d.isFlooded = now, now, false
	}
	d.isFlooded = d.isFlooded || inFlood
	limit := d.first.Add(options.MaxDelay)
	if inBurst {
		d.due = latest(d.due, earliest(now.Add(options.Debounce), limit))
	}
	if inFlood {
		d.due = latest(d.due, limit)
	}
}

// rest follows a run. A flooded view rests as long as it worked, up to MaxDelay,
// so that it leaves the server to the others half of the time.
func (d *debouncer) rest(now time.Time, took time.Duration, options Options) {
	if d.isFlooded && !d.due.IsZero() {
		d.due = latest(d.due, now.Add(min(took, options.MaxDelay)))
	}
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
