package flow

import (
	"context"
	"maps"
	"math"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
)

// scanGroup streams a group's rows, and builds the group if it is not all in memory.
func (s *State) scanGroup(ctx context.Context, g *group, at bson.Timestamp, visit func(bson.Raw) error) error {
	if g.complete {
		return g.eachRow(visit)
	}
	// The terms are kept on disk, in case the groups do not fit in one round.
	terms := make([]spool.Spool, len(g.plan.Input))
	defer func() {
		for i := range terms {
			terms[i].Close()
		}
	}()
	r := s.newRound(g, 0, math.MaxUint64)
	err := s.scanTerms(ctx, g.plan, at, narrowing{leading: leadingTerms(g.plan, 0)}, func(t term) error {
		if err := terms[t.segment].Add(t.doc); err != nil {
			return err
		}
		return r.fold(t)
	})
	for err == nil {
		if err = g.eachRow(visit); err != nil || r.last == math.MaxUint64 {
			break
		}
		first := r.last + 1
		r = s.newRound(g, first, first+min(r.last-r.first, math.MaxUint64-first))
		for i := 0; i < len(terms) && err == nil; i++ {
			err = terms[i].Each(func(doc bson.Raw) error { return r.fold(term{i, doc}) })
		}
		if err == nil {
			err = ctx.Err()
		}
	}
	g.complete = err == nil && r.first == 0
	return err
}

func (s *State) scanTerms(ctx context.Context, plan *planner.Group, at bson.Timestamp, only narrowing, visit func(term) error) error {
	for i, segment := range plan.Input {
		if err := s.scanSegment(ctx, segment, at, only, func(doc bson.Raw) error { return visit(term{i, doc}) }); err != nil {
			return err
		}
	}
	return nil
}

func (g *group) eachRow(visit func(bson.Raw) error) error {
	if g.plan.Always && len(g.cells) == 0 {
		if err := g.keep(value.Key(raw.Null), newCell(g.plan)); err != nil {
			return err
		}
	}
	// Giving a result can settle an accumulator, which changes its size.
	for key, c := range g.cells {
		g.size -= c.size(key)
		row, err := c.row(g.plan)
		if g.size += c.size(key); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return nil
}

// round folds the keys whose hashes lie in a range, and halves the range
// whenever the budget is spent. The next round takes up what it left.
type round struct {
	state       *State
	group       *group
	first, last uint64
	// checked is the group's size when the budget was last asked.
	checked int64
	key     []byte
}

func (s *State) newRound(g *group, first, last uint64) *round {
	g.cells, g.size = map[string]*cell{}, 0
	return &round{state: s, group: g, first: first, last: last}
}

func (r *round) fold(t term) error {
	r.key = value.AppendKey(r.key[:0], t.key())
	if hash := xxhash.Sum64(r.key); hash < r.first || hash > r.last {
		return nil
	}
	g := r.group
	c := g.cells[string(r.key)]
	if c == nil {
		c = newCell(g.plan)
		g.cells[string(r.key)] = c
		g.size += c.size(string(r.key))
	}
	before := c.size("")
	if err := g.add(c, t); err != nil {
		return err
	}
	after := c.size("")
	if after > maxCellBytes {
		return errGroupTooLarge
	}
	const checkEvery = 256 << 10
	if g.size += after - before; g.size > r.checked+checkEvery {
		r.fitBudget()
	}
	return nil
}

func (r *round) fitBudget() {
	g, budget := r.group, r.state.budget
	r.state.account()
	if !budget.reclaim(r.state.size()) && g.size > budget.workingRoom() && len(g.cells) > 1 {
		r.last = r.first + (r.last-r.first)/2
		for key := range g.cells {
			if xxhash.Sum64String(key) > r.last {
				g.take(key)
			}
		}
		g.cells = maps.Collect(maps.All(g.cells))
	}
	r.checked = g.size
}
