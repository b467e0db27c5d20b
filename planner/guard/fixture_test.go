package guard_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

var fixtureCollections = []string{
	"orders", "customers", "staff", "places", "names", "readings", "rates", "keys",
	"bigOrders", "biggestOrder", "totals", "ordersWithCustomer", "activeStaff", "customerCards", "computedKeys", "plainNames", "allRates",
}

type scopedCase struct {
	Name, On string
	Pipeline []bson.Raw
}

func readJSON(t testing.TB, name string, into any) {
	t.Helper()
	text, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	require.NoError(t, bson.UnmarshalExtJSON(text, false, into))
}

func scopedCases(t testing.TB) (cases []scopedCase) {
	readJSON(t, "scoped.json", &cases)
	return cases
}

func scopeOf(t testing.TB, partition string) guard.Scope {
	p, err := view.NewPartition(partition)
	require.NoError(t, err)
	return guard.Scope{PartitionField: "_part", Partition: p, Shared: []string{"rates"}}
}

// A fixture is two databases. The oracle holds what one partition may see. The
// other also holds decoys, deleted storage documents and their bookkeeping.
type fixture struct {
	oracle, mixed *mongo.Database
	scope         guard.Scope
	catalog       guard.Catalog
}

func newFixture(t *testing.T, partition string) fixture {
	return fillFixture(t, partition, mongotest.Database(t), mongotest.Database(t))
}

func fillFixture(t *testing.T, partition string, oracle, mixed *mongo.Database) fixture {
	f := fixture{oracle: oracle, mixed: mixed, scope: scopeOf(t, partition)}
	var data struct {
		Setup     []bson.Raw
		Documents map[string][]bson.D
	}
	readJSON(t, "database.json", &data)
	for _, command := range data.Setup {
		require.NoError(t, f.oracle.RunCommand(t.Context(), command).Err())
		require.NoError(t, f.mixed.RunCommand(t.Context(), command).Err())
	}

	decoys := []any{"other", strings.ToUpper(partition), partition + "\n", bson.A{partition}, bson.A{partition, "other"}, nil}
	for collection, docs := range data.Documents {
		var visible, all []bson.D
		for n, doc := range docs {
			own := with(doc, "_part", partition)
			if slices.Contains(f.scope.Shared, collection) {
				own = doc
			} else {
				for i, decoy := range decoys {
					all = append(all, with(doc, "_id", fmt.Sprint("decoy", n, i), "_part", decoy, "digits", "secret"))
				}
			}
			visible = append(visible, own)
			if id, _ := doc[0].Value.(string); strings.Contains(id, "\x1f") {
				all = append(all, with(own, "_id", id+"-deleted", "_tomb", true, "digits", "deleted"))
				own = with(own, "_seq", 7, "_tomb", false)
			}
			all = append(all, own)
		}
		insert(t, f.oracle.Collection(collection), visible)
		insert(t, f.mixed.Collection(collection), all)
	}

	var err error
	f.catalog, err = adhoc.LoadCatalog(t.Context(), f.mixed)
	require.NoError(t, err)
	return f
}

func insert(t *testing.T, collection *mongo.Collection, docs []bson.D) {
	t.Helper()
	_, err := collection.InsertMany(t.Context(), docs)
	require.NoError(t, err)
}

// with returns a copy of a document with some fields set.
func with(doc bson.D, pairs ...any) bson.D {
	doc = slices.Clone(doc)
	for _, field := range raw.D(pairs...) {
		if i := slices.IndexFunc(doc, func(e bson.E) bool { return e.Key == field.Key }); i >= 0 {
			doc[i] = field
		} else {
			doc = append(doc, field)
		}
	}
	return doc
}

// requireSameAsOracle returns the rows on which both databases agree.
func (f fixture) requireSameAsOracle(t *testing.T, on string, pipeline []bson.Raw) []string {
	t.Helper()
	query, err := guard.Check(append([]string{on}, fixtureCollections...), pipeline, f.catalog)
	require.NoError(t, err)
	scope, collation := f.scope, raw.Doc("locale", "simple")
	if query.Collation != nil {
		scope.Collated, collation = true, query.Collation
	}

	want := rows(t, f.oracle.Collection(on), pipeline)
	for _, scope.FilterAfter = range []bool{false, true} {
		got := rows(t, f.mixed.Collection(query.Collection), scope.Apply(query.Collection, query.Pipeline),
			options.Aggregate().SetCustom(bson.M{"collation": collation})) //nolint:staticcheck // No other option takes a raw collation.
		require.Equal(t, want, got, "FilterAfter: %t", scope.FilterAfter)
	}
	return want
}

func rows(t *testing.T, on *mongo.Collection, pipeline []bson.Raw, opts ...options.Lister[options.AggregateOptions]) (all []string) {
	t.Helper()
	cursor, err := on.Aggregate(t.Context(), pipeline, opts...)
	require.NoError(t, err, "on %s", on.Database().Name())
	defer cursor.Close(t.Context())
	for cursor.Next(t.Context()) {
		all = append(all, unordered(raw.Embed(cursor.Current)))
	}
	require.NoError(t, cursor.Err())
	slices.Sort(all)
	return all
}

// unordered prints a value with its arrays sorted, since joins promise no order.
func unordered(v bson.RawValue) string {
	var parts []string
	for name, child := range raw.Children(v) {
		if v.Type == bson.TypeArray {
			name = ""
		}
		parts = append(parts, name+":"+unordered(child))
	}
	switch v.Type {
	case bson.TypeArray:
		slices.Sort(parts)
		return "[" + strings.Join(parts, " ") + "]"
	case bson.TypeEmbeddedDocument:
		return "{" + strings.Join(parts, " ") + "}"
	default:
		return v.String()
	}
}
