package live

import (
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

const (
	// driftMargin is how long a commit may take after the end of a volatile interval.
	driftMargin = 2 * time.Second
	// sweepPause is the least time between two searches for overdue values.
	sweepPause = 250 * time.Millisecond
)

// drift is the volatile values on top of a stored row. It is never changed.
//
// Only the writer's memory promises that they will be stored. So when it may
// have forgotten them, subscribers get the stored row again. If it has not, its
// commit follows.
type drift struct {
	// values are those that differ from the stored ones.
	values []driftedValue
	// due is when a commit of the row should have come.
	due time.Time
}

type driftedValue struct {
	path  string
	value bson.RawValue
	due   time.Time
}

// with returns the drift after a volatile change that should be stored by a time. d may be nil.
func (d *drift) with(stored *Row, fields bson.Raw, due time.Time) *drift {
	next := &drift{due: due}
	if d != nil {
		next.values = slices.DeleteFunc(slices.Clone(d.values), func(v driftedValue) bool { return !fields.Lookup(v.path).IsZero() })
	}
	for path, v := range raw.Fields(fields) {
		if !v.Equal(stored.result.Lookup(strings.Split(path, ".")...)) {
			next.values = append(next.values, driftedValue{path, v, due})
		}
	}
	for _, v := range next.values {
		if v.due.Before(next.due) {
			next.due = v.due
		}
	}
	return next
}

// replay sends the volatile values of a row to a member that was not there when they came.
func (m *member) replay(e *entry) {
	var values bson.D
	for _, v := range e.drift.values {
		values = append(values, bson.E{Key: v.path, Value: v.value})
	}
	if values == nil {
		return
	}
	fields := raw.Encode(values)
	if slices.ContainsFunc(e.topics, func(t *topic) bool { return t.members.has(m) && !t.isChosenBy(fields) }) {
		m.send(Update{Volatile: &Volatile{Key: e.row.Key(), Fields: fields}, replayed: true}, m.seq)
	}
}

// revert sends the stored rows in place of those whose drift is lost.
func (s *scope) revert(f *feed, isLost func(*drift) bool) {
	changed := map[*member][]*Row{}
	for _, e := range f.entries {
		if e.drift == nil || !isLost(e.drift) {
			continue
		}
		// It is a new version, so that unsettled members get it too when they catch up.
		e.row, e.drift, s.sets = &Row{name: e.row.name, result: e.row.result}, nil, rowSets{}
		s.visit++
		s.eachMember(e.topics, func(m *member) { changed[m] = append(changed[m], e.row) })
	}
	for m, rows := range changed {
		slices.SortFunc(rows, byName)
		m.send(Update{Changed: rows}, s.views[f.view].seq)
	}
}

// revertOverdue covers the losses that nothing tells of: a writer's crash, or a message that never came.
func (s *scope) revertOverdue() {
	now := time.Now()
	s.sweepAt = time.Time{}
	for _, f := range s.feeds {
		s.revert(f, func(d *drift) bool {
			if d.due.After(now) {
				s.sweepBy(d.due)
			}
			return !d.due.After(now)
		})
	}
}

func (s *scope) sweepBy(due time.Time) {
	if s.sweepAt.IsZero() || due.Before(s.sweepAt) {
		s.sweepAt = due
		s.sweep.Reset(max(time.Until(due), sweepPause))
	}
}
