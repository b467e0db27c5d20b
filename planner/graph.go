package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/actorview/actorview/view"
)

// View is a definition with its plan and its place among the other views.
// Once arranged it is never changed.
type View struct {
	view.Definition
	// Plan is nil if the definition is malformed or refused.
	Plan *Plan
	// Fault is why the view cannot run at all.
	Fault error
	// Cyclic means that the view depends on itself.
	Cyclic bool
	// Upstream are the views whose targets it reads.
	Upstream []Upstream
	// Follower means that it reads nothing but the targets of running views of
	// its own partition, so it takes its changes from their runs.
	Follower bool
}

// Upstream is a view that another one reads.
type Upstream struct {
	ID     view.ID
	Target string
}

// Runs reports whether the view is to be kept up to date.
func (v *View) Runs() bool { return v.Fault == nil && !v.Cyclic && !v.Paused }

// Hash is the status field "definition" of rows that this view gave.
func (v *View) Hash() string {
	sum := sha256.Sum256(slices.Concat(v.Plan.Hash[:], v.Fields))
	return hex.EncodeToString(sum[:16])
}

// Lateness tells from their stored statuses which of two views came to a target
// first: the one with the lower number, from 0 to 3.
func (v *View) Lateness(status view.Status) int {
	switch {
	case v.Plan != nil && status.Definition == v.Hash(): // It has written there as it is.
		return 0
	case status.State == view.StateOK:
		return 1
	case !status.Generation.IsZero():
		return 2
	}
	return 3
}

// Same reports whether the rows and state kept for one view serve the other.
func (v *View) Same(other *View) bool {
	return slices.Equal(v.Fields, other.Fields) && fmt.Sprint(v.Fault) == fmt.Sprint(other.Fault) &&
		(v.Plan == nil || other.Plan == nil || v.Plan.Hash == other.Plan.Hash) &&
		v.Cyclic == other.Cyclic && v.Follower == other.Follower && slices.Equal(v.Upstream, other.Upstream)
}

// Arrange places the views of one partition, given oldest first, and returns
// them in topological order. outside lists the views of other partitions that
// write a collection; it is nil unless these views read whole collections.
func Arrange(views []View, outside func(collection string) []view.ID) []*View {
	g := graph{writers: map[string]*View{}, marks: map[*View]*mark{}, outside: outside}
	placed := make([]*View, len(views))
	for i, v := range views {
		placed[i] = &v
		if first, taken := g.writers[v.Target]; taken && v.Fault == nil {
			v.Fault = fmt.Errorf("the view %s of the same partition already writes to %q; choose another targetCollection", first.ID, v.Target)
		} else if !taken && v.Target != "" {
			g.writers[v.Target] = &v
		}
	}
	for _, v := range placed {
		if g.marks[v] == nil {
			g.visit(v)
		}
	}
	return g.order
}

// graph finds cycles and a topological order at once, by Tarjan's algorithm.
type graph struct {
	writers map[string]*View
	outside func(string) []view.ID
	marks   map[*View]*mark
	stack   []*View
	order   []*View
}

type mark struct {
	index, low int
	onStack    bool
}

func (g *graph) visit(v *View) {
	m := &mark{index: len(g.marks), low: len(g.marks), onStack: true}
	g.marks[v] = m
	bottom := len(g.stack)
	g.stack = append(g.stack, v)
	for _, upstream := range g.link(v) {
		if g.marks[upstream] == nil {
			g.visit(upstream)
		}
		if other := g.marks[upstream]; other.onStack {
			m.low = min(m.low, other.low)
		}
		v.Cyclic = v.Cyclic || upstream == v
	}
	if m.low < m.index {
		return
	}
	component := g.stack[bottom:]
	for _, member := range component {
		g.marks[member].onStack = false
		if member.Cyclic = member.Cyclic || len(component) > 1; member.Cyclic {
			member.Upstream, member.Follower = nil, false
		}
	}
	g.order, g.stack = append(g.order, component...), g.stack[:bottom]
}

// link sets the view's Upstream and Follower, and returns its upstream views of the same partition.
func (g *graph) link(v *View) (local []*View) {
	if v.Fault != nil {
		return nil
	}
	v.Follower = !v.Paused
	for _, source := range v.Plan.Query.Sources {
		writer := g.writers[source]
		if writer != nil {
			local, v.Upstream = append(local, writer), append(v.Upstream, Upstream{writer.ID, source})
		}
		var others []view.ID
		if g.outside != nil {
			others = g.outside(source)
			slices.SortFunc(others, func(a, b view.ID) int { return strings.Compare(a.String(), b.String()) })
		}
		for _, id := range others {
			v.Upstream = append(v.Upstream, Upstream{id, source})
		}
		v.Follower = v.Follower && writer != nil && !writer.Paused && len(others) == 0
	}
	return local
}
