package live_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/tests/internal/wire"
	"github.com/actorview/actorview/view"
)

func (c *client) requireClosed(code websocket.StatusCode) {
	c.T.Helper()
	m, err := c.conn.Receive(c.Context())
	closed, ok := errors.AsType[websocket.CloseError](err)
	require.True(c.T, ok, "got %s, %v", m.Text, err)
	require.Equal(c.T, code, closed.Code)
	require.NotEmpty(c.T, closed.Reason)
}

func TestMessagesAsTheyAreOnTheWire(t *testing.T) {
	r := withItems(t, actors.Config{},
		`{"_id": 1, "_part": "a", "_key": "own", "safe": {"$numberLong": "9007199254740991"}, "big": [{"$numberLong": "-9007199254740992"}], "at": {"$date": "2020-01-02T03:04:05Z"}}`)
	offer(r, "all", toEveryone)
	c := serveDefault(r).login(user("ann"))
	const key = `"az7k9WHXaSLIFgAFweRSgw"` // It is the same in every process.
	require.JSONEq(t, fmt.Sprintf(`{"jsonrpc": "2.0", "id": 2, "result": {"subscription_id": "1", "seq": "%d", "data": [{"_id": 1, "_key": %s,
		"safe": 9007199254740991, "big": [{"$numberLong": "-9007199254740992"}], "at": {"$date": "2020-01-02T03:04:05Z"}}]}}`, r.Status("a").Seq, key),
		c.call("subscribe_all", "{}").Text)

	next := func() string {
		m, err := c.conn.Receive(r.Context())
		require.NoError(t, err)
		return m.Text
	}
	r.Delete("items", `{}`)
	r.Settle()
	require.JSONEq(t, fmt.Sprintf(`{"jsonrpc": "2.0", "method": "subscription:update",
		"params": {"subscription_id": "1", "seq": "%d", "changed": [], "removed": [%s]}}`, r.Status("a").Seq, key), next())
	r.Update(rig.Views, `{}`, `{"$set": {"pipeline": [{"$out": "x"}]}}`)
	require.JSONEq(t, `{"jsonrpc": "2.0", "method": "subscription:status", "params": {"subscription_id": "1", "state": "errored"}}`, next())
}

func TestParametersAreTypedValues(t *testing.T) {
	const oid, uuid = `"0123456789abcdef01234567"`, `"00112233-4455-6677-8899-aabbccddeeff"`
	r := withItems(t, actors.Config{},
		`{"_id": 1, "_part": "a", "v": "$v"}`, `{"_id": 2, "_part": "a", "v": 7.0}`, `{"_id": 3, "_part": "a", "v": false}`,
		`{"_id": 4, "_part": "a", "v": {"$oid": `+oid+`}}`, `{"_id": 5, "_part": "a", "v": {"$uuid": `+uuid+`}}`,
		`{"_id": 6, "_part": "a", "v": {"$numberLong": "9007199254740993"}}`, `{"_id": 7, "_part": "a", "v": ["$v", 7]}`, `{"_id": 8, "_part": "a"}`)
	c := serveDefault(r).login(user("ann"))
	for kind, cases := range map[string]map[string]string{
		"string":   {`"$v"`: "[1]", `""`: "[]", `7`: "", `{"$regex": ".*"}`: ""},
		"int":      {`7`: "[2]", `7.0`: "[2]", `{"$numberLong": "9007199254740993"}`: "[6]", `9007199254740992`: "[]", `7.5`: "", `"7"`: "", `1e300`: ""},
		"bool":     {`false`: "[3]", `0`: ""},
		"objectId": {oid: "[4]", `{"$oid": ` + oid + `}`: "[4]", `"xyz"`: ""},
		"uuid":     {uuid: "[5]", `{"$binary": {"base64": "ABEiM0RVZneImaq7zN3u/w==", "subType": "04"}}`: "[5]", `"xyz"`: ""},
	} {
		offer(r, kind, toEveryone+`, "params": {"p": {"field": "v", "type": "`+kind+`"}}`)
		cases[`null`], cases[`{"$ne": null}`], cases[`[7]`] = "", "", ""
		for argument, want := range cases {
			if params := `{"p": ` + argument + `}`; want == "" {
				c.requireRefused(live.CodeInvalidParams, "subscribe_"+kind, params)
			} else {
				require.Equal(t, want, c.subscribe(kind, params).ids(), "%s %s", kind, argument)
			}
		}
	}
	c.requireRefused(live.CodeInvalidParams, "subscribe_int", `{}`)
	c.requireRefused(live.CodeInvalidParams, "subscribe_int", `{"p": 7, "q": 7}`)
}

