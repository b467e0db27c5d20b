package main

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// A desk is a database and a directory, at which commands are typed.
type desk struct {
	t      *testing.T
	db     *mongo.Database
	layout view.Layout
	env    []string
}

func newDesk(t *testing.T) *desk {
	db := mongotest.Database(t)
	t.Chdir(t.TempDir())
	return &desk{t: t, db: db, env: []string{"ACTORVIEW_URI=" + mongotest.URI(t), "ACTORVIEW_DB=" + db.Name()}}
}

func (d *desk) startEngine() *actors.Engine {
	engine, err := actors.Start(d.t.Context(), actors.Config{Database: d.db, Layout: d.layout})
	require.NoError(d.t, err)
	d.t.Cleanup(engine.Close)
	return engine
}

func (d *desk) write(name, text string) {
	require.NoError(d.t, os.WriteFile(name, []byte(text), 0o600))
}

func (d *desk) insert(collection, doc string) {
	_, err := d.db.Collection(collection).InsertOne(d.t.Context(), mongotest.Doc(d.t, doc))
	require.NoError(d.t, err)
}

func (d *desk) start(args ...string) *process { return start(d.t, d.env, args...) }

func (d *desk) run(code int, command string, lines ...string) string {
	d.t.Helper()
	output := d.start(shellWords(command)...).wait(code)
	requireLines(d.t, output, lines...)
	return output
}

// requireLines takes any run of spaces for another, and ... for any text.
func requireLines(t *testing.T, output string, lines ...string) {
	t.Helper()
	for _, line := range lines {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(line), " ")), `\.\.\.`, ".*")
		require.Regexp(t, "(?m)^ *"+strings.ReplaceAll(pattern, " ", " +")+"$", output)
	}
}

const ratios = `{_id: "ratio", tenant: "a", collections: ["parts"], targetCollection: "ratios",
	pipeline: [{$project: {r: {$divide: [1, "$n"]}}}]}`

func TestBreakFindAndMendAViewInAnotherLayout(t *testing.T) {
	d := newDesk(t)
	d.layout = view.Layout{ViewsCollection: "views", PartitionField: "tenant", StatusField: "state"}
	d.env = append(d.env, "ACTORVIEW_VIEWS_COLLECTION=views", "ACTORVIEW_PARTITION_FIELD=tenant", "ACTORVIEW_STATUS_FIELD=state", "ACTORVIEW_DRY_RUN=true")
	d.write("v.js", ratios)
	d.insert("parts", `{"_id": 1, "tenant": "a", "n": 2}`)
	d.run(0, "apply v.js", "Stored 1 change.", "No engine is running; ...")
	d.run(exitNoEngine, "status", "Engine: none has run ...", "ratio a pending ...")

	engine := d.startEngine()
	d.run(0, "apply v.js --wait", "ratio a ok incremental 1 0s")
	follower := d.start("read", "ratio", "--follow", "--json")
	follower.awaitOutput(`"changed":[{"_id":1,"r":0.5}]`)
	d.insert("parts", `{"_id": 2, "tenant": "a", "n": 4}`)
	follower.awaitOutput(`"changed":[{"_id":2,"r":0.25}]`)
	follower.signal(os.Interrupt)
	follower.wait(0)

	d.insert("parts", `{"_id": 3, "tenant": "a", "n": 0}`)
	d.run(exitAttention, "refresh ratio --wait", "ratio a errored ...divide by zero...")
	d.run(exitAttention, "status", "ratio a errored ...divide by zero...")
	d.run(exitAttention, "read ratio --limit 1 --sort '{_id: -1}'", "2 0.25", "warning: the rows may be stale: ...")
	d.run(exitAttention, "verify", "ratio a unverified ...")
	_, err := d.db.Collection("parts").DeleteOne(t.Context(), raw.D("_id", 3))
	require.NoError(t, err)
	require.NoError(t, engine.CatchUp(t.Context(), view.Named("ratio")))

	_, err = d.db.Collection("ratios").UpdateOne(t.Context(), raw.D("_id.id", 1), raw.D("$set", raw.D("r", "\x1b[2J")))
	require.NoError(t, err)
	d.run(exitAttention, "verify ratio", `expected {"_id":1,"r":0.5}`, `stored {"_id":1,"r":"\u001b[2J"}`)
	require.NotContains(t, d.run(0, "read ratio"), "\x1b")
	for _, command := range []string{"refresh ratio --wait", "verify", "status", "explain ratio", "doctor", "apply v.js", "pause ratio", "resume ratio --wait", "delete ratio --dry-run"} {
		require.True(t, json.Valid([]byte(d.run(0, command+" --json"))), command)
	}

	engine.Close()
	d.run(exitNoEngine, "status", "Engine: STOPPED, ...", "ratio a stopped incremental 2 ...")
	d.run(exitRefused, "read ratoi", `actorview: no such view: "ratoi"; did you mean "ratio"?`)
	d.run(exitRefused, "apply absent.yaml", "...no such file...")
	d.run(exitUsage, "read ratio --filter total")
	d.run(exitFailure, "refresh ratio --wait --timeout 50ms", "...the engine is not done after 50ms...")
}

func TestLookingNeedsOnlyTheReadRole(t *testing.T) {
	server := newGuardedServer(t)
	t.Chdir(t.TempDir())
	as := func(uri string) *desk { return &desk{t: t, env: []string{"ACTORVIEW_URI=" + uri, "ACTORVIEW_DB=shop"}} }
	writer, reader, stranger := as(server.uri("readWrite")), as(server.uri("read")), as("mongodb://"+server.address)
	writer.db = mongotest.Connect(t, server.uri("readWrite")).Database("shop")
	writer.startEngine()
	writer.insert("parts", `{"_id": 1, "_part": "a", "n": 2}`)
	writer.write("v.js", strings.Replace(ratios, "tenant", "_part", 1))
	writer.run(0, "apply v.js --wait")
	writer.run(0, "doctor", "privileges ok ...", "oplog unknown ...", "pre-images advice ...")
	writer.run(exitAttention, "doctor --fix pre-images", "pre-images problem ...fixing it failed...")

	for _, command := range []string{"status", "read ratio", "explain ratio", "verify"} {
		reader.run(0, command)
	}
	reader.run(exitFailure, "pause ratio", "...grant it the readWrite role...")
	reader.run(exitAttention, "doctor", "privileges problem read lacks createCollection, createIndex, insert, remove, update on shop", "-> ...grantRolesToUser...")
	stranger.run(exitAttention, "doctor", "privileges problem the server needs a login")
}

func TestDoctorOnAStandaloneServer(t *testing.T) {
	server := mongotest.Dedicated(t, mongod.Options{Standalone: true})
	output := start(t, nil, "doctor", "--uri", "mongodb://"+server.Address()+"/shop").wait(exitAttention)
	requireLines(t, output, "topology problem a standalone server...", "-> start it with --replSet ...")
}
