package tests

import (
	"fmt"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// gauges is a view of hosts with high-churn fields, on an engine whose clock the test moves.
type gauges struct {
	*rig.Rig
	clock *clockwork.FakeClock
	runs  chan actors.Run
}

// gaugePipelines give the same rows in each mode.
var gaugePipelines = map[view.Mode]string{
	view.ModeIncremental: `[{"$project": {"name": 1, "cpu": 1, "net": 1}}]`,
	view.ModePartial: `[{"$group": {"_id": "$_id", "name": {"$first": "$name"}, "cpu": {"$first": "$cpu"}, "net": {"$first": "$net"}}},
		{"$match": {"$sampleRate": 1}}]`,
	view.ModeFull: `[{"$match": {"$sampleRate": 1}}, {"$project": {"name": 1, "cpu": 1, "net": 1}}]`,
}

func newGauges(t *testing.T, mode view.Mode, rules string, config actors.Config) gauges {
	g := gauges{Rig: rig.New(t), clock: clockwork.NewFakeClock(), runs: make(chan actors.Run, 100)}
	g.Insert("hosts", `{"_id": 1, "_part": "a", "name": "one", "cpu": 10, "net": {"bytes": 0}}`, `{"_id": 2, "_part": "a", "name": "two", "cpu": 20, "net": {"bytes": 0}}`)
	g.Insert(rig.Views, `{"_id": "v", "_part": "a", "collections": ["hosts"], "targetCollection": "v", "pipeline": `+gaugePipelines[mode]+`, `+rules+`}`)
	config.Clock, config.OnRun = g.clock, func(run actors.Run) { g.runs <- run }
	g.Start(config)
	g.awaitRun()
	require.Equal(t, mode, g.Status("v").Mode)
	return g
}

func (g gauges) awaitRun() actors.Run {
	ctx := g.Context()
	for {
		select {
		case run := <-g.runs:
			require.Equal(g.T, writer.Done, run.Outcome, run.Err)
			return run
		case <-time.After(20 * time.Millisecond):
			g.clock.Advance(5 * time.Millisecond) // Past debouncing and pacing, and far from any interval.
		case <-ctx.Done():
			require.NoError(g.T, ctx.Err())
		}
	}
}

// set changes a host, and returns how many rows the run wrote.
func (g gauges) set(id int, fields string) int {
	g.Update("hosts", fmt.Sprintf(`{"_id": %d}`, id), `{"$set": `+fields+`}`)
	return g.awaitRun().Rows
}

func (g gauges) stored(id int, path ...string) float64 {
	row, err := g.DB.Collection("v").FindOne(g.Context(), raw.D("_id.id", id)).Raw()
	require.NoError(g.T, err)
	return row.Lookup(path...).AsFloat64()
}

func TestCoalesce(t *testing.T) {
	for mode := range gaugePipelines {
		t.Run(string(mode), func(t *testing.T) {
			g := newGauges(t, mode, `"coalesce": {"cpu": {"minDelta": 5, "minIntervalMs": 60000}, "net.bytes": {"follows": "cpu"}}`, actors.Config{})
			seq := g.Status("v").Seq
			require.Zero(t, g.set(1, `{"cpu": 12, "net.bytes": 1000}`))
			require.Zero(t, g.set(1, `{"cpu": 14.5}`))
			require.Equal(t, seq, g.Status("v").Seq)

			require.Equal(t, 1, g.set(1, `{"cpu": 15}`), "the distance is from the stored value")
			require.Equal(t, []float64{15, 1000}, []float64{g.stored(1, "cpu"), g.stored(1, "net", "bytes")})

			require.Zero(t, g.set(2, `{"cpu": 21}`))
			require.Equal(t, 1, g.set(2, `{"name": "second"}`))
			require.InDelta(t, 21, g.stored(2, "cpu"), 0, "another change carries the held value along")

			require.Zero(t, g.set(2, `{"cpu": 22}`))
			require.Zero(t, g.set(2, `{"cpu": 21}`), "back at the stored value")
			require.Zero(t, g.set(1, `{"cpu": "n/a"}`))
			g.clock.Advance(time.Minute)
			require.Equal(t, 1, g.awaitRun().Rows)
			require.NoError(t, g.Oracle.Check(g.Context(), view.Named("v")))
		})
	}
}

func TestHeldValuesAreWrittenInTheEnd(t *testing.T) {
	for name, end := range map[string]func(gauges){
		"a wait":  func(g gauges) { g.Settle() },
		"a drain": func(g gauges) { require.NoError(g.T, g.Engine.Stop(g.Context())) },
		"a restart after the position was stored": func(g gauges) {
			g.Engine.Close()
			require.InDelta(g.T, 10, g.stored(1, "cpu"), 0)
			g.Start(actors.Config{})
			g.Settle()
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGauges(t, view.ModeIncremental, `"volatile": {"fields": ["cpu"]}`, actors.Config{})
			require.Zero(t, g.set(1, `{"cpu": 11}`))
			require.Equal(t, 1, g.set(2, `{"name": "second"}`))
			end(g)
			require.NoError(t, g.Oracle.Check(g.Context(), view.Named("v")))
		})
	}
}

