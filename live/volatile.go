package live

import (
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// Volatile is a change of a row that is not stored yet. It holds until the row
// next comes in an update.
type Volatile struct {
	// Key is that of the row.
	Key string
	// Fields maps dotted paths to their new values.
	Fields bson.Raw

	encode sync.Once
	json   []byte
}

func (v *Volatile) wire() []byte {
	v.encode.Do(func() { v.json = relaxedJSON(v.Fields) })
	return v.json
}

// Volatile sends new values of a row's fields to the subscriptions that hold the
// row, without a commit. It is for the engine that keeps the view: seq is that of
// the view's last commit, and fields maps dotted paths to values. It never
// waits, and keeps none of its arguments.
func (h *Hub) Volatile(id view.ID, seq int64, storedID bson.RawValue, fields bson.Raw) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var change *volatileMessage
	h.directory.watchers(h.directory.views[id], func(s *scope) {
		if change == nil {
			change = &volatileMessage{view: id, seq: seq, id: parseStoredID(storedID), fields: slices.Clone(fields)}
		}
		if !s.mailbox.isFull() { // Otherwise the stored value follows in time.
			s.mailbox.post(change)
		}
	})
}

type volatileMessage struct {
	view   view.ID
	seq    int64
	id     storedID
	fields bson.Raw
}

func (c *volatileMessage) deliver(s *scope) {
	v := s.views[c.view]
	if v.exists() && v.seq < c.seq {
		if len(s.early) < maxMailbox {
			s.early = append(s.early, c)
		}
		return
	}
	f := s.feeds[v.target]
	if f == nil || f.view != c.view || !f.holds(c.id) {
		return
	}
	e := f.entries[c.id.name]
	if e == nil || e.seq > c.seq { // A later commit has carried later values.
		return
	}
	change := &Volatile{Key: e.row.Key(), Fields: c.fields}
	e.drift, s.sets = e.drift.with(e.row, c.fields, time.Now().Add(v.hold+driftMargin)), rowSets{}
	s.sweepBy(e.drift.due)
	s.visit++
	// With these values the row may be outside a topic that is chosen by them.
	sure := slices.DeleteFunc(slices.Clone(e.topics), func(t *topic) bool { return t.isChosenBy(c.fields) })
	s.eachMember(sure, func(m *member) { m.send(Update{Volatile: change}, m.seq) })
}

func (t *topic) isChosenBy(fields bson.Raw) bool {
	for path := range raw.Fields(fields) {
		for _, term := range t.terms {
			if overlap(path, term.field) {
				return true
			}
		}
	}
	return false
}

// releaseEarly delivers the volatile changes whose commits have arrived.
func (s *scope) releaseEarly() {
	early := s.early
	s.early = nil
	for _, c := range early {
		c.deliver(s)
	}
}
