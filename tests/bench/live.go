package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/wire"
	"github.com/actorview/actorview/view"
)

// Each socket is a user, who follows one row that all follow, and some accounts of their own team.
const (
	sockets           = 1000
	accountsOfASocket = 9
	subscriptions     = sockets * (accountsOfASocket + 1)
)

var accounts = newShape("accounts", fmt.Sprintf(`[{"$group": {"_id": "$customer", "total": {"$sum": "$amount"}}},
	{"$set": {"team": {"$mod": ["$_id", %d]}}}]`, sockets), "orders")

func liveSubscriptions(b *bench) {
	const work = "10,000 subscriptions"
	s := shop{orders: sockets * accountsOfASocket * len(statuses), customers: sockets * accountsOfASocket, partitions: 1}
	b.fill(s)
	b.offer()
	for _, through := range b.interfaces {
		floor := b.floor()
		b.define(accounts, tenant(0))
		b.define(byStatus, tenant(0))
		e, url := b.startServing(through)
		b.awaitBuilt(2)
		before := e.megabytes()
		var crowd *audience
		joined := timed(func() { crowd = b.gather(url) })
		kilobytes := (e.megabytes() - before) * 1000 / subscriptions
		b.flush()

		var viewLags, clientLags, broadcasts sample
		for range 200 { // In turns, so that both see the same machine.
			order := pickWhere(s, false)
			viewLags = append(viewLags, b.lag(b.rowProbe(accounts, tenant(0), s.customer(order), b.raise("orders", order))))
			crowd.await(crowd.accounts, 1)
			time.Sleep(5 * time.Millisecond)
			clientLags = append(clientLags, timed(func() { b.raise("orders", order)(); crowd.await(crowd.accounts, 1) }))
			time.Sleep(5 * time.Millisecond)
		}
		for range 50 {
			broadcasts = append(broadcasts, timed(func() { b.raise("orders", pickWhere(s, true))(); crowd.await(crowd.shared, sockets) }))
			crowd.await(crowd.accounts, 1)
			time.Sleep(20 * time.Millisecond)
		}
		crowd.leave()
		b.verify()
		e.stop()
		b.clear()
		b.table.times(work, through, "write to client / view's lag", clientLags.median(), viewLags.median(), atMost(2))
		b.table.times(work, through, "write to last of 1,000 sockets / floor", broadcasts.median(), floor, atMost(10))
		b.table.add(work, through, "memory of one / 20 kB", fmt.Sprintf("%.1f kB", kilobytes), kilobytes/20, atMost(1))
		b.table.times(work, through, "time to open them all / floor", joined, floor, goal{})
	}
}

func (b *bench) offer() {
	b.insert("teams", 0, sockets, func(id int) bson.Raw { return raw.Doc("_id", id, "_part", tenant(0), "user", id, "team", id) })
	b.index("teams", "_part", "user")
	byID := func(kind string) bson.D { return raw.D("id", raw.D("field", "_id", "type", kind)) }
	must(b.db.Collection(view.SubscribablesCollection).InsertMany(b.ctx, []bson.D{
		raw.D("_id", "status", "targetCollection", byStatus.name, "params", byID("string"), "allow", bson.A{raw.D("everyone", true)}),
		raw.D("_id", "account", "targetCollection", accounts.name, "params", byID("int"),
			"allow", bson.A{raw.D("field", "team", "via", raw.D("collection", "teams", "on", "team", "user", "user"))}),
	}))
}

// startServing starts an engine with a hub beside it. Through the API, the memory
// that it reports includes the clients' ends of the sockets.
func (b *bench) startServing(through via) (e engine, url string) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	url = "ws://" + listener.Addr().String() + "/live"
	if through != "" {
		check(listener.Close())
		for name, v := range map[string]string{"ACTORVIEW_LIVE": listener.Addr().String(), "ACTORVIEW_LIVE_SECRET": wire.Secret} {
			check(os.Setenv(name, v))
			defer os.Unsetenv(name)
		}
		return b.start(through), url
	}
	client := must(mongo.Connect(options.Client().ApplyURI(b.uri)))
	hub := must(live.Start(b.ctx, live.Config{Database: client.Database(b.db.Name())}))
	server := &http.Server{Handler: must(hub.Handler(live.HandlerConfig{Authenticate: must(live.HS256([]byte(wire.Secret)))}))}
	go func() { _ = server.Serve(listener) }() // It ends with Close.
	e = b.start(through)
	stopEngine := e.stop
	e.stop = func() {
		stopEngine()
		hub.Close()
		check(server.Close())
		check(client.Disconnect(b.ctx))
	}
	return e, url
}

// audience is the clients. Each update that one gets puts a mark on a channel.
type audience struct {
	ctx              context.Context // It ends with the first failure.
	shared, accounts chan struct{}
	leave            func()
}

// gather returns once every subscription has its row.
func (b *bench) gather(url string) *audience {
	ctx, cancel := context.WithCancelCause(b.ctx)
	var clients sync.WaitGroup
	a := &audience{ctx: ctx, shared: make(chan struct{}, sockets), accounts: make(chan struct{}, sockets), leave: func() {
		cancel(nil)
		clients.Wait()
	}}
	ready := make(chan struct{}, subscriptions)
	for user := range sockets {
		conn := must(wire.Dial(ctx, url))
		clients.Go(func() {
			cancel(a.attend(conn, user, ready))
			_ = conn.CloseNow() // The end of ctx may have closed it.
		})
	}
	a.await(ready, subscriptions)
	return a
}

func (a *audience) attend(conn *wire.Conn, user int, ready chan<- struct{}) error {
	token := wire.Token(fmt.Sprintf(`{"user": %d, "part": %q}`, user, tenant(0)))
	calls := [][2]string{{"auth", fmt.Sprintf(`{"token": %q}`, token)}, {"subscribe_status", fmt.Sprintf(`{"id": %q}`, statuses[len(statuses)-1])}}
	const sharedCall = 2
	for n := range accountsOfASocket {
		calls = append(calls, [2]string{"subscribe_account", fmt.Sprintf(`{"id": %d}`, user+n*sockets)})
	}
	for _, call := range calls {
		if _, err := conn.Send(a.ctx, call[0], call[1]); err != nil {
			return err
		}
	}
	var sharedID string
	for {
		switch m, err := conn.Receive(a.ctx); {
		case err != nil:
			return err
		case m.ID == 1 && m.Error == nil:
		case len(m.Result.Data) == 1:
			if m.ID == sharedCall {
				sharedID = m.Result.SubscriptionID
			}
			ready <- struct{}{}
		case len(m.Params.Changed) != 1:
			return fmt.Errorf("a client got %s", m.Text)
		case m.Params.SubscriptionID == sharedID:
			a.shared <- struct{}{}
		default:
			a.accounts <- struct{}{}
		}
	}
}

func (a *audience) await(marks <-chan struct{}, count int) {
	giveUp := time.After(time.Minute)
	for got := range count {
		select {
		case <-marks:
		case <-a.ctx.Done():
			check(context.Cause(a.ctx))
		case <-giveUp:
			check(fmt.Errorf("only %d of %d messages came", got, count))
		}
	}
}
