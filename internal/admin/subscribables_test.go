package admin

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

func TestASubscribableThatWouldGrantTooMuchIsRefused(t *testing.T) {
	f := newFixture(t)
	f.layout.PartitionField = "tenant"
	const held = `{_id: "v", tenant: "a", collections: ["orders"], targetCollection: "t", pipeline: [], volatile: {fields: ["owner"]}},`
	for fields, want := range map[string]string{
		`allow: [{field: "owner"}]`:              `the view holds back changes of "owner"`,
		`allow: [{everyone: true}], tenant: "a"`: "serves every partition",
	} {
		_, err := f.propose(held + `{_id: "s", targetCollection: "t", ` + fields + `}`)
		require.ErrorContains(t, err, want)
	}
}

func TestAViaIsTriedOnTheServer(t *testing.T) {
	f := newFixture(t)
	f.apply(totals)
	require.NoError(t, f.db.CreateView(t.Context(), "paid", "orders", mongo.Pipeline{}))
	via := func(fields string) string {
		return `{_id: "s", targetCollection: "totals", allow: [{everyone: true}, {field: "_id", via: {on: "item", user: "u", ` + fields + `}}]}`
	}
	for fields, want := range map[string]string{
		`collection: "orders", match: {a: {$foo: 1}}`: "via: the server refuses the match: unknown operator: $foo",
		`collection: "absent", match: {a: {$foo: 1}}`: "via: the server refuses the match: unknown operator: $foo",
		`collection: "paid"`:                          "name a plain collection",
	} {
		_, err := f.propose(via(fields))
		require.ErrorAs(t, err, &RefusedError{})
		require.ErrorContains(t, err, want)

		f.insert("_subscribables", via(fields))
		s, _ := f.survey()
		stored, err := f.Subscribables(t.Context(), s.Graph)
		require.NoError(t, err)
		require.ErrorContains(t, stored[0].Fault, want)
		require.NoError(t, f.db.Collection("_subscribables").Drop(t.Context()))
	}
	require.Empty(t, f.apply(via(`collection: "orders", match: {n: {$gt: 1}}`)).Warnings)
	require.Empty(t, f.apply(via(`collection: "totals"`)).Warnings, "a view will write it")
	require.Equal(t, []string{`v.js:1: s: the via collection "order" does not exist yet; did you mean "orders"?`}, f.apply(via(`collection: "order"`)).Warnings)
}
