package fold

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// entry is a private copy of a term, and the number of times that it is present.
type entry struct {
	data     []byte // the order, the value's type, the value; never modified
	orderLen uint32
	count    uint32
}

const entrySize = int(unsafe.Sizeof(entry{}))

func newEntry(t Term) entry {
	// Grow, unlike make, shows in the capacity what the allocator really spent.
	data := slices.Grow([]byte(nil), len(t.Order)+1+len(t.Value.Value))
	data = append(append(append(data, t.Order...), byte(t.Value.Type)), t.Value.Value...)
	return entry{data: data, orderLen: uint32(len(t.Order)), count: 1}
}

func (e entry) order() []byte { return e.data[:e.orderLen] }

func (e entry) value() bson.RawValue {
	return bson.RawValue{Type: bson.Type(e.data[e.orderLen]), Value: slices.Clip(e.data[e.orderLen+1:])}
}

func (e entry) term() Term { return Term{Order: e.order(), Value: e.value()} }

// compare breaks a tie in order by the value's bytes, so that history never does.
func (e entry) compare(t Term) int {
	if c := bytes.Compare(e.order(), t.Order); c != 0 {
		return c
	}
	v := e.value()
	return cmp.Or(cmp.Compare(v.Type, t.Value.Type), bytes.Compare(v.Value, t.Value.Value))
}

// allocated rounds the size of a small struct up as the allocator does.
func allocated(size uintptr) int { return int(size+15) &^ 15 }
