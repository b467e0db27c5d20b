package live_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

// follower is a subscriber in Go to the view "a".
type follower struct {
	*live.Subscription
	rig  *rig.Rig
	rows map[string]string
}

func follow(r *rig.Rig, hub *live.Hub, query live.Query) *follower {
	r.T.Helper()
	subscription, err := hub.Subscribe(r.Context(), view.Named("a"), query)
	require.NoError(r.T, err)
	r.T.Cleanup(subscription.Close)
	return &follower{Subscription: subscription, rig: r}
}

// next applies an update, and describes it.
func (f *follower) next() (live.Update, string) {
	t := f.rig.T
	t.Helper()
	update, err := f.Next(f.rig.Context())
	require.NoError(t, err)
	if update.Whole {
		f.rows = map[string]string{}
	}
	text := func(row *live.Row) string {
		plain, err := bson.MarshalExtJSON(row.Result(), false, false)
		require.NoError(t, err)
		return string(plain)
	}
	description := string(update.State)
	for _, row := range update.Removed {
		require.Equal(t, f.rows[row.Key()], text(row))
		delete(f.rows, row.Key())
		description += " -" + text(row)
	}
	for _, row := range update.Changed {
		f.rows[row.Key()] = text(row)
		description += " +" + text(row)
	}
	return update, description
}

func (f *follower) requireNext(want string) live.Update {
	f.rig.T.Helper()
	update, description := f.next()
	require.Equal(f.rig.T, want, description)
	return update
}

func (f *follower) await(want ...string) {
	f.rig.T.Helper()
	for f.rows == nil || !slices.Equal(slices.Sorted(maps.Values(f.rows)), want) {
		f.next()
	}
}

func TestFollowThroughAViewsLife(t *testing.T) {
	config := actors.Config{MaxTransactionRows: 2}
	r := withItems(t, config, `{"_id": 1, "_part": "a"}`, `{"_id": 2, "_part": "a"}`, `{"_id": 3, "_part": "a"}`,
		`{"_id": 4, "_part": "a"}`, `{"_id": 9, "_part": "b"}`)
	f := follow(r, startHub(r, live.Config{}), live.Query{})
	require.True(t, f.requireNext(`ok +{"_id":1} +{"_id":2} +{"_id":3} +{"_id":4}`).Whole)
	edit := func(fields string) { r.Update(rig.Views, `{}`, `{"$set": `+fields+`}`) }

	r.Delete("items", `{"_id": 4}`)
	require.Equal(t, f.requireNext(`ok -{"_id":4}`).Seq, r.Status("a").Seq)
	r.Insert("items", `{"_id": 4, "_part": "a"}`)
	f.requireNext(`ok +{"_id":4}`)

	before := r.Status("a").Generation
	edit(`{"pipeline": [{"$match": {"_id": {"$gt": 3}}}]}`)
	f.requireNext(`ok -{"_id":1} -{"_id":2} -{"_id":3}`)
	require.NotEqual(t, before, r.Status("a").Generation)

	r.Engine.Close()
	r.Insert("items", `{"_id": 5, "_part": "a"}`)
	r.Start(config)
	f.requireNext(`ok +{"_id":5}`)

	edit(`{"targetCollection": "elsewhere"}`)
	r.Settle()
	r.Delete("items", `{"_id": 5}`)
	f.requireNext(`ok -{"_id":5}`)
	edit(`{"_part": "b"}`)
	f.requireNext(`ok -{"_id":4} +{"_id":9}`)

	edit(`{"collections": []}`)
	f.requireNext(`errored`)
	edit(`{"collections": ["items"]}`)
	f.requireNext(`ok`)
	r.Delete(rig.Views, `{}`)
	last := f.requireNext(`deleted -{"_id":9}`)
	r.Insert(rig.Views, copyOf("a", `"_part": "b"`))
	f.requireNext(`pending`)
	require.GreaterOrEqual(t, f.requireNext(`ok +{"_id":9}`).Seq, last.Seq)

	f.Close()
	_, err := f.Next(r.Context())
	require.ErrorIs(t, err, live.ErrClosed)
}

