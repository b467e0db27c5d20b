package planner

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// A document's place in the order comes from values that later stages can
// drop: its source's _id, the fields of a $sort, its index in an $unwind. So
// they travel in the field Carry, and the stages are rewritten to neither lose
// nor see it.

var carryIdentity = raw.Doc("$set", raw.D(Carry, raw.D("$mergeObjects", raw.D(CarryIdentity, "$_id"))))

// carryOrder sets a segment's stages and order, for a group that depends on the order.
func carryOrder(segment *Segment, stages []bson.Raw, term bson.D, rank int) error {
	c := carrier{}
	if !segment.Spread {
		c.stages = append(c.stages, carryIdentity)
	}
	if err := c.add(stages); err != nil {
		return err
	}
	visible := hideCarry(raw.Value(term))
	c.emit("$replaceWith", withField(visible, TermOrder, "$"+Carry))
	segment.Stages = c.stages
	segment.Order = &Order{Rank: rank, Sort: c.sort, Pushdown: c.pushdown()}
	return nil
}

type carrier struct {
	stages  []bson.Raw
	sort    []SortField
	unwinds int
}

func (c *carrier) emit(name string, spec any) { c.stages = append(c.stages, raw.Doc(name, spec)) }

func (c *carrier) add(stages []bson.Raw) error {
	for _, stage := range stages {
		name, spec := raw.First(stage)
		if name == "$redact" || mention(spec, []string{"$jsonSchema"}) != "" {
			return errors.New("the order of its input cannot be followed through $redact or $jsonSchema")
		}
		switch name {
		case "$sort":
			var inputs bson.D
			var err error
			if c.sort, inputs, err = parseSort(spec); err != nil {
				return err
			}
			// $set would merge a plain document into the fields of an earlier $sort.
			c.emit("$set", raw.D(Carry+"."+CarrySort, raw.D("$mergeObjects", inputs)))
		case "$unwind":
			c.unwind(spec)
		case "$project":
			c.project(hideCarry(spec))
		case "$replaceRoot", "$replaceWith":
			root := newRoot(name, spec)
			if root.IsZero() {
				return errMalformed
			}
			c.emit("$replaceWith", raw.D("$setField", raw.D("field", Carry, "input", hideCarry(root), "value", "$"+Carry)))
		case "$match":
			c.emit(name, hideCarryInQuery(spec))
		case "$lookup":
			c.emit(name, hideCarryIn(spec, "let"))
		case "$graphLookup":
			c.emit(name, hideCarryIn(spec, "startWith"))
		default:
			c.emit(name, hideCarry(spec))
		}
	}
	return nil
}

func unwindIndex(n int) string { return fmt.Sprintf("%s.u%d", CarryUnwound, n) }

func (c *carrier) unwind(spec bson.RawValue) {
	index := Carry + "." + unwindIndex(c.unwinds)
	c.unwinds++
	if own := text(spec, "includeArrayIndex"); own != "" {
		c.emit("$unwind", spec)
		c.emit("$set", raw.D(index, "$"+own))
		return
	}
	if spec.Type == bson.TypeString {
		spec = raw.Value(raw.D("path", spec))
	}
	c.emit("$unwind", withField(spec, "includeArrayIndex", index))
}

func (c *carrier) project(spec bson.RawValue) {
	// The flag of _id decides the kind of projection only when it stands alone.
	includes, onlyID := false, true
	for path, v := range assignments("$project", spec) {
		keeps, isFlag := flag("$project", v)
		if path != "_id" || !isFlag {
			includes, onlyID = keeps || !isFlag, false
		} else if onlyID {
			includes = keeps
		}
	}
	if includes {
		c.emit("$project", withField(spec, Carry, true))
	} else {
		c.emit("$project", spec)
	}
}

func (c *carrier) pushdown() bson.Raw {
	var keys bson.D
	for _, f := range c.sort {
		keys = append(keys, bson.E{Key: TermOrder + "." + CarrySort + "." + f.dotted(), Value: f.direction()})
	}
	keys = append(keys, bson.E{Key: TermOrder + "." + CarryIdentity, Value: 1})
	for n := range c.unwinds {
		keys = append(keys, bson.E{Key: TermOrder + "." + unwindIndex(n), Value: 1})
	}
	return raw.Doc("$sort", keys)
}

// hideCarry rewrites an expression so that the whole document comes without Carry.
func hideCarry(expression bson.RawValue) bson.RawValue {
	if whole, _ := expression.StringValueOK(); whole == "$$ROOT" || whole == "$$CURRENT" {
		return raw.Value(raw.D("$unsetField", raw.D("field", Carry, "input", whole)))
	}
	return mapChildren(expression, func(name string, child bson.RawValue) bson.RawValue {
		if name == "$literal" {
			return child
		}
		return hideCarry(child)
	})
}

func hideCarryIn(spec bson.RawValue, only string) bson.RawValue {
	return mapChildren(spec, func(name string, child bson.RawValue) bson.RawValue {
		if name == only {
			return hideCarry(child)
		}
		return child
	})
}

// hideCarryInQuery is hideCarry for a query, where "$$ROOT" is text outside of $expr.
func hideCarryInQuery(query bson.RawValue) bson.RawValue {
	return mapChildren(query, func(name string, child bson.RawValue) bson.RawValue {
		switch {
		case name == "$expr":
			return hideCarry(child)
		case query.Type == bson.TypeArray || slices.Contains([]string{"$and", "$or", "$nor"}, name):
			return hideCarryInQuery(child)
		}
		return child
	})
}

// mapChildren rewrites the fields of a document or the elements of an array.
func mapChildren(v bson.RawValue, rewrite func(string, bson.RawValue) bson.RawValue) bson.RawValue {
	if v.Type != bson.TypeEmbeddedDocument && v.Type != bson.TypeArray {
		return v
	}
	var doc bson.D
	for name, child := range raw.Children(v) {
		doc = append(doc, bson.E{Key: name, Value: rewrite(name, child)})
	}
	return bson.RawValue{Type: v.Type, Value: raw.Encode(doc)}
}
