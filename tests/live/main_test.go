package live_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/tests/internal/wire"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) { defer binary.Remove(); mongotest.Main(m) }

const subscribables = view.SubscribablesCollection

// copyOf defines a view that has the documents of "items" as its rows, in the target "rows".
func copyOf(name, placement string) string {
	return fmt.Sprintf(`{"_id": %q, %s, "collections": ["items"], "pipeline": [], "targetCollection": "rows"}`, name, placement)
}

// withItems starts an engine on the view "a", which copies the items of the partition "a".
func withItems(t *testing.T, config actors.Config, items ...string) *rig.Rig {
	r := rig.New(t)
	r.Insert("items", items...)
	r.Insert(rig.Views, copyOf("a", `"_part": "a"`))
	r.Start(config)
	r.Settle()
	return r
}

// offer defines or replaces a subscribable over "rows".
func offer(r *rig.Rig, name, fields string) {
	r.T.Helper()
	r.Command(fmt.Sprintf(`{"update": %q, "updates": [{"q": {"_id": %q}, "u": {"targetCollection": "rows", %s}, "upsert": true}]}`, subscribables, name, fields))
}

const toEveryone = `"allow": [{"everyone": true}]`

func startHub(r *rig.Rig, config live.Config) *live.Hub {
	r.T.Helper()
	if config.Database == nil {
		config.Database = r.DB
	}
	hub, err := live.Start(r.Context(), config)
	require.NoError(r.T, err)
	r.T.Cleanup(hub.Close)
	return hub
}

// site is a hub behind a WebSocket server.
type site struct {
	*rig.Rig
	hub *live.Hub
	url string
	// gate holds up the server's writes while it is locked, as a full socket does.
	gate sync.RWMutex
}

func serve(r *rig.Rig, hubConfig live.Config, config live.HandlerConfig) *site {
	r.T.Helper()
	return serveHub(r, startHub(r, hubConfig), config)
}

func serveHub(r *rig.Rig, hub *live.Hub, config live.HandlerConfig) *site {
	r.T.Helper()
	s := &site{Rig: r, hub: hub}
	var err error
	if config.Authenticate == nil {
		config.Authenticate, err = live.HS256([]byte(wire.Secret))
		require.NoError(r.T, err)
	}
	handler, err := s.hub.Handler(config)
	require.NoError(r.T, err)
	server := httptest.NewUnstartedServer(handler)
	server.Listener = gatedListener{server.Listener, &s.gate}
	server.Start()
	r.T.Cleanup(server.Close)
	s.url = "ws://" + server.Listener.Addr().String()
	return s
}

func serveDefault(r *rig.Rig) *site { return serve(r, live.Config{}, live.HandlerConfig{}) }

type gatedListener struct {
	net.Listener
	gate *sync.RWMutex
}

func (l gatedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return gatedConn{conn, l.gate}, err
}

type gatedConn struct {
	net.Conn
	gate *sync.RWMutex
}

func (c gatedConn) Write(data []byte) (int, error) {
	c.gate.RLock()
	defer c.gate.RUnlock()
	return c.Conn.Write(data)
}

// client is a socket that applies what it reads to its mirrors.
type client struct {
	*rig.Rig
	conn    *wire.Conn
	mirrors map[string]*mirror
	// notifications counts those read so far.
	notifications int
}

// mirror is a client's copy of a subscription.
type mirror struct {
	client *client
	id     string
	// rows are JSON without _key, by key.
	rows  map[string]string
	state string
	// history is what it held after each message with rows.
	history  []holding
	volatile []wire.Body
}

type holding struct {
	seq   int64
	whole bool
	rows  []string
}

func dial(r *rig.Rig, url string) *client {
	r.T.Helper()
	conn, err := wire.Dial(r.Context(), url)
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = conn.CloseNow() })
	return &client{Rig: r, conn: conn, mirrors: map[string]*mirror{}}
}

func (s *site) dial() *client { return dial(s.Rig, s.url) }

func (s *site) login(claims string) *client { return s.dial().login(claims) }

func (c *client) login(claims string) *client {
	c.T.Helper()
	require.Nil(c.T, c.call("auth", withToken(wire.Token(claims))).Error)
	return c
}

func withToken(token string) string { return fmt.Sprintf(`{"token": %q}`, token) }