func TestQueries(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "kind": "x", "n": 1}`, `{"_id": 2, "_part": "a", "kind": "y", "n": 9}`)
	r.Insert(rig.Views, `{"_id": "each", "partitioning": "each", "collections": ["none"], "pipeline": [], "targetCollection": "other"}`)
	hub := startHub(r, live.Config{})
	large := follow(r, hub, live.Query{Equal: raw.D("kind", "x"), Filter: raw.D("n", raw.D("$gt", 5))})
	failing := follow(r, hub, live.Query{Filter: raw.D("$expr", raw.D("$divide", bson.A{1, "$n"}))})
	large.requireNext(`ok`)
	failing.next()

	r.Update("items", `{"_id": 1}`, `{"$set": {"n": 6}}`)
	large.requireNext(`ok +{"_id":1,"kind":"x","n":6}`)
	failing.next()
	r.Update("items", `{"_id": 1}`, `{"$set": {"n": 0}}`)
	large.requireNext(`ok -{"_id":1,"kind":"x","n":6}`)
	_, err := failing.Next(r.Context())
	require.ErrorContains(t, err, "zero")

	for _, c := range []struct {
		view  string
		query live.Query
		want  string
	}{
		{"absent", live.Query{}, view.ErrNotFound.Error()},
		{"each", live.Query{}, "a template has no rows"},
		{"a", live.Query{Filter: raw.D("$wrong", 1)}, "$wrong"},
		{"a", live.Query{Equal: raw.D("n", raw.D("$gt", 1))}, "give it as Filter"},
	} {
		_, err := hub.Subscribe(r.Context(), view.Named(c.view), c.query)
		require.ErrorContains(t, err, c.want)
	}
	hub.Close()
	_, err = large.Next(r.Context())
	require.ErrorIs(t, err, live.ErrClosed)
}

func TestRowsWithARepeatedOrCustomID(t *testing.T) {
	t.Run("repeated", func(t *testing.T) {
		r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "v": [5, 5, 6]}`, `{"_id": 2, "_part": "a", "v": [7]}`)
		r.Update(rig.Views, `{}`, `{"$set": {"pipeline": [{"$unwind": "$v"}]}}`)
		r.Settle()
		f := follow(r, startHub(r, live.Config{}), live.Query{Equal: raw.D("_id", 1)})
		f.next()
		require.Len(t, f.rows, 3)
		r.Update("items", `{"_id": 1}`, `{"$set": {"v": [5, 8]}}`)
		f.await(`{"_id":1,"v":5}`, `{"_id":1,"v":8}`)
	})
	t.Run("custom", func(t *testing.T) {
		r := withItems(t, actors.Config{TargetID: func(p view.Partition, _ bson.ObjectID, id bson.RawValue) bson.RawValue {
			return raw.Value(fmt.Sprint(p, "/", id.AsInt64()))
		}}, `{"_id": 1, "_part": "a"}`, `{"_id": 2, "_part": "a"}`)
		f := follow(r, startHub(r, live.Config{}), live.Query{Equal: raw.D("_id", "a/1")})
		f.requireNext(`ok +{"_id":"a/1"}`)
		r.Update("items", `{}`, `{"$set": {"n": 1}}`)
		f.requireNext(`ok +{"_id":"a/1","n":1}`)
		r.Delete("items", `{}`)
		f.requireNext(`ok -{"_id":"a/1","n":1}`)
	})
}

