package fields_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

var seeds = flag.Int("seeds", 3, "histories for TestIgnoredUpdatesChangeNoResult")

const (
	documentsPerCollection = 4
	pipelinesPerHistory    = 60
	updatesPerHistory      = 40
)

// The paths come from real change events, as they do in the engine.
func TestIgnoredUpdatesChangeNoResult(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { checkHistory(t, rand.New(rand.NewPCG(uint64(seed), 0))) })
	}
}

type watchedPipeline struct {
	text   string
	stages []bson.Raw
	read   map[string]fields.Set
	result []string
}

func checkHistory(t *testing.T, random *rand.Rand) {
	db := mongotest.Database(t)
	collections := []string{"left", "right"}
	for _, name := range collections {
		for id := range documentsPerCollection {
			_, err := db.Collection(name).InsertOne(t.Context(), mongotest.Doc(t, generate(random, fmt.Sprintf(`{"_id": %d, <fields>}`, id))))
			require.NoError(t, err)
		}
	}
	pipelines := make([]watchedPipeline, pipelinesPerHistory)
	for i := range pipelines {
		text := generate(random, "<pipeline>")
		stages := mongotest.Pipeline(t, text)
		pipelines[i] = watchedPipeline{text: text, stages: stages, read: fields.Read("left", stages)}
		pipelines[i].result = run(t, db, stages)
	}
	stream, err := db.Watch(t.Context(), bson.A{})
	require.NoError(t, err)
	defer stream.Close(t.Context())

	compared := 0
	for range updatesPerHistory {
		name, update := collections[random.IntN(3)/2], generate(random, "<update>")
		outcome, err := db.Collection(name).UpdateByID(t.Context(), random.IntN(documentsPerCollection), mongotest.Doc(t, update))
		if err != nil {
			require.ErrorAs(t, err, new(mongo.WriteException), "only an update that does not fit the document may fail")
			continue
		}
		if outcome.ModifiedCount == 0 {
			continue
		}
		require.True(t, stream.Next(t.Context()), stream.Err())
		paths := changedPaths(stream.Current)

		for i := range pipelines {
			p := &pipelines[i]
			set, isRead := p.read[name]
			if !isRead {
				continue
			}
			before := p.result
			p.result = run(t, db, p.stages)
			if !slices.ContainsFunc(paths, set.Touches) {
				require.Equal(t, before, p.result, "pipeline %s\nreads %q of %s\nupdate %s\npaths %q", p.text, set.Paths(), name, update, paths)
				compared++
			}
		}
	}
	require.Greater(t, compared, pipelinesPerHistory, "too few updates were ignored for the test to mean much")
}

func changedPaths(event bson.Raw) (paths []string) {
	for path := range raw.Children(event.Lookup("updateDescription", "updatedFields")) {
		paths = append(paths, path)
	}
	for _, path := range raw.Children(event.Lookup("updateDescription", "removedFields")) {
		paths = append(paths, path.StringValue())
	}
	for _, array := range raw.Children(event.Lookup("updateDescription", "truncatedArrays")) {
		paths = append(paths, array.Document().Lookup("field").StringValue())
	}
	return paths
}

// run gives the sorted rows, with their field order. Failing is a result too.
func run(t *testing.T, db *mongo.Database, stages []bson.Raw) []string {
	var docs []bson.Raw
	cursor, err := db.Collection("left").Aggregate(t.Context(), stages)
	if err == nil {
		err = cursor.All(t.Context(), &docs)
	}
	if err != nil {
		require.False(t, mongo.IsNetworkError(err), "%v: %v", stages, err)
		require.ErrorAs(t, err, new(mongo.CommandError))
		return []string{"failed"}
	}
	rows := make([]string, len(docs))
	for i, doc := range docs {
		rows[i] = doc.String()
	}
	slices.Sort(rows)
	return rows
}