func TestDependantsReadTheStoredValue(t *testing.T) {
	g := newGauges(t, view.ModeIncremental, `"coalesce": {"cpu": {}}`, actors.Config{})
	g.Insert(rig.Views, `{"_id": "load", "_part": "a", "collections": ["v"], "targetCollection": "load", "pipeline": [{"$group": {"_id": null, "cpu": {"$sum": "$cpu"}}}]}`)
	g.awaitRun()
	require.Zero(t, g.set(1, `{"cpu": 500}`))
	require.NoError(t, g.Oracle.Check(g.Context(), view.Named("load")))
	g.clock.Advance(view.DefaultHold)
	require.Equal(t, 1, g.awaitRun().Rows)
	require.Equal(t, view.ModeIncremental, g.awaitRun().Mode)
	state, err := g.Oracle.Stored(g.Context(), view.Named("load"), bson.Timestamp{})
	require.NoError(t, err)
	require.Equal(t, []bson.Raw{raw.Doc("_id", nil, "cpu", 520)}, state.Rows)
}

func TestMalformedChurnRules(t *testing.T) {
	for rules, cause := range map[string]string{
		`"coalesce": ["cpu"]`:                                    "coalesce must map",
		`"coalesce": {"cpu": {"mindelta": 1}}`:                   `unknown field "mindelta"`,
		`"coalesce": {"cpu": {"minDelta": -1}}`:                  "above zero",
		`"coalesce": {"cpu": {"minIntervalMs": "15s"}}`:          "whole milliseconds",
		`"coalesce": {"net": {"follows": "cpu"}}`:                "follows must",
		`"volatile": {"fields": "cpu"}`:                          "must be an array",
		`"volatile": {"fields": ["_id.x"]}`:                      "other than _id",
		`"coalesce": {"a": {}}, "volatile": {"fields": ["a.b"]}`: "twice",
	} {
		var doc bson.Raw
		require.NoError(t, bson.UnmarshalExtJSON([]byte(`{"_id": "v", "_part": "a", "collections": ["s"], "targetCollection": "v", "pipeline": [], `+rules+`}`), false, &doc))
		_, err := view.Layout{}.ParseDefinition(doc)
		require.ErrorContains(t, err, cause)
	}
}

func TestAVolatileFieldThatAppearsOrDisappearsIsCommitted(t *testing.T) {
	g := newGauges(t, view.ModeIncremental, `"volatile": {"fields": ["cpu"]}`, actors.Config{})
	g.Update("hosts", `{"_id": 1}`, `{"$unset": {"cpu": 1}}`)
	require.Equal(t, 1, g.awaitRun().Rows)
	require.Equal(t, 1, g.set(1, `{"cpu": 4}`))
	require.Zero(t, g.set(1, `{"cpu": 5}`))
}