func TestACommitCostsNoQuery(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "org": 10}`)
	r.Insert("acts_for", `{"_part": "a", "user": "ann", "org": 10}`)
	offer(r, "one", `"params": {"id": {"field": "_id", "type": "int"}}, "allow": [{"field": "owner"}, `+throughOrg+`]`)
	var queries atomic.Int64
	monitor := &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
		if _, ofCollection := e.Command.Lookup("aggregate").StringValueOK(); ofCollection || e.CommandName == "find" {
			queries.Add(1)
		}
	}}
	db := mongotest.Connect(t, mongotest.URI(t), options.Client().SetMonitor(monitor)).Database(r.DB.Name())
	c := serve(r, live.Config{Database: db}, live.HandlerConfig{}).login(user("ann"))
	m := c.subscribe("one", `{"id": 1}`)
	c.subscribe("one", `{"id": 2}`)
	require.NotZero(t, queries.Swap(0))

	for range 3 {
		r.Update("items", `{}`, `{"$inc": {"n": 1}}`)
		m.next()
	}
	require.Equal(t, m.last().rows, c.subscribe("one", `{"id": 1}`).last().rows)
	require.Zero(t, queries.Load())
}

func TestServerFaultsLoseNothing(t *testing.T) {
	r := withItems(t, actors.Config{MaxTransactionRows: 1}, `{"_id": 1, "_part": "a"}`, `{"_id": 2, "_part": "a"}`)
	client := mongotest.Connect(t, mongotest.URI(t), options.Client().SetAppName(t.Name()).SetHeartbeatInterval(500*time.Millisecond))
	f := follow(r, startHub(r, live.Config{Database: client.Database(r.DB.Name())}), live.Query{Equal: raw.D("_id", 1)})
	f.requireNext(`ok +{"_id":1}`)
	fail := func(mode, data string) {
		command := fmt.Sprintf(`{"configureFailPoint": "failCommand", "mode": %s, "data": {"appName": %q, %s}}`, mode, t.Name(), data)
		require.NoError(t, r.DB.Client().Database("admin").RunCommand(r.Context(), mongotest.Doc(t, command)).Err())
	}
	defer fail(`"off"`, `"failCommands": []`)
	for n, fault := range []string{
		`"failCommands": ["getMore"], "closeConnection": true`,
		`"failCommands": ["getMore"], "errorCode": 286`, // The position has left the oplog.
		`"failCommands": ["aggregate"], "errorCode": 239`,
		`"failCommands": ["aggregate", "getMore"], "errorCode": 91`,
	} {
		fail(`{"times": 2}`, fault)
		r.Update(rig.Views, `{}`, fmt.Sprintf(`{"$set": {"pipeline": [{"$set": {"n": %d}}]}}`, n)) // A new generation must be read.
		f.requireNext(fmt.Sprintf(`ok +{"_id":1,"n":%d}`, n))
	}
}

func TestOnAShardedCluster(t *testing.T) {
	cluster := mongotest.Sharded(t, mongod.Options{})
	r := rig.On(t, mongotest.Connect(t, cluster.URI()).Database("shop"))
	r.Insert("items", `{"_id": 1, "_part": "a", "org": 10}`)
	r.Insert("acts_for", `{"_part": "a", "user": "ann", "org": 10}`)
	r.Insert(rig.Views, copyOf("a", `"_part": "a"`))
	offer(r, "orgs", `"allow": [`+throughOrg+`]`)
	r.Start(actors.Config{})
	r.Settle()
	m := serveDefault(r).login(user("ann")).subscribe("orgs", "{}")
	require.Equal(t, "[1]", m.ids())

	r.Insert("items", `{"_id": 2, "_part": "a", "org": 10}`)
	require.Equal(t, "[1 2]", m.next())
	r.Engine.Close() // The hub keeps its stream moving by itself.
	r.Delete("acts_for", `{}`)
	require.Equal(t, "[]", m.next())
}

func TestASubscribableThatAppearsWhileASubscriberWaits(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "org": 10}`)
	r.Insert("acts_for", `{"_part": "a", "user": "ann", "org": 10}`)
	offer(r, "all", toEveryone)
	reading, release := make(chan struct{}), make(chan struct{})
	var once sync.Once
	monitor := &event.CommandMonitor{Started: func(ctx context.Context, e *event.CommandStartedEvent) {
		if collection, _ := e.Command.Lookup("aggregate").StringValueOK(); collection == "rows" {
			once.Do(func() {
				close(reading)
				select {
				case <-release:
				case <-ctx.Done():
				}
			})
		}
	}}
	db := mongotest.Connect(t, mongotest.URI(t), options.Client().SetMonitor(monitor)).Database(r.DB.Name())
	s := serve(r, live.Config{Database: db}, live.HandlerConfig{})
	slow, early, neighbor := s.login(user("bob")), s.login(user("ann")), s.login(`{"sub": "cy", "part": "b"}`)
	_, err := slow.conn.Send(r.Context(), "subscribe_all", "{}")
	require.NoError(t, err)
	<-reading

	_, err = early.conn.Send(r.Context(), "subscribe_late", "{}")
	require.NoError(t, err)
	early.requireRefused(live.CodeMethodNotFound, "other", "{}") // The hub has the request.
	neighbor.requireSilence()                                    // It has admitted it, and the read holds up no other partition.
	offer(r, "late", `"allow": [`+throughOrg+`]`)
	neighbor.requireSilence()
	close(release)

	m := early.mirror(early.receive())
	require.Equal(t, "[1]", m.ids())
	r.Delete("acts_for", `{}`)
	neighbor.requireSilence()
	require.Equal(t, "[]", early.subscribe("late", "{}").ids())
	require.Equal(t, "[]", m.ids())
}

