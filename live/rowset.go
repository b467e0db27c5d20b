package live

import (
	"bytes"
	"slices"
)

// rowSet is the rows of some topics at one moment. It is never changed.
type rowSet struct {
	byName map[string]heldRow
	// drifted names those that have a drift.
	drifted []string
}

type heldRow struct {
	row *Row
	// drift is what a subscriber may have merged into it, or nil.
	drift *drift
}

var noRows = &rowSet{}

// rowSets saves work when many members have the rows of one topic, as they go
// through a new generation together. It must be emptied when a topic changes.
type rowSets struct {
	ofTopic map[*topic]*rowSet
	changes map[[2]*rowSet]Update
}

// union returns the rows that are in any of the topics.
func (c *rowSets) union(topics []*topic) *rowSet {
	filled := slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return len(t.entries) == 0 })
	if len(filled) == 0 {
		return noRows
	} else if len(filled) == 1 && c.ofTopic[filled[0]] != nil {
		return c.ofTopic[filled[0]]
	}
	rows := &rowSet{byName: make(map[string]heldRow, len(filled[0].entries))}
	for _, t := range filled {
		for e := range t.entries {
			if _, seen := rows.byName[e.row.name]; !seen && e.drift != nil {
				rows.drifted = append(rows.drifted, e.row.name)
			}
			rows.byName[e.row.name] = heldRow{e.row, e.drift}
		}
	}
	if len(filled) == 1 {
		if c.ofTopic == nil {
			c.ofTopic = map[*topic]*rowSet{}
		}
		c.ofTopic[filled[0]] = rows
	}
	return rows
}

// change returns the rows of the update from one set to another.
func (c *rowSets) change(from, to *rowSet) Update {
	update, known := c.changes[[2]*rowSet{from, to}]
	if known {
		return update
	}
	for name, now := range to.byName {
		before, had := from.byName[name]
		if !had || before.row != now.row && (before.drift != nil || !bytes.Equal(before.row.result, now.row.result)) {
			update.Changed = append(update.Changed, now.row)
		}
	}
	for name, before := range from.byName {
		if _, kept := to.byName[name]; !kept {
			update.Removed = append(update.Removed, before.row)
		}
	}
	slices.SortFunc(update.Changed, byName)
	slices.SortFunc(update.Removed, byName)
	if c.changes == nil {
		c.changes = map[[2]*rowSet]Update{}
	}
	c.changes[[2]*rowSet{from, to}] = update
	return update
}