func TestBadMessagesLeaveTheSocketUsable(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`)
	offer(r, "all", toEveryone)
	c := serveDefault(r).dial()
	for _, method := range []string{"subscribe_all", "subscribe_absent", "unsubscribe_all", "other"} {
		c.requireRefused(live.CodeNotAuthenticated, method, "{}")
	}
	c.requireRefused(live.CodeInvalidParams, "auth", `{"token": 5}`)
	c.requireRefused(live.CodeTokenRefused, "auth", withToken("not a token"))
	c.requireRefused(live.CodeNotAuthenticated, "subscribe_all", "{}")
	c.login(user("ann"))
	for text, code := range map[string]int{
		`{"jsonrpc": `:                         live.CodeParseError,
		``:                                     live.CodeParseError,
		"\"\xff\"":                             live.CodeParseError,
		`null`:                                 live.CodeInvalidRequest,
		`[]`:                                   live.CodeInvalidRequest,
		`{"id": 1, "method": "subscribe_all"}`: live.CodeInvalidRequest,
		`{"jsonrpc": "2.0", "id": {}, "method": "subscribe_all"}`:               live.CodeInvalidRequest,
		`{"jsonrpc": "2.0", "id": 1, "method": 5}`:                              live.CodeInvalidRequest,
		`{"jsonrpc": "2.0", "id": 1, "method": "other"}`:                        live.CodeMethodNotFound,
		`{"jsonrpc": "2.0", "id": 1, "method": "subscribe_"}`:                   live.CodeMethodNotFound,
		`{"jsonrpc": "2.0", "id": 1, "method": "subscribe_all", "params": [1]}`: live.CodeInvalidParams,
		`{"jsonrpc": "2.0", "id": 1, "method": "unsubscribe_all"}`:              live.CodeNoSuchSubscription,
	} {
		require.NoError(t, c.conn.Write(r.Context(), websocket.MessageText, []byte(text)))
		m := c.receive()
		require.NotNil(t, m.Error, text)
		require.Equal(t, code, m.Error.Code, text)
	}
	require.NoError(t, c.conn.Write(r.Context(), websocket.MessageBinary, []byte("{}")))
	require.Equal(t, live.CodeInvalidRequest, c.receive().Error.Code)
	require.NoError(t, c.conn.Write(r.Context(), websocket.MessageText, []byte(`{"jsonrpc": "2.0", "method": "subscribe_all"}`)))
	require.Equal(t, "[1]", c.subscribe("all", "null").ids(), "a notification gets no response")
}

func TestUnsubscribe(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`, `{"_id": 2, "_part": "a"}`)
	offer(r, "one", toEveryone+`, "params": {"id": {"field": "_id", "type": "int"}}`)
	s := serveDefault(r)
	c := s.login(user("ann"))
	c.subscribe("one", `{"id": 1}`)
	byID, kept := c.subscribe("one", `{"id": 2}`), c.subscribe("one", `{"id": 2}`)
	s.login(user("ann")).requireRefused(live.CodeNoSuchSubscription, "unsubscribe_one", `{"subscription_id": "`+kept.id+`"}`)
	require.JSONEq(t, `{"jsonrpc": "2.0", "id": 5, "result": {}}`, c.call("unsubscribe_one", `{"id": 1.0}`).Text)
	require.Nil(t, c.call("unsubscribe_one", `{"subscription_id": "`+byID.id+`"}`).Error)
	c.requireRefused(live.CodeNoSuchSubscription, "unsubscribe_one", `{"id": 1}`)

	for _, method := range []string{"subscribe_one", "unsubscribe_one"} { // The second does not wait for the first.
		_, err := c.conn.Send(r.Context(), method, `{"id": 1}`)
		require.NoError(t, err)
	}
	require.Len(t, c.receive().Result.Data, 1)
	require.Nil(t, c.receive().Error)

	r.Delete("items", `{}`)
	require.Equal(t, "[]", kept.next())
	c.requireSilence()
	require.Equal(t, 1, c.notifications)
}

func TestRenewalAndExpiry(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`)
	offer(r, "all", toEveryone)
	c := serveDefault(r).login(user("ann"))
	m := c.subscribe("all", "{}")
	for _, other := range []string{user("bob"), `{"sub": "ann", "part": "b"}`, `{"sub": "ann", "part": "a", "global": true}`} {
		c.requireRefused(live.CodeIdentityChanged, "auth", withToken(wire.Token(other)))
	}
	for _, invalid := range []string{`{"sub": "ann", "part": "a", "exp": 1}`, `{"sub": "ann"}`, `{"sub": "", "part": "a"}`} {
		c.requireRefused(live.CodeTokenRefused, "auth", withToken(wire.Token(invalid)))
	}
	r.Delete("items", `{}`)
	require.Equal(t, "[]", m.next(), "a refused renewal leaves the old token")

	expires := time.Now().Add(3 * time.Second).Truncate(time.Second)
	c.login(fmt.Sprintf(`{"sub": "ann", "part": "a", "exp": %d}`, expires.Unix()))
	c.requireClosed(live.CloseTokenExpired)
	require.WithinRange(t, time.Now(), expires.Add(-time.Second), expires.Add(rig.Patience))
}

func TestAHostsOwnCheck(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": "ann", "_part": "a"}`, `{"_id": "bob", "_part": "a"}`)
	offer(r, "mine", `"allow": [{"field": "_id"}]`)
	partition, err := view.NewPartition("a")
	require.NoError(t, err)
	ann, later := raw.Value("ann"), time.Now().Add(time.Hour)
	identities := map[string]live.Identity{
		"good":         {User: ann, Partition: partition, Expires: later},
		"no expiry":    {User: ann, Partition: partition},
		"no partition": {User: ann, Expires: later},
		"no user":      {Partition: partition, Expires: later},
		"null user":    {User: raw.Null, Partition: partition, Expires: later},
	}
	c := serve(r, live.Config{}, live.HandlerConfig{Authenticate: func(_ context.Context, token string) (live.Identity, error) {
		return identities[token], nil
	}}).dial()
	for _, token := range []string{"no expiry", "no partition", "no user", "null user", "unknown"} {
		c.requireRefused(live.CodeTokenRefused, "auth", withToken(token))
	}
	require.Nil(t, c.call("auth", withToken("good")).Error)
	require.Equal(t, `["ann"]`, c.subscribe("mine", "{}").ids())
}

