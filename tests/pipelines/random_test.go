package pipelines

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

var (
	duration  = flag.Duration("pipelines.for", 0, "draw cases for this long, in place of -pipelines.cases")
	caseCount = flag.Int("pipelines.cases", 8, "the number of cases to draw")
	firstSeed = flag.Uint64("pipelines.seed", 1, "the seed of the first case, from which the others count up; 0 picks one")
)

// TestRandomPipelines draws views and a history for each seed. Every committed
// state must be the server's result at its asOf, and come from an incremental run.
//
//	go test ./tests/pipelines -run RandomPipelines -v -timeout 0 -pipelines.for 1h -pipelines.seed 0
func TestRandomPipelines(t *testing.T) {
	seed := *firstSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1<<48)
	}
	require.NoError(t, flag.Set("rapid.checks", "1"))
	require.NoError(t, flag.Set("rapid.nofailfile", "true"))
	cases := 0
	for start := time.Now(); time.Since(start) < *duration || *duration == 0 && cases < *caseCount; cases++ {
		own := fmt.Sprint(seed + uint64(cases))
		require.NoError(t, flag.Set("rapid.seed", own))
		t.Run("seed="+own, func(t *testing.T) {
			rapid.Check(t, func(rt *rapid.T) { rapid.Custom(drawScenario).Draw(rt, "scenario").run(caseT{t, rt}) })
		})
	}
	t.Logf("%d cases from seed %d", cases, seed)
}

// caseT makes failures and cleanups those of one case, so that rapid can shrink it.
type caseT struct {
	testing.TB
	drawn *rapid.T
}

func (c caseT) Cleanup(f func())                  { c.drawn.Cleanup(f) }
func (c caseT) Errorf(format string, args ...any) { c.drawn.Errorf(format, args...) }
func (c caseT) FailNow()                          { c.drawn.FailNow() }

// drawnView is a view, and what to expect of it.
type drawnView struct {
	name, partition string
	collections     []string
	pipeline        string
	mode            view.Mode
	// unkeyed means that the view has a join that no key narrows, and followsUnkeyed that one upstream has.
	unkeyed, followsUnkeyed bool
	// reference gives the rows from the collections in referenceReads. For a view
	// that only follows another, it is both pipelines in one, over the sources.
	reference      []string
	referenceReads []string
}

type scenario struct {
	budget  int64
	seed    []string
	views   []drawnView
	history []burst
}

// GoString is how rapid shows a failed case.
func (s scenario) GoString() string {
	lines := append([]string{fmt.Sprint("budget ", s.budget)}, s.seed...)
	for _, v := range s.views {
		lines = append(lines, fmt.Sprintf("view %s on %v: %s", v.name, v.collections, v.pipeline))
	}
	for i, b := range s.history {
		lines = append(lines, fmt.Sprintf("burst %d, transaction %t: %s", i, b.transaction, strings.Join(b.commands, " ")))
	}
	return strings.Join(lines, "\n")
}

func drawScenario(t *rapid.T) scenario {
	s := scenario{budget: pick[int64](t, 0, 0, 1, 20_000)}
	sizes := map[string]int{}
	for _, source := range sources {
		if sizes[source] = smallSource; source == "a" && oneIn(t, 4) {
			sizes[source] = largeSource
		}
		s.seed = append(s.seed, drawInsert(t, source, sizes[source]-upTo(t, 4)))
	}
	for i := range 8 {
		drawn := newSketch(t, pick(t, "a", "a", "a", "b"), sizes)
		drawn.extend(4)
		drawn.finish()
		v := drawn.view(fmt.Sprint("v", i))
		s.views = append(s.views, v)
		if oneIn(t, 5) {
			twin := v
			twin.partition = "q"
			s.views = append(s.views, twin)
		}
		if drawn.rows <= 40 && oneIn(t, 5) {
			s.views = append(s.views, drawJoiner(t, v))
		}
		for oneIn(t, 4) {
			v, drawn = drawFollower(t, v, drawn.rows, sizes)
			s.views = append(s.views, v)
		}
	}
	s.history = drawHistory(t, sizes)
	return s
}

