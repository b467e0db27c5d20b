package fold

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Spellings counts the representations of one group key, such as 1 and 1.0, so
// that the group can show one that is still present. The zero value is empty.
type Spellings struct {
	least  entry   // in place, as most keys have one spelling
	others []entry // in order
	bytes  int
}

// Add counts one more use of v, and copies it if it is new.
func (s *Spellings) Add(v bson.RawValue) {
	t := Term{Value: v}
	if e := s.find(t); e != nil {
		e.count++
		return
	}
	e := newEntry(t)
	s.bytes += cap(e.data)
	if s.Empty() {
		s.least = e
		return
	}
	if s.least.compare(t) > 0 {
		s.least, e = e, s.least
	}
	i, _ := slices.BinarySearchFunc(s.others, e.term(), entry.compare)
	s.others = slices.Insert(s.others, i, e)
}

// Remove counts one use of v less, or returns ErrUnknownTerm if it has none.
func (s *Spellings) Remove(v bson.RawValue) error {
	e := s.find(Term{Value: v})
	if e == nil {
		return ErrUnknownTerm
	}
	if e.count--; e.count > 0 {
		return nil
	}
	s.bytes -= cap(e.data)
	*e = entry{}
	if s.Empty() && len(s.others) > 0 {
		s.least, s.others[0] = s.others[0], entry{}
	}
	s.others = slices.DeleteFunc(s.others, func(e entry) bool { return e.count == 0 })
	return nil
}

// Value returns the spelling present that has the least type and bytes, or a
// missing value if there is none. It stays valid, and must not be modified.
func (s *Spellings) Value() bson.RawValue {
	if s.Empty() {
		return bson.RawValue{}
	}
	return s.least.value()
}

// Empty reports whether every Add has been undone.
func (s *Spellings) Empty() bool { return s.least.count == 0 }

// Size estimates the heap bytes held, apart from the struct itself, which its
// owner embeds.
func (s *Spellings) Size() int { return s.bytes + cap(s.others)*entrySize }

func (s *Spellings) find(t Term) *entry {
	if !s.Empty() && s.least.compare(t) == 0 {
		return &s.least
	}
	if i, found := slices.BinarySearchFunc(s.others, t, entry.compare); found {
		return &s.others[i]
	}
	return nil
}
