package guard_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

func TestScopedEqualsUnscopedOnThePartitionAlone(t *testing.T) {
	// The second partition would be a field path in an expression, and a wildcard in a pattern.
	for _, partition := range []string{"t1", "$_part.*é"} {
		f := newFixture(t, partition)
		for _, c := range scopedCases(t) {
			t.Run(partition+"/"+c.Name, func(t *testing.T) {
				require.NotEmpty(t, f.requireSameAsOracle(t, c.On, c.Pipeline))
			})
		}
	}
}

func TestJoinOnAComputedViewKeepsArrayAndNullRules(t *testing.T) {
	f := newFixture(t, "t1")
	for _, local := range []string{"k", "k.x"} {
		for _, foreign := range []string{"v", "v.x"} {
			t.Run(local+"="+foreign, func(t *testing.T) {
				require.NotEmpty(t, f.requireSameAsOracle(t, "keys", parse(fmt.Sprintf(`[
					{"$lookup": {"from": "computedKeys", "localField": %q, "foreignField": %q, "as": "joined"}},
					{"$project": {"joined": "$joined._id"}}]`, local, foreign))))
			})
		}
	}
}

func TestAJoinByIDShowsNothingThatItsKeysNameOutsideTheScope(t *testing.T) {
	f := newFixture(t, "t1")
	for _, from := range []string{"orders", "customers", "staff", "rates"} {
		var ids bson.A
		require.NoError(t, f.mixed.Collection(from).Distinct(t.Context(), "_id", bson.D{}).Decode(&ids))
		join := raw.Doc("$lookup", raw.D("from", from, "localField", "ids", "foreignField", "_id", "as", "joined"))
		require.True(t, guard.JoinsByID(join))
		named := []bson.Raw{raw.Doc("$replaceWith", raw.D("ids", raw.Literal(ids))), join}
		for _, rest := range []string{
			`[{"$unwind": "$joined"}, {"$replaceWith": "$joined"}]`,
			`[{"$unwind": "$joined"}, {"$match": {"$expr": {"$toInt": {"$ifNull": ["$joined.digits", 1]}}}}, {"$count": "n"}]`,
		} {
			require.NotEmpty(t, f.requireSameAsOracle(t, "keys", slices.Concat(named, parse(rest))))
		}
	}
}

func TestPipelinesAtTheLimitsRunOnceScoped(t *testing.T) {
	// Debug builds of the server allow only 200 stages; this is the limit of release builds.
	server := mongotest.Dedicated(t, mongod.Options{Parameters: map[string]string{"internalPipelineLengthLimit": "1000"}})
	client := mongotest.Connect(t, server.URI())
	f := fillFixture(t, "t1", client.Database("oracle"), client.Database("mixed"))

	fallible := parse(`[{"$match": {"amount": {"$gt": 0}, "$expr": {"$toInt": "$digits"}}}]`)
	for _, pipeline := range [][]bson.Raw{
		slices.Repeat(fallible, guard.MaxStages),
		nestedLookups(guard.MaxNesting),
		{nestedFilter(guard.MaxDepth)},
	} {
		require.NotEmpty(t, f.requireSameAsOracle(t, "orders", pipeline))
	}
}

