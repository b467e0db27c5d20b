package flow

import (
	"context"
	"errors"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

// group is the state of a planner.Group.
type group struct {
	plan  *planner.Group
	cells map[string]*cell
	// complete means that a key without a cell has no terms. Otherwise it may have been evicted.
	complete bool
	size     int64
	// order is a buffer for the current term's order.
	order []byte
}

// keep stores a cell that is not in the group at present.
func (g *group) keep(key string, c *cell) error {
	if c.keys.Empty() && !g.plan.Always {
		return nil
	}
	size := c.size(key)
	if size > maxCellBytes {
		return errGroupTooLarge
	}
	g.cells[key] = c
	g.size += size
	return nil
}

// take removes and returns a key's cell, or nil.
func (g *group) take(key string) *cell {
	c := g.cells[key]
	if c != nil {
		delete(g.cells, key)
		g.size -= c.size(key)
	}
	return c
}

// evict drops cells at random until that many bytes are free.
func (g *group) evict(bytes int64) {
	target := g.size - bytes
	for key := range g.cells {
		if g.take(key); g.size <= target {
			break
		}
	}
	// A map does not shrink, so the cells that stay move to a new one.
	g.cells, g.complete = maps.Collect(maps.All(g.cells)), false
	if len(g.cells) == 0 {
		g.size = 0
	}
}

// keyChange is what one step does to one key.
type keyChange struct {
	key            bson.RawValue
	removed, added []term
	// before and after are the key's rows, nil where it has none.
	before, after bson.Raw
	// evicted means that there was no cell from which to tell before.
	evicted bool
}

// advanceGroup returns the change of a group's rows.
func (s *step) advanceGroup(ctx context.Context, plan *planner.Group) (Delta, error) {
	if delta, ok := s.done[plan]; ok {
		return delta, nil
	}
	changes, err := s.changedKeys(ctx, plan)
	if err != nil {
		return Delta{}, err
	}
	g, stale := s.group(plan), map[string]*keyChange{}
	for key, change := range changes {
		if err := g.apply(key, change); errors.Is(err, fold.ErrExhausted) {
			stale[key] = change
		} else if err != nil {
			return Delta{}, err
		}
	}
	if len(stale) > 0 {
		if err := s.reload(ctx, g, stale); err != nil {
			return Delta{}, err
		}
	}
	var delta Delta
	for _, change := range changes {
		if slices.Equal(change.before, change.after) {
			continue
		}
		if change.before != nil {
			delta.Removed = append(delta.Removed, change.before)
		}
		if change.after != nil {
			delta.Added = append(delta.Added, change.after)
		}
	}
	s.done[plan] = delta
	return delta, nil
}

func (s *step) changedKeys(ctx context.Context, plan *planner.Group) (map[string]*keyChange, error) {
	changes := map[string]*keyChange{}
	changeOf := func(t term) *keyChange {
		key := value.Key(t.key())
		if changes[key] == nil {
			changes[key] = &keyChange{key: t.key()}
		}
		return changes[key]
	}
	for i, segment := range plan.Input {
		delta, err := s.segment(ctx, segment)
		if err != nil {
			return nil, err
		}
		for _, doc := range delta.Removed {
			change := changeOf(term{i, doc})
			change.removed = append(change.removed, term{i, doc})
		}
		for _, doc := range delta.Added {
			change := changeOf(term{i, doc})
			change.added = append(change.added, term{i, doc})
		}
	}
	return changes, nil
}

// apply folds a change into its cell. It gives fold.ErrExhausted, and leaves no
// cell, if what is in memory cannot tell the new row.
func (g *group) apply(key string, change *keyChange) (err error) {
	c := g.take(key)
	if c == nil && !g.complete {
		change.evicted = true
		return fold.ErrExhausted
	} else if c == nil {
		c = newCell(g.plan)
	}
	if change.before, err = c.row(g.plan); err != nil {
		return err
	}
	for _, t := range change.added {
		if err := g.add(c, t); err != nil {
			return err
		}
	}
	for _, t := range change.removed {
		if err := g.remove(c, t); err != nil {
			return err
		}
	}
	if change.after, err = c.row(g.plan); err != nil {
		return err
	}
	return g.keep(key, c)
}

// reload reads the terms of some keys again, at the new time. The old row of an
// evicted key is those terms with the change undone.
func (s *step) reload(ctx context.Context, g *group, stale map[string]*keyChange) error {
	type cells struct {
		before, after *cell
		added         []multiset // By segment.
	}
	var only narrowing
	reloads := make(map[string]cells, len(stale))
	for key, change := range stale {
		r := cells{before: newCell(g.plan), after: newCell(g.plan), added: make([]multiset, len(g.plan.Input))}
		for _, t := range change.added {
			if r.added[t.segment] == nil {
				r.added[t.segment] = multiset{}
			}
			r.added[t.segment][string(t.doc)]++
		}
		reloads[key] = r
		only.keys, only.leading = append(only.keys, change.key), leadingTerms(g.plan, len(change.added))
	}
	end, err := s.end(ctx)
	if err != nil {
		return err
	}
	err = s.scanTerms(ctx, g.plan, end, only, func(t term) error {
		key := value.Key(t.key())
		r, wanted := reloads[key]
		if !wanted {
			return nil
		}
		if stale[key].evicted && !r.added[t.segment].take(t.doc) {
			if err := g.add(r.before, t); err != nil {
				return err
			}
		}
		return g.add(r.after, t)
	})
	if err != nil {
		return err
	}
	for key, change := range stale {
		if err := g.finishReload(key, change, reloads[key].before, reloads[key].after); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) finishReload(key string, change *keyChange, before, after *cell) (err error) {
	if change.evicted {
		for _, t := range change.removed {
			if err := g.add(before, t); err != nil {
				return err
			}
		}
		if change.before, err = before.row(g.plan); err != nil {
			return err
		}
	}
	if change.after, err = after.row(g.plan); err != nil {
		return err
	}
	return g.keep(key, after)
}
