package pipelines

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// bench is a rig whose views read "a", "b" and "c" in the partition "p", and are named v0, v1 and so on.
type bench struct{ *rig.Rig }

func newBench(t *testing.T, pipelines ...string) bench {
	b := bench{rig.New(t)}
	b.define(pipelines...)
	return b
}

func (b bench) define(pipelines ...string) {
	for i, pipeline := range pipelines {
		b.Insert(rig.Views, fmt.Sprintf(`{"_id": "v%d", "_part": "p", "collections": ["a", "b", "c"], "targetCollection": "v%[1]d", "pipeline": %s}`, i, pipeline))
	}
}

// put adds documents to the partition.
func (b bench) put(collection string, documents ...string) {
	b.T.Helper()
	docs := make([]bson.D, len(documents))
	for i, document := range documents {
		docs[i] = raw.D("_part", "p")
		for name, v := range raw.Fields(mongotest.Doc(b.T, document)) {
			docs[i] = append(docs[i], bson.E{Key: name, Value: v})
		}
	}
	_, err := b.DB.Collection(collection).InsertMany(b.Context(), docs)
	require.NoError(b.T, err)
}

// numbered makes n documents, each with its number in place of every #.
func numbered(n int, template string) []string {
	docs := make([]string, n)
	for i := range docs {
		docs[i] = strings.ReplaceAll(template, "#", fmt.Sprint(i))
	}
	return docs
}

// build starts the engine and checks the first runs.
func (b bench) build(config actors.Config) {
	b.T.Helper()
	b.Start(config)
	b.RequireExact()
	b.TakeRuns()
}

// follows checks the views after a change, which must have led to runs, none of them full.
func (b bench) follows() {
	b.T.Helper()
	b.RequireExact()
	b.requireIncremental()
}

func (b bench) requireIncremental() {
	b.T.Helper()
	runs := b.TakeRuns()
	require.NotEmpty(b.T, runs)
	for _, run := range runs {
		require.True(b.T, run.Outcome == writer.Done && run.Mode != view.ModeFull, "view %s: %+v", run.View, run.Report)
	}
}
