package planner_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// viewOver returns a view whose target has its name.
func viewOver(name string, sources ...string) planner.View {
	return planner.View{
		Definition: view.Definition{ID: view.Named(name), Target: name},
		Plan:       &planner.Plan{Query: guard.Query{Sources: sources}},
	}
}

func arranged(outside func(string) []view.ID, views ...planner.View) map[string]*planner.View {
	byName := map[string]*planner.View{}
	for _, v := range planner.Arrange(views, outside) {
		byName[v.ID.String()] = v
	}
	return byName
}

func TestArrangeFindsTheOrderAndTheCyclesOfAnyGraph(t *testing.T) {
	names := []string{"a", "b", "c", "d", "e", "f"}
	rapid.Check(t, func(t *rapid.T) {
		sources := map[string][]string{}
		var views []planner.View
		for _, name := range names {
			sources[name] = rapid.SliceOfNDistinct(rapid.SampledFrom(append([]string{"plain", "other"}, names...)), 1, 2, rapid.ID).Draw(t, name)
			views = append(views, viewOver(name, sources[name]...))
		}
		var reaches func(from, to string, hops int) bool
		reaches = func(from, to string, hops int) bool {
			return hops > 0 && slices.ContainsFunc(sources[from], func(next string) bool { return next == to || reaches(next, to, hops-1) })
		}
		var earlier []view.ID
		for _, v := range planner.Arrange(views, nil) {
			require.Equal(t, reaches(v.Target, v.Target, len(names)), v.Cyclic, v.ID)
			var want []planner.Upstream
			for _, source := range sources[v.Target] {
				if !v.Cyclic && slices.Contains(names, source) {
					want = append(want, planner.Upstream{ID: view.Named(source), Target: source})
					require.Contains(t, earlier, view.Named(source))
				}
			}
			require.Equal(t, want, v.Upstream)
			require.Equal(t, len(want) == len(sources[v.Target]), v.Follower)
			earlier = append(earlier, v.ID)
		}
		require.Len(t, earlier, len(names))
	})
}

func TestArrangeGivesATargetToItsFirstView(t *testing.T) {
	first, second := viewOver("totals", "plain"), viewOver("second", "plain")
	second.Target = "totals"
	given := []planner.View{viewOver("reader", "totals"), first, second}
	views := arranged(nil, given...)
	require.True(t, views["totals"].Runs())
	require.ErrorContains(t, views["second"].Fault, "the view totals of the same partition")
	require.Equal(t, []planner.Upstream{{ID: first.ID, Target: "totals"}}, views["reader"].Upstream)
	require.NoError(t, given[2].Fault, "the caller's views are not changed")
}

func TestAViewThatCannotRunStaysUpstreamAndMakesNoCycle(t *testing.T) {
	broken := viewOver("broken")
	broken.Plan, broken.Fault = nil, errors.New("malformed")
	views := arranged(nil, broken, viewOver("reader", "broken"))
	require.True(t, views["reader"].Runs())
	require.Equal(t, []planner.Upstream{{ID: broken.ID, Target: "broken"}}, views["reader"].Upstream)
}

func TestAViewFollowsNoPausedViewAndNoneOfAnotherPartition(t *testing.T) {
	paused := viewOver("paused", "plain")
	paused.Paused = true
	outside := func(collection string) []view.ID {
		if collection != "shared" {
			return nil
		}
		return []view.ID{view.Named("y"), view.Named("x")}
	}
	views := arranged(outside, paused, viewOver("after", "paused"), viewOver("shared", "plain"), viewOver("across", "shared"))
	require.False(t, views["after"].Follower)
	require.False(t, views["across"].Follower)
	require.Equal(t, "[{shared shared} {x shared} {y shared}]", fmt.Sprint(views["across"].Upstream))
}
