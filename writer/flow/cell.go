package flow

import (
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner"
)

// maxCellBytes bounds one group. Its row could not pass through the server anyway.
const maxCellBytes = 96 << 20

var errGroupTooLarge = errors.New("one group is too large to keep in memory")

// term is one document of a group's input.
type term struct {
	// segment is the position, in the group's input, of the segment that gave it.
	segment int
	doc     bson.Raw
}

func (t term) key() bson.RawValue {
	if key := t.doc.Lookup(planner.TermKey); !key.IsZero() {
		return key
	}
	return raw.Null
}

// cell is the state of one key of a group.
type cell struct {
	keys         fold.Spellings
	accumulators []fold.Accumulator
}

func newCell(plan *planner.Group) *cell {
	c := &cell{accumulators: make([]fold.Accumulator, len(plan.Outputs))}
	for i, output := range plan.Outputs {
		c.accumulators[i] = fold.New(output.Spec)
	}
	return c
}

// size estimates the heap that the cell holds, with its entry in the map.
func (c *cell) size(key string) int64 {
	const ownFields, mapEntry, perAccumulator = 96, 48, 16
	bytes := ownFields + mapEntry + len(key) + c.keys.Size()
	for _, a := range c.accumulators {
		bytes += perAccumulator + a.Size()
	}
	return int64(bytes)
}

// row returns the cell's row, or nil if it has none.
func (c *cell) row(plan *planner.Group) (bson.Raw, error) {
	key := raw.Null
	if !c.keys.Empty() {
		key = c.keys.Value()
	} else if !plan.Always {
		return nil, nil
	}
	start, row := bsoncore.AppendDocumentStart(make([]byte, 0, 64))
	row = raw.Append(row, "_id", key)
	for i, a := range c.accumulators {
		v, err := a.Result()
		if err != nil {
			return nil, err
		}
		row = raw.Append(row, plan.Outputs[i].Name, v)
	}
	return bsoncore.AppendDocumentEnd(row, start)
}

func (g *group) add(c *cell, t term) error {
	// A group of leaders is never shown all of its terms, so it cannot count them.
	if !g.plan.Always {
		c.keys.Add(t.key())
	}
	return g.eachInput(t, func(i int, input fold.Term) error {
		c.accumulators[i].Add(input)
		return nil
	})
}

func (g *group) remove(c *cell, t term) error {
	if !g.plan.Always {
		if err := c.keys.Remove(t.key()); err != nil {
			return err
		}
	}
	return g.eachInput(t, func(i int, input fold.Term) error { return c.accumulators[i].Remove(input) })
}

// eachInput visits what a term brings to each accumulator.
func (g *group) eachInput(t term, visit func(output int, input fold.Term) error) (err error) {
	g.order = g.order[:0]
	if order := g.plan.Input[t.segment].Order; order != nil {
		if g.order, err = appendOrder(g.order, order, t.segment, t.doc); err != nil {
			return err
		}
	}
	for i := range g.plan.Outputs {
		output := &g.plan.Outputs[i]
		input := fold.Term{Value: t.doc.Lookup(output.Argument), Order: g.order}
		if output.SortBy != nil {
			if input.Order, err = sortByKey(output.SortBy, t.doc.Lookup(output.SortArgument)); err != nil {
				return err
			}
			input.Order = append(input.Order, g.order...)
		}
		if err := visit(i, input); err != nil {
			return err
		}
	}
	return nil
}