func TestLimits(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "x": "ann"}`, `{"_id": 2, "_part": "a", "y": "ann"}`)
	offer(r, "all", toEveryone)
	offer(r, "x", `"allow": [{"field": "x"}]`)
	offer(r, "either", `"allow": [{"field": "x"}, {"field": "y"}]`)
	s := serve(r, live.Config{MaxRows: 1}, live.HandlerConfig{MaxMessageBytes: 1000, MaxSubscriptions: 2, MaxUnauthenticated: 1})

	c := s.dial()
	_, response, err := websocket.Dial(r.Context(), s.url, nil)
	require.Error(t, err)
	require.Equal(t, http.StatusServiceUnavailable, response.StatusCode)
	c.login(user("ann"))
	other := s.login(user("bob"))

	c.requireRefused(live.CodeTooManyRows, "subscribe_all", "{}")
	c.requireRefused(live.CodeTooManyRows, "subscribe_either", "{}")
	c.subscribe("x", "{}")
	c.subscribe("x", "{}")
	c.requireRefused(live.CodeTooManySubscriptions, "subscribe_x", "{}")
	require.Nil(t, c.call("unsubscribe_x", "{}").Error)
	c.subscribe("x", "{}")

	_, err = c.conn.Send(r.Context(), "auth", withToken(strings.Repeat("x", 1000)))
	require.NoError(t, err)
	c.requireClosed(websocket.StatusMessageTooBig)

	serve(r, live.Config{}, live.HandlerConfig{AuthTimeout: time.Millisecond}).dial().requireClosed(live.CloseAuthTimeout)
	go s.hub.Close()
	other.requireClosed(websocket.StatusGoingAway)
}

func TestASlowSocketGetsTheWholeResult(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a"}`)
	offer(r, "all", toEveryone)
	s := serve(r, live.Config{Backlog: 1}, live.HandlerConfig{})
	m := s.login(user("ann")).subscribe("all", "{}")
	quick := serveHub(r, s.hub, live.HandlerConfig{}).login(user("bob")).subscribe("all", "{}")

	s.gate.Lock()
	for range 6 {
		r.Update("items", `{}`, `{"$inc": {"n": 1}}`)
		quick.next()
	}
	s.gate.Unlock()
	for m.last().rows[0] != `{"_id":1,"n":6}` {
		m.next()
	}
	require.Less(t, len(m.history), 7)
	require.True(t, slices.ContainsFunc(m.history[1:], func(h holding) bool { return h.whole }))
}

func TestVolatileValuesReachOnlyThoseWhoHoldTheRow(t *testing.T) {
	r := withItems(t, actors.Config{}, `{"_id": 1, "_part": "a", "owner": "ann", "cpu": 1}`, `{"_id": 2, "_part": "a", "owner": "bob"}`)
	offer(r, "mine", `"allow": [{"field": "owner"}]`)
	s := serveDefault(r)
	ann, bob := s.login(user("ann")), s.login(user("bob"))
	m := ann.subscribe("mine", "{}")
	others := bob.subscribe("mine", "{}")
	send := func(seq int64, fields ...any) {
		id := raw.Doc("partition", "a", "generation", r.Status("a").Generation, "id", 1)
		s.hub.Volatile(view.Named("a"), seq, raw.Embed(id), raw.Doc(fields...))
	}

	// It is on top of a commit that is still to come, and that misses this subscription.
	first := r.Status("a").Seq
	send(first+1, "cpu", 2)
	ann.requireSilence()
	r.Update("items", `{"_id": 2}`, `{"$set": {"n": 1}}`)
	got := ann.receive().Params
	require.JSONEq(t, `{"cpu": 2}`, string(got.Fields))
	require.Equal(t, first, got.Seq)
	require.Contains(t, m.rows, got.Key)
	others.next()
	bob.requireSilence()

	send(r.Status("a").Seq, "cpu", 3, "owner", "eve")
	ann.requireSilence()
	r.Update("items", `{"_id": 1}`, `{"$set": {"cpu": 4}}`)
	m.next()
	send(first, "cpu", 3) // It is older than the row.
	ann.requireSilence()
}
