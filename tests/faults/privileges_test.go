//go:build unix

package faults

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
)

// leastPrivileges is the role of docs/guarantees.md, for the database DB.
const leastPrivileges = `[
	{"resource": {"db": "DB", "collection": ""}, "actions": ["find", "changeStream", "listCollections"]},
	{"resource": {"db": "DB", "collection": "_aggregations"}, "actions": ["insert", "update", "remove"]},
	{"resource": {"db": "DB", "collection": "_aggregations_engine"}, "actions": ["insert", "update", "remove"]},
	{"resource": {"db": "DB", "collection": "branches"}, "actions": ["insert", "update", "remove", "createIndex"]},
	{"resource": {"db": "DB", "collection": "total"}, "actions": ["insert", "update", "remove", "createIndex"]},
	{"resource": {"db": "DB", "collection": "copies"}, "actions": ["insert", "update", "remove", "createIndex"]}
]`

func withUser(t testing.TB, uri, user, password, database string) string {
	parsed, err := url.Parse(uri)
	require.NoError(t, err)
	query := parsed.Query()
	query.Set("authSource", database)
	parsed.User, parsed.RawQuery = url.UserPassword(user, password), query.Encode()
	return parsed.String()
}

// asRoot creates a deployment's first user, and returns its URI.
func asRoot(t *testing.T, uri string) string {
	password := rand.Text()
	create := raw.D("createUser", "root", "pwd", password, "roles", bson.A{"root"})
	require.NoError(t, mongotest.Connect(t, uri).Database("admin").RunCommand(t.Context(), create).Err())
	return withUser(t, uri, "root", password, "admin")
}

// logInAs gives the binary a user with one role on the database.
func (b *bank) logInAs(role string) {
	password := rand.Text()
	b.Command(fmt.Sprintf(`{"createUser": "actorview", "pwd": %q, "roles": [%q]}`, password, role))
	b.uri = withUser(b.T, b.uri, "actorview", password, b.DB.Name())
}

func (b *bank) awaitEmpty(collection, filter string) {
	b.T.Helper()
	b.await(func(ctx context.Context) error {
		left, err := b.DB.Collection(collection).CountDocuments(ctx, mongotest.Doc(b.T, filter))
		if left > 0 {
			return fmt.Errorf("%d documents are left in %s", left, collection)
		}
		return err
	})
}

func TestLeastPrivileges(t *testing.T) {
	t.Parallel()
	b := newBank(t, asRoot(t, mongotest.Dedicated(t, mongod.Options{Auth: true}).URI()))
	privileges := strings.ReplaceAll(leastPrivileges, "DB", b.DB.Name())
	b.Command(`{"createRole": "keeper", "roles": [], "privileges": ` + privileges + `}`)
	b.logInAs("keeper")
	b.addAccounts("accounts")
	b.addViews()
	flags := []string{"--max-transaction-rows", "5", "--generation-grace", "100ms"}
	requireNoComplaint := func() {
		for _, line := range b.process.Log() {
			require.NotContains(t, line.Text, "Unauthorized")
		}
	}

	// Rows are inserted, replaced and removed.
	b.run(flags...)
	b.Update("accounts", `{"_part": "a", "branch": 2}`, `{"$set": {"branch": 7}}`)
	b.requireIncremental()

	// A successor ends its predecessor's sessions, as a member of a cluster.
	b.process.Kill()
	requireNoComplaint()
	b.run(append(flags, "--cluster")...)
	b.deposit()

	// A template's views come and go, and so do their generations.
	b.Insert(rig.Views, `{"_id": "copies", "partitioning": "each", "targetCollection": "copies", "collections": ["accounts"], "pipeline": []}`)
	b.await(func(ctx context.Context) error {
		return b.DB.Collection(rig.Views).FindOne(ctx, raw.D("_id.partition", "b", "_materializerStatus.state", "ok")).Err()
	})
	b.Delete(rig.Views, `{"_id": "copies"}`)
	b.awaitEmpty(rig.Views, `{"_id.template": "copies"}`)
	b.awaitEmpty("copies", `{}`)
	b.awaitEmpty("_aggregations_engine", `{"_id.target": "copies"}`)
	requireNoComplaint()

	b.addView("forbidden", "a", "accounts", copied)
	b.awaitErrored("forbidden/a", "the engine's user needs")
	b.stop()
}
