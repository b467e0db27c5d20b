package flow

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

var (
	errParallelArrays     = errors.New("cannot sort with keys that are parallel arrays")
	errSortByThroughArray = errors.New("a path of an accumulator's sortBy leads through an array")
)

// appendOrder encodes a term's place in its group's input. position is that of its segment.
func appendOrder(dst []byte, order *planner.Order, position int, term bson.Raw) ([]byte, error) {
	carry, _ := term.Lookup(planner.TermOrder).DocumentOK()
	dst = binary.BigEndian.AppendUint32(dst, uint32(order.Rank)) // Ranks count segments.
	dst, err := appendSortKey(dst, order.Sort, carry.Lookup(planner.CarrySort))
	if err != nil {
		return nil, err
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(position)) // So do positions.
	dst = value.AppendKey(dst, carry.Lookup(planner.CarryIdentity))
	dst = value.AppendKey(dst, carry.Lookup(planner.CarryUnwound))
	// Ties fall by the whole term, so that all accumulators pick the same document.
	return binary.BigEndian.AppendUint64(dst, xxhash.Sum64(term)), nil
}

// sortByKey is appendSortKey for $top and its kin. It refuses a path that goes
// on inside an array, since versions of the server differ in what that means.
func sortByKey(sort []planner.SortField, doc bson.RawValue) ([]byte, error) {
	for _, field := range sort {
		if c := (sortCursor{at: doc, rest: field.Path}); c.descend() && len(c.rest) > 0 {
			return nil, errSortByThroughArray
		}
	}
	return appendSortKey(nil, sort, doc)
}

// sortCursor is how far one field of a sort has been followed into a document.
type sortCursor struct {
	at   bson.RawValue
	rest []string
	// walked counts the parts of the path that are behind it.
	walked int
	// settled means that at is the key, even if it is an array.
	settled bool
}

// appendSortKey encodes what $sort would order doc by. Where the paths lead
// through an array, each element gives a key, and the one that sorts first counts.
// ({$meta: "sortKey"} would tell, but the optimizer leaves it empty or stale.)
func appendSortKey(dst []byte, sort []planner.SortField, doc bson.RawValue) ([]byte, error) {
	var room [4]sortCursor
	cursors := room[:0]
	for _, field := range sort {
		cursors = append(cursors, sortCursor{at: doc, rest: field.Path})
	}
	return appendLeastKey(dst, sort, cursors)
}

func appendLeastKey(dst []byte, sort []planner.SortField, cursors []sortCursor) ([]byte, error) {
	var inArray []int
	for i := range cursors {
		if !cursors[i].descend() {
			continue
		}
		if len(inArray) > 0 {
			first := inArray[0]
			if !slices.Equal(sort[first].Path[:cursors[first].walked], sort[i].Path[:cursors[i].walked]) {
				return nil, errParallelArrays
			}
		}
		inArray = append(inArray, i)
	}
	if len(inArray) == 0 {
		for i, c := range cursors {
			if sort[i].Descending {
				dst = value.AppendDescendingKey(dst, c.at)
			} else {
				dst = value.AppendKey(dst, c.at)
			}
		}
		return dst, nil
	}
	elements, _ := bson.RawArray(cursors[inArray[0]].at.Value).Values()
	if len(elements) == 0 {
		elements = []bson.RawValue{{Type: bson.TypeUndefined}}
	}
	var least []byte
	for _, element := range elements {
		inside := slices.Clone(cursors)
		for _, i := range inArray {
			inside[i].enter(element)
		}
		key, err := appendLeastKey(nil, sort, inside)
		if err != nil {
			return nil, err
		}
		if least == nil || bytes.Compare(key, least) < 0 {
			least = key
		}
	}
	return append(dst, least...), nil
}

// descend follows the path through documents, and reports whether an array stopped it.
func (c *sortCursor) descend() bool {
	for len(c.rest) > 0 && c.at.Type != bson.TypeArray {
		doc, _ := c.at.DocumentOK()
		c.at, c.rest, c.walked = doc.Lookup(c.rest[0]), c.rest[1:], c.walked+1
	}
	return c.at.Type == bson.TypeArray && !c.settled
}

func (c *sortCursor) enter(element bson.RawValue) {
	c.at, c.settled = element, len(c.rest) == 0
	if !c.settled && element.Type != bson.TypeEmbeddedDocument {
		c.at, c.rest = raw.Null, nil
	}
}
