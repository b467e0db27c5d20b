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
		d.first, d.due = now, now
	}
	limit := d.first.Add(options.MaxDelay)
	if inBurst {
		d.due = latest(d.due, now.Add(options.Debounce))
	}
	if inFlood || d.due.After(limit) {
		d.due = limit
	}
}
