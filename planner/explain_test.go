package planner_test

import (
	"testing"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

var catalog = guard.Catalog{"log": {Capped: true}, "readings": {TimeSeries: true}}

func plan(t *testing.T, pipeline string, options planner.Options) (*planner.Plan, error) {
	partition, err := view.NewPartition("p")
	require.NoError(t, err)
	return planner.New(view.Definition{
		Partition: partition, Target: "rows", Pipeline: mongotest.Pipeline(t, pipeline),
		Collections: []string{"orders", "customers", "regions", "prices", "log", "readings"},
	}, catalog, options)
}

// TestExplain takes the command "explain [sharded]" and a pipeline on orders. -rewrite records the output.
func TestExplain(t *testing.T) {
	datadriven.Walk(t, "testdata/explain", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			require.Equal(t, "explain", d.Cmd)
			p, err := plan(t, d.Input, planner.Options{Shared: []string{"prices"}, Sharded: d.HasArg("sharded")})
			if err != nil {
				return "error: " + err.Error()
			}
			return p.Explain("_part").String()
		})
	})
}
