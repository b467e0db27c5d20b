//go:build unix

// Package scaleout tests restarts, standbys and clusters, on real processes.
package scaleout

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) {
	defer binary.Remove()
	mongotest.Main(m)
}

// takeoverLimit is the promise for a process that dies or freezes.
const takeoverLimit = 10 * time.Second

// site is a database that processes keep.
type site struct {
	*rig.Rig
	uri    string
	ledger *ledger.Ledger
}

func siteOn(t *testing.T, uri string, db *mongo.Database) *site {
	db = server.Durable(db)
	return &site{Rig: rig.On(t, db), uri: uri, ledger: ledger.New(db.Collection(view.Layout{}.EngineCollection()))}
}

func newSite(t *testing.T) *site { return siteOn(t, mongotest.URI(t), mongotest.Database(t)) }

// dedicatedSite has a server of its own, for fail points and for its oplog.
func dedicatedSite(t *testing.T) *site {
	uri := mongotest.Dedicated(t, mongod.Options{}).URI()
	return siteOn(t, uri, mongotest.Connect(t, uri).Database("shop"))
}

// launch starts a process whose connections bear a name, and does not wait for it.
func (s *site) launch(name string, flags ...string) *binary.Process {
	return binary.Start(s.T, slices.Concat([]string{"run", "--uri", s.uri + "&appName=" + name, "--db", s.DB.Name(), "--log-level=debug"}, flags)...)
}

func (s *site) run(name string, flags ...string) *binary.Process {
	p := s.launch(name, flags...)
	p.Await(0, func(line binary.Line) bool { return line.Message() == "started" })
	return p
}

func stop(t *testing.T, p *binary.Process) {
	p.Signal(syscall.SIGTERM)
	require.Zero(t, p.Wait())
}

// defineTotals gives each of some partitions an order, and a view named as the partition is.
func (s *site) defineTotals(partitions int) {
	var views []string
	for i := range partitions {
		views = append(views, fmt.Sprintf(`{"_id": "p%d", "_part": "p%[1]d", "collections": ["orders"], "targetCollection": "totals",
			"pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$amount"}}}]}`, i))
	}
	s.order(names(partitions)...)
	s.Insert(rig.Views, views...)
}

const grandTotal = `{"_id": "grand", "partitioning": "none", "collections": ["totals"], "targetCollection": "grand",
	"pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$sum"}}}]}`

func names(count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf("p%d", i))
	}
	return names
}

func (s *site) order(partitions ...string) {
	var orders []string
	for _, partition := range partitions {
		orders = append(orders, fmt.Sprintf(`{"_part": %q, "amount": 1}`, partition))
	}
	s.Insert("orders", orders...)
}

// sum returns that of a view's one row, or zero.
func (s *site) sum(name string) int64 {
	state, err := s.Oracle.Stored(s.Context(), view.Named(name), bson.Timestamp{})
	if require.NoError(s.T, err); len(state.Rows) == 0 {
		return 0
	}
	return state.Rows[0].Lookup("sum").AsInt64()
}

// until polls for what other processes show only in the database.
func (s *site) until(what string, holds func() bool) {
	s.T.Helper()
	for deadline := time.Now().Add(rig.Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(s.T, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (s *site) roster() ledger.Roster {
	roster, err := s.ledger.Roster(s.Context())
	require.NoError(s.T, err)
	return roster
}

// rest waits until the stored positions have passed all writes, and all commits that followed from them.
func (s *site) rest() {
	s.T.Helper()
	for before := []bson.Raw(nil); ; {
		now, err := s.ledger.Mark(s.Context())
		require.NoError(s.T, err)
		s.until("every partition is committed", func() bool { return !s.roster().Position().Before(now) })
		after, err := server.Read{Collection: rig.Views}.All(s.Context(), s.DB)
		require.NoError(s.T, err)
		if slices.EqualFunc(before, after, slices.Equal) {
			return
		}
		before = after
	}
}

func (s *site) awaitMembers(count int) {
	s.T.Helper()
	s.until(fmt.Sprint(count, " processes keep views"), func() bool {
		roster := s.roster()
		return len(roster.Live()) == count && !roster.Position().IsZero()
	})
}

// requireExact holds every view against the server's own result, once at rest.
func (s *site) requireExact() {
	s.T.Helper()
	s.rest()
	docs, err := server.Read{Collection: rig.Views}.All(s.Context(), s.DB)
	require.NoError(s.T, err)
	for _, doc := range docs {
		if definition, _ := (view.Layout{}).ParseDefinition(doc); !definition.Template {
			require.NoError(s.T, s.Oracle.Check(s.Context(), definition.ID))
		}
	}
}

// runs lists the view of each run that a process has logged, from a line on.
func runs(p *binary.Process, from int) (views []string) {
	for _, line := range p.Log()[from:] {
		if strings.HasPrefix(line.Message(), "run ") {
			views = append(views, line.Field("view"))
		}
	}
	return views
}

func distinct(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

func (s *site) admin(command string, args ...any) bson.Raw {
	reply, err := s.DB.Client().Database("admin").RunCommand(s.Context(), mongotest.Doc(s.T, fmt.Sprintf(command, args...))).Raw()
	require.NoError(s.T, err)
	return reply
}

// rowWrites are the commands that put a transaction's new rows, on MongoDB 6.0 and on 8.0.
const rowWrites = `"insert", "bulkWrite"`

// hasOperation reports whether the server has an operation or an idle session that matches.
func (s *site) hasOperation(filter string) bool {
	cursor, err := s.DB.Client().Database("admin").Aggregate(s.Context(),
		mongotest.Pipeline(s.T, `[{"$currentOp": {"idleSessions": true}}, {"$match": `+filter+`}]`))
	require.NoError(s.T, err)
	defer cursor.Close(s.Context())
	return cursor.Next(s.Context())
}

// awaitOpenTransaction returns once a transaction has written, and waits for its client.
func (s *site) awaitOpenTransaction() {
	s.until("a transaction is left open", func() bool { return s.hasOperation(`{"type": "idleSession", "transaction": {"$exists": true}}`) })
}

// stall has the server hold back a process's next command of some kinds, and returns once cause has led to that.
func (s *site) stall(name, commands string, hold time.Duration, cause func()) {
	entered := s.admin(`{"configureFailPoint": "failCommand", "mode": {"times": 1},
		"data": {"appName": %q, "failCommands": [%s], "blockConnection": true, "blockTimeMS": %d}}`, name, commands, hold.Milliseconds())
	cause()
	s.admin(`{"waitForFailPoint": "failCommand", "timesEntered": %d}`, entered.Lookup("count").AsInt64()+1) // The driver adds its maxTimeMS.
}
