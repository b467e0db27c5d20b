// Package live pushes the changes of views to subscribers: in Go through
// [Hub.Subscribe], and over WebSocket through [Hub.Handler].
//
// A hub follows what engines commit, with a change stream of its own, so it
// works in any process, whether or not an engine runs there:
//
//	change stream → follower → one scope for each partition → feed → topic → subscription
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

// The defaults of Config.
const (
	DefaultBacklog = 1 << 20
	DefaultMaxRows = 100_000
)

// ErrClosed means that the subscription or its hub was closed.
var ErrClosed = errors.New("the subscription is closed")

// Config sets up a hub. Only Database is required; a zero field has its default.
type Config struct {
	// Database holds the views. The hub never disconnects it.
	Database *mongo.Database
	Layout   view.Layout
	// Backlog is how many bytes of updates may wait for one subscriber, behind
	// the next one. Past that they give way to a fresh whole result.
	Backlog int
	// MaxRows is the most rows that a subscription over WebSocket can load.
	MaxRows int
	// Logger gets no document's content and no token. Without one the hub is silent.
	Logger *zerolog.Logger
}

// Validate names the first field that a hub cannot work with.
func (c Config) Validate() error {
	switch {
	case c.Database == nil:
		return errors.New("live: Database is required")
	case c.Backlog < 0:
		return fmt.Errorf("live: Backlog is %d, and must be at least 1", c.Backlog)
	case c.MaxRows < 0:
		return fmt.Errorf("live: MaxRows is %d, and must be at least 1", c.MaxRows)
	}
	return c.Layout.Validate()
}

// Hub serves the subscriptions of one database. It is safe for concurrent use.
type Hub struct {
	config Config
	ctx    context.Context // It ends with the hub.
	cancel context.CancelFunc
	// running counts the goroutines of the follower, the scopes and the sockets.
	running sync.WaitGroup

	// mu guards the rest, and is never held during I/O.
	mu        sync.Mutex
	directory directory
	requests  []request
}

// request asks the follower to bring a scope up to the present: for a new
// subscription, or for a scope that must try its reads again.
type request struct {
	subscription *Subscription
	scope        *scope
}

// Start returns a hub that follows the database. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Hub, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	silent := zerolog.Nop()
	config.Database = server.Durable(config.Database)
	config.Layout = config.Layout.WithDefaults()
	config.Backlog = cmp.Or(config.Backlog, DefaultBacklog)
	config.MaxRows = cmp.Or(config.MaxRows, DefaultMaxRows)
	config.Logger = cmp.Or(config.Logger, &silent)

	h := &Hub{config: config, directory: newDirectory()}
	f, err := startFollower(ctx, h)
	if err != nil {
		return nil, fmt.Errorf("live: follow the views of %s: %w", config.Database.Name(), err)
	}
	h.ctx, h.cancel = context.WithCancel(context.WithoutCancel(ctx))
	h.running.Go(func() { f.run(h.ctx) })
	return h, nil
}

// Close ends all subscriptions and sockets, and waits for them.
func (h *Hub) Close() {
	h.mu.Lock()
	h.cancel()
	h.mu.Unlock()
	h.running.Wait()
}

// spawn runs work unless the hub is closed.
func (h *Hub) spawn(work func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return false
	}
	h.running.Go(work)
	return true
}

// Query selects rows. The zero Query selects all.
type Query struct {
	// Equal lists fields of the result, with the value that each must have. It
	// is indexed: a commit costs nothing for the subscriptions that it misses.
	Equal bson.D
	// Filter is a query on stored rows, as in view.Query. The server evaluates
	// it, so each distinct Filter costs one query for each commit of the view.
	Filter bson.D
}

// Subscribe follows the rows of a view that fit a query. No access rule applies.
// The first update holds them all, and includes every commit made before the
// call. ctx bounds only the wait for it. The error can wrap view.ErrNotFound.
func (h *Hub) Subscribe(ctx context.Context, id view.ID, query Query) (*Subscription, error) {
	wanted, err := query.selection()
	if err == nil {
		s := h.subscribe(scopeKey{view: id}, demand{selection: wanted}, nil)
		if err = s.awaitStart(ctx); err == nil {
			return s, nil
		}
		s.Close()
	}
	return nil, fmt.Errorf("subscribe to view %s: %w", id, err)
}

func (q Query) selection() (s selection, err error) {
	if len(q.Filter) > 0 {
		if s.filter, err = bson.Marshal(q.Filter); err != nil {
			return s, fmt.Errorf("encode Filter: %w", err)
		}
	}
	equal, err := bson.Marshal(append(bson.D{}, q.Equal...))
	if err != nil {
		return s, fmt.Errorf("encode Equal: %w", err)
	}
	for field, v := range raw.Fields(equal) {
		if !isPath(field) || !isSelectable(v) {
			return s, fmt.Errorf("the condition on %q is not a field with a plain value other than null; give it as Filter", field)
		}
		s.terms = append(s.terms, term{field: field, value: v})
	}
	return s, nil
}

// subscribe returns at once. onReady, if any, is called when there may be something to take.
func (h *Hub) subscribe(key scopeKey, d demand, onReady func(*Subscription)) *Subscription {
	s := &Subscription{hub: h, key: key, demand: d, onReady: onReady}
	if onReady == nil {
		s.ready = make(signal, 1)
	}
	h.request(request{subscription: s})
	return s
}

func (h *Hub) request(r request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, r)
}

func (h *Hub) takeRequests() []request {
	h.mu.Lock()
	defer h.mu.Unlock()
	requests := h.requests
	h.requests = nil
	return requests
}

// signal wakes one goroutine. It has room for one wake-up.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