func TestScopeSelects(t *testing.T) {
	db := mongotest.Database(t)
	old, current := bson.NewObjectID(), bson.NewObjectID()
	insert(t, db.Collection("c"), []bson.D{
		raw.D("_id", "int", "_part", 1, "_viewGen", old),
		raw.D("_id", "double", "_part", 1.0, "_viewGen", current),
		raw.D("_id", "text", "_part", "1", "_viewGen", current),
		raw.D("_id", "bare"),
		raw.D("_id", "p\x1fdeleted", "_part", 1, "_tomb", true, "_viewGen", current),
	})
	one, err := view.NewPartition(int64(1))
	require.NoError(t, err)

	for _, c := range []struct {
		scope guard.Scope
		want  []string
	}{
		{guard.Scope{Partition: one}, []string{"double", "int"}},
		{guard.Scope{Partition: one, Collated: true}, []string{"double", "int"}},
		{guard.Scope{Partition: view.NoPartition}, []string{"bare", "double", "int", "text"}},
		{guard.Scope{Partition: one, Generations: map[string][]bson.ObjectID{"c": {current}}}, []string{"double"}},
		{guard.Scope{Partition: one, Generations: map[string][]bson.ObjectID{"c": nil}}, nil},
		{guard.Scope{Generations: map[string][]bson.ObjectID{"c": {current}}}, []string{"double", "text"}},
	} {
		c.scope.PartitionField = "_part"
		var want []string
		for _, id := range c.want {
			want = append(want, fmt.Sprintf("{_id:%q}", id))
		}
		onlyIDs := parse(`[{"$project": {"_id": 1}}]`)
		require.Equal(t, want, rows(t, db.Collection("c"), c.scope.Apply("c", onlyIDs)))

		// With no collection, the caller's own documents pass and only the nested read is scoped.
		nested := c.scope.Apply("", slices.Concat(parse(`[{"$unionWith": "c"}]`), onlyIDs))
		given := parse(`[{"$limit": 1}, {"$replaceWith": {"_id": "given"}}]`)
		require.ElementsMatch(t, append(want, `{_id:"given"}`), rows(t, db.Collection("c"), slices.Concat(given, nested)))
	}
}

func TestScopingAddsFewStages(t *testing.T) {
	for pipeline, want := range map[string]string{
		`[{"$group": {"_id": "$k"}}]`:                                       "$match $group",
		`[{"$match": {"k": 1}}, {"$sort": {"k": 1}}, {"$limit": 1}]`:        "$match $match $sort $limit $set",
		`[{"$sort": {"k": 1}}, {"$match": {"_seq": 1}}, {"$count": "n"}]`:   "$match $sort $set $match $count",
		`[{"$match": {"$expr": {"$eq": ["$a", "$b"]}}}, {"$count": "n"}]`:   "$match $match $count",
		`[{"$match": {"k": 1, "$expr": {"$size": "$a"}}}, {"$count": "n"}]`: "$match $match $limit $match $count",
	} {
		var names []string
		for _, stage := range scopeOf(t, "t1").Apply("c", parse(pipeline)) {
			name, _ := raw.First(stage)
			names = append(names, name)
		}
		require.Equal(t, want, strings.Join(names, " "), pipeline)
	}
}

func TestScopedJoinsUseIndexes(t *testing.T) {
	const size = 500
	db := mongotest.Database(t)
	var docs []bson.D
	for i := range size {
		docs = append(docs, raw.D("_id", i, "_part", "t1", "next", i+1))
	}
	insert(t, db.Collection("c"), docs)
	views := guard.Catalog{"v": {ViewOn: "c", Pipeline: parse(`[{"$match": {"next": {"$gt": 0}}}, {"$set": {"x": 1}}]`)}}

	for _, join := range []string{
		`"from": "c", "localField": "next", "foreignField": "_id"`,
		`"from": "v", "localField": "next", "foreignField": "_id"`,
		`"from": "c", "let": {"n": "$next"}, "pipeline": [{"$match": {"$expr": {"$and": [{"$eq": ["$_id", "$$n"]}, {"$abs": "$next"}]}}}]`,
	} {
		query, err := guard.Check([]string{"c", "v"}, parse(`[{"$match": {"_id": 3}}, {"$lookup": {"as": "j", `+join+`}}]`), views)
		require.NoError(t, err)
		require.NoError(t, db.RunCommand(t.Context(), raw.D("profile", 2)).Err())
		require.Len(t, rows(t, db.Collection("c"), scopeOf(t, "t1").Apply("c", query.Pipeline)), 1)
		require.NoError(t, db.RunCommand(t.Context(), raw.D("profile", 0)).Err())
	}
	examined := rows(t, db.Collection("system.profile"), parse(`[
		{"$match": {"command.aggregate": "c"}}, {"$project": {"_id": 0, "few": {"$lt": ["$docsExamined", 10]}}}]`))
	require.Equal(t, slices.Repeat([]string{"{few:true}"}, 3), examined)
}