// user gives the claims of a user of the partition "a".
func user(name string) string { return fmt.Sprintf(`{"sub": %q, "part": "a"}`, name) }

func (c *client) receive() wire.Message {
	c.T.Helper()
	m, err := c.conn.Receive(c.Context())
	require.NoError(c.T, err)
	if m.Method == "" {
		return m
	}
	c.notifications++
	to := c.mirrors[m.Params.SubscriptionID]
	require.NotNil(c.T, to, "a message for no subscription: %s", m.Text)
	switch m.Method {
	case "subscription:update":
		to.apply(m.Params)
	case "subscription:status":
		to.state = m.Params.State
	case "subscription:volatile":
		to.volatile = append(to.volatile, m.Params)
	default:
		c.T.Fatalf("an unknown notification: %s", m.Text)
	}
	return m
}

func (c *client) call(method, params string) wire.Message {
	c.T.Helper()
	id, err := c.conn.Send(c.Context(), method, params)
	require.NoError(c.T, err)
	for {
		if m := c.receive(); m.Method == "" {
			require.Equal(c.T, id, m.ID, m.Text)
			return m
		}
	}
}

func (c *client) requireRefused(code int, method, params string) {
	c.T.Helper()
	m := c.call(method, params)
	require.NotNil(c.T, m.Error, "%s %s gave %s", method, params, m.Text)
	require.Equal(c.T, code, m.Error.Code, "%s %s gave %s", method, params, m.Text)
}

func (c *client) subscribe(name, params string) *mirror {
	c.T.Helper()
	return c.mirror(c.call("subscribe_"+name, params))
}

func (c *client) mirror(response wire.Message) *mirror {
	c.T.Helper()
	require.Nil(c.T, response.Error, response.Text)
	require.NotNil(c.T, response.Result.Data, response.Text)
	m := &mirror{client: c, id: response.Result.SubscriptionID, state: "ok"}
	m.apply(response.Result)
	c.mirrors[m.id] = m
	return m
}

// requireSilence fails if the writes so far sent the client anything new. A
// subscription is answered, or refused, only after them.
func (c *client) requireSilence() {
	c.T.Helper()
	before := c.notifications
	c.Settle()
	c.requireRefused(live.CodeMethodNotFound, "subscribe_absent", "{}")
	require.Equal(c.T, before, c.notifications)
}

// apply refuses an update that repeats something, or removes what was never sent.
func (m *mirror) apply(b wire.Body) {
	t := m.client.T
	t.Helper()
	if b.Data != nil {
		m.rows, b.Changed = map[string]string{}, b.Data
	} else {
		require.NotZero(t, len(b.Changed)+len(b.Removed), "an empty update")
	}
	for _, key := range b.Removed {
		require.Contains(t, m.rows, key)
		delete(m.rows, key)
	}
	for _, text := range b.Changed {
		var row map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(text, &row))
		var key string
		require.NoError(t, json.Unmarshal(row["_key"], &key))
		delete(row, "_key")
		plain, err := json.Marshal(row)
		require.NoError(t, err)
		if m.volatile == nil {
			require.NotEqual(t, m.rows[key], string(plain), "a repeated row")
		}
		m.rows[key] = string(plain)
	}
	if m.history != nil {
		require.GreaterOrEqual(t, b.Seq, m.last().seq)
	}
	m.history = append(m.history, holding{seq: b.Seq, whole: b.Data != nil, rows: slices.Sorted(maps.Values(m.rows))})
}

func (m *mirror) last() holding { return m.history[len(m.history)-1] }

// ids lists the _id of each row, as JSON.
func (m *mirror) ids() string {
	var ids []string
	for _, text := range m.last().rows {
		var row struct {
			ID json.RawMessage `json:"_id"`
		}
		require.NoError(m.client.T, json.Unmarshal([]byte(text), &row))
		ids = append(ids, string(row.ID))
	}
	return fmt.Sprint(ids)
}

// next reads the next update of the subscription, and returns the ids after it.
func (m *mirror) next() string {
	m.client.T.Helper()
	for seen := len(m.history); len(m.history) == seen; {
		m.client.receive()
	}
	return m.ids()
}

func (m *mirror) awaitState(state string) {
	m.client.T.Helper()
	for m.state != state {
		m.client.receive()
	}
}