func TestCommitsThatArriveTogetherStayApart(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`)
	var pause sync.RWMutex
	monitor := &event.CommandMonitor{Started: func(context.Context, *event.CommandStartedEvent) {
		pause.RLock()
		defer pause.RUnlock()
	}}
	db := mongotest.Connect(t, mongotest.URI(t), options.Client().SetMonitor(monitor)).Database(r.DB.Name())
	f := follow(r, startHub(r, live.Config{Database: db}), live.Query{})
	f.next()
	func() {
		pause.Lock()
		defer pause.Unlock()
		for range 4 {
			r.Update("items", `{}`, `{"$inc": {"n": 1}}`)
			r.Settle()
		}
	}()
	for n := range 4 {
		f.requireNext(fmt.Sprintf(`ok +{"_id":1,"n":%d}`, n+1))
	}
}

var rounds = flag.Int("rounds", 150, "how often a subscription races with a write")

func TestASubscriptionIncludesEveryAcknowledgedWrite(t *testing.T) {
	r := rig.New(t)
	c := serveDefault(r).login(user("ann"))
	for n := range *rounds {
		offer(r, fmt.Sprint(n), toEveryone)
		c.subscribe(fmt.Sprint(n), "{}")
		require.Nil(t, c.call(fmt.Sprint("unsubscribe_", n), "{}").Error)
	}
}

func TestAUserWhoMayOnlyRead(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`)
	admin := r.DB.Client().Database("admin")
	require.NoError(t, admin.RunCommand(r.Context(), raw.D("configureFailPoint", "failCommand", "mode", "alwaysOn",
		"data", raw.D("appName", t.Name(), "failCommands", bson.A{"update", "insert", "findAndModify"}, "errorCode", 13))).Err())
	defer func() {
		require.NoError(t, admin.RunCommand(r.Context(), raw.D("configureFailPoint", "failCommand", "mode", "off")).Err())
	}()
	client := mongotest.Connect(t, mongotest.URI(t), options.Client().SetAppName(t.Name()))
	hub := startHub(r, live.Config{Database: client.Database(r.DB.Name())})
	first := follow(r, hub, live.Query{})
	first.requireNext(`ok +{"_id":1}`)
	r.Insert("items", `{"_id": 2, "_part": "a"}`)
	r.Settle()
	follow(r, hub, live.Query{}).requireNext(`ok +{"_id":1} +{"_id":2}`)
	r.Delete("items", `{"_id": 1}`)
	first.requireNext(`ok +{"_id":2}`)
	first.requireNext(`ok -{"_id":1}`)
}