func (s *sketch) view(name string) drawnView {
	v := drawnView{name: name, partition: "p", pipeline: s.String(), mode: view.ModeIncremental, unkeyed: s.unkeyed, reference: s.stages}
	for _, source := range s.reads {
		if !slices.Contains(v.collections, source) {
			v.collections = append(v.collections, source)
		}
	}
	if v.referenceReads = v.collections; s.partial {
		v.mode = view.ModePartial
	}
	return v
}

// drawFollower draws a view over another's target, which at times also joins the sources.
func drawFollower(t *rapid.T, upstream drawnView, rows int, sizes map[string]int) (drawnView, *sketch) {
	s := &sketch{t: t, reads: []string{upstream.name}, rows: rows}
	if oneIn(t, 3) {
		s.sizes = sizes
	}
	s.add(`{"$replaceWith": {"k": "$k", "g": "$g", "n": "$n", "o": "$o", "items": "$items"}}`)
	s.extend(3)
	s.finish()
	v := s.view(upstream.name + "f")
	v.followsUnkeyed = upstream.unkeyed || upstream.followsUnkeyed
	if len(v.collections) == 1 {
		v.reference, v.referenceReads = slices.Concat(upstream.reference, s.stages), upstream.referenceReads
	}
	return v, s
}

// drawJoiner draws a view of a source that joins another view's rows.
func drawJoiner(t *rapid.T, upstream drawnView) drawnView {
	s := newSketch(t, "b", map[string]int{upstream.name: smallSource})
	s.rows = smallSource
	s.join()
	s.sizes = nil
	s.extend(2)
	s.finish()
	v := s.view(upstream.name + "j")
	v.followsUnkeyed = upstream.unkeyed
	return v
}

func (v drawnView) id() string { return v.partition + "." + v.name }

func (s scenario) run(t testing.TB) {
	r := rig.New(t)
	for _, command := range s.seed {
		r.Command(command)
	}
	for _, v := range s.views {
		r.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, "_part": %q, "collections": ["%s"], "targetCollection": %q, "pipeline": %s}`,
			v.id(), v.partition, strings.Join(v.collections, `", "`), v.name, v.pipeline))
	}
	a := newAuditor(r, s.views)
	r.Start(actors.Config{StateBudget: s.budget, SharedSources: []string{sharedSource}})
	a.audit("the first build")
	r.TakeRuns()
	for i, b := range s.history {
		b.apply(r)
		when := fmt.Sprint("burst ", i)
		a.audit(when)
		s.requireIncremental(r, when)
	}
}

func (b burst) apply(r *rig.Rig) {
	write := func(ctx context.Context) (any, error) {
		for _, command := range b.commands {
			if err := r.DB.RunCommand(ctx, mongotest.Doc(r.T, command)).Err(); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
	require.NoError(r.T, r.DB.Client().UseSession(r.Context(), func(ctx context.Context) (err error) {
		if b.transaction {
			_, err = mongo.SessionFromContext(ctx).WithTransaction(ctx, write)
		} else {
			_, err = write(ctx)
		}
		return err
	}))
}

// requireIncremental allows a full run only after a change that a join without a key says reaches everything.
func (s scenario) requireIncremental(r *rig.Rig, when string) {
	excused := map[view.ID]bool{}
	for _, run := range r.TakeRuns() {
		v := s.views[slices.IndexFunc(s.views, func(v drawnView) bool { return view.Named(v.id()) == run.View })]
		switch {
		case run.Outcome == writer.Done && (run.Mode == v.mode || excused[run.View]):
			delete(excused, run.View)
		case run.Outcome == writer.FellBack && v.unkeyed && strings.Contains(run.Err.Error(), "no key tells"):
			excused[run.View] = true
		case run.Outcome == writer.Done && v.followsUnkeyed && strings.Contains(run.Reason, "upstream"):
		default:
			require.Failf(r.T, "a run was not incremental", "%s, view %s: %+v\n%s", when, v.id(), run.Report, v.pipeline)
		}
	}
}
