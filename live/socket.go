package live

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/actorview/actorview/view"
)

const (
	// writeTimeout is how long a client may take over one message.
	writeTimeout = 2 * time.Minute
	// pingInterval is below the idle limit of usual proxies.
	pingInterval = 25 * time.Second
	// shutdownGrace is how long a client gets to answer the close when the hub ends.
	shutdownGrace = time.Second
	// maxKeptBuffer bounds the memory that a socket keeps after a large message.
	maxKeptBuffer = 4 << 10

	reasonShutdown = "the server is shutting down"
	reasonExpired  = "the token has expired"
)

// socket is one client. One goroutine owns its state and writes to it, and
// another only reads its messages.
type socket struct {
	*handler
	conn *websocket.Conn
	// ctx ends the connection with no farewell.
	ctx    context.Context
	cancel context.CancelFunc

	// identity is nil until the first valid token.
	identity *Identity
	// deadline closes the socket, also while a write is stuck.
	deadline *time.Timer
	// stuck runs during a write. It costs less than a context for each.
	stuck  *time.Timer
	lines  map[*Subscription]*line
	lastID int
	// unanswered counts the lines that await their first result.
	unanswered int
	buffer     []byte

	wake signal
	mu   sync.Mutex
	// ready are the subscriptions that may have something to take.
	ready  []*Subscription
	listed set[*Subscription]
}

// line is a subscription as its socket knows it.
type line struct {
	id string
	// request is the id of the call that made it, until that is answered.
	request json.RawMessage
	// state is what the client takes it to be.
	state view.State
}

func newSocket(h *handler, conn *websocket.Conn) *socket {
	s := &socket{handler: h, conn: conn, lines: map[*Subscription]*line{}, wake: make(signal, 1), listed: set[*Subscription]{}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.stuck = time.AfterFunc(writeTimeout, s.cancel)
	s.stuck.Stop()
	return s
}

func (s *socket) serve() {
	calls := make(chan call)
	var helpers sync.WaitGroup
	helpers.Go(func() { s.read(calls) })
	s.closeAt(time.Now().Add(s.config.AuthTimeout), CloseAuthTimeout, "no valid token came in time")
	forgetShutdown := context.AfterFunc(s.hub.ctx, func() {
		defer time.AfterFunc(shutdownGrace, s.cancel).Stop()
		s.close(websocket.StatusGoingAway, reasonShutdown)
	})
	pings := time.NewTicker(pingInterval)
	defer func() {
		pings.Stop()
		s.deadline.Stop()
		forgetShutdown()
		if s.identity == nil {
			s.unauthenticated.Add(-1)
		}
		for subscription := range s.lines {
			subscription.Close()
		}
		_ = s.conn.CloseNow() // It fails only if the socket is closed.
		helpers.Wait()
	}()

	// An unsubscribe waits for the answers before it, since it may mean one of those.
	var postponed *call
	for {
		input := calls
		if postponed != nil {
			input = nil
		}
		select {
		case <-s.ctx.Done():
			return
		case <-pings.C:
			helpers.Go(s.ping)
		case <-s.wake:
			s.flush()
		case c := <-input:
			if strings.HasPrefix(c.method, "unsubscribe_") {
				postponed = &c
			} else {
				s.handle(c)
			}
		}
		if postponed != nil && s.unanswered == 0 {
			s.handle(*postponed)
			postponed = nil
		}
	}
}

func (s *socket) read(calls chan<- call) {
	defer s.cancel()
	for {
		kind, text, err := s.conn.Read(s.ctx)
		if err != nil {
			return
		}
		select {
		case calls <- parseCall(kind, text):
		case <-s.ctx.Done():
			return
		}
	}
}

// ping keeps the connection in use, so that a dead peer makes a write fail.
func (s *socket) ping() {
	ctx, cancel := context.WithTimeout(s.ctx, pingInterval)
	defer cancel()
	_ = s.conn.Ping(ctx) // A client that is only slow may not answer.
}

func (s *socket) close(code websocket.StatusCode, reason string) {
	_ = s.conn.Close(code, reason) // The client may be gone.
	s.cancel()
}

func (s *socket) closeAt(when time.Time, code websocket.StatusCode, reason string) {
	s.deadline = time.AfterFunc(time.Until(when), func() { s.close(code, reason) })
}

// write sends one message, unless the token has expired.
func (s *socket) write(message []byte) {
	if s.buffer = message[:0]; cap(message) > maxKeptBuffer {
		s.buffer = nil
	}
	if s.identity != nil && !time.Now().Before(s.identity.Expires) {
		s.close(CloseTokenExpired, reasonExpired)
		return
	}
	s.stuck.Reset(writeTimeout)
	defer s.stuck.Stop()
	if err := s.conn.Write(s.ctx, websocket.MessageText, message); err != nil {
		s.cancel()
	}
}

func (s *socket) handle(c call) {
	refused := c.refused
	subscribable, subscribes := strings.CutPrefix(c.method, "subscribe_")
	left, unsubscribes := strings.CutPrefix(c.method, "unsubscribe_")
	switch {
	case refused != nil:
	case c.method == "auth":
		refused = s.authenticate(c.params)
	case s.identity == nil:
		refused = refuse(CodeNotAuthenticated, "call auth with a token first")
	case subscribes:
		if refused = s.subscribe(subscribable, c); refused == nil {
			return // The first result answers it.
		}
	case unsubscribes:
		refused = s.unsubscribe(left, c.params)
	default:
		refused = refuse(CodeMethodNotFound, "the methods are auth, subscribe_<name> and unsubscribe_<name>")
	}
	if c.id != nil {
		s.write(appendResponse(s.buffer, c.id, refused))
	}
}

func (s *socket) authenticate(params arguments) *refusal {
	var token string
	if json.Unmarshal(params["token"], &token) != nil || token == "" {
		return refuse(CodeInvalidParams, "auth needs token, a string")
	}
	identity, err := s.config.Authenticate(s.ctx, token)
	if err == nil {
		err = identity.validate()
	}
	switch {
	case err != nil:
		s.hub.config.Logger.Debug().Err(err).Msg("refused a token")
		return refuse(CodeTokenRefused, "the token is not valid")
	case s.identity != nil && !s.identity.sameAs(identity):
		return refuse(CodeIdentityChanged, "the token is for another user or partition; open another socket")
	case !s.deadline.Stop():
		return refuse(CodeTokenRefused, "the token came too late")
	case s.identity == nil:
		s.unauthenticated.Add(-1)
	}
	s.identity = &identity
	s.closeAt(identity.Expires, CloseTokenExpired, reasonExpired)
	return nil
}

func (s *socket) subscribe(name string, c call) *refusal {
	switch {
	case c.id == nil:
		return refuse(CodeInvalidRequest, "a subscription needs a request with an id")
	case len(s.lines) >= s.config.MaxSubscriptions:
		return refuse(CodeTooManySubscriptions, "a socket can have %d subscriptions", s.config.MaxSubscriptions)
	}
	key := scopeKey{partition: keyOf(s.identity.Partition), global: s.identity.Global}
	subscription := s.hub.subscribe(key, demand{name: name, arguments: c.params, identity: *s.identity}, s.list)
	s.lastID++
	s.unanswered++
	s.lines[subscription] = &line{id: strconv.Itoa(s.lastID), request: c.id, state: view.StateOK}
	return nil
}

// unsubscribe ends the subscription with an id, or all with the same parameters.
func (s *socket) unsubscribe(name string, params arguments) *refusal {
	var id string
	text, byID := params[subscriptionIDField]
	if byID && (json.Unmarshal(text, &id) != nil || len(params) > 1) {
		return refuse(CodeInvalidParams, "%s must be a string, and stand alone", subscriptionIDField)
	}
	refused := refuse(CodeNoSuchSubscription, "this socket has no such subscription")
	for subscription, l := range s.lines {
		if asked := subscription.demand; asked.name == name && (byID && l.id == id || !byID && asked.arguments.equal(params)) {
			s.drop(subscription)
			refused = nil
		}
	}
	return refused
}

func (s *socket) drop(subscription *Subscription) {
	delete(s.lines, subscription)
	subscription.Close()
}

// list notes that a subscription may have something to take. Any goroutine calls it.
func (s *socket) list(subscription *Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.listed.has(subscription) {
		s.listed[subscription], s.ready = struct{}{}, append(s.ready, subscription)
		s.wake.raise()
	}
}

// flush sends one update of each ready subscription, so that a busy one cannot starve the others.
func (s *socket) flush() {
	s.mu.Lock()
	ready := s.ready
	s.ready = nil
	clear(s.listed)
	s.mu.Unlock()
	for _, subscription := range ready {
		l := s.lines[subscription]
		if l == nil {
			continue
		}
		switch update, ok, err := subscription.take(); {
		case err != nil: // Only one that has not started can fail.
			s.unanswered--
			s.drop(subscription)
			s.write(appendResponse(s.buffer, l.request, refusalOf(err, subscription.demand.name, s.hub.config.MaxRows)))
		case ok:
			s.send(l, update)
			if subscription.hasMore() {
				s.list(subscription)
			}
		}
	}
}

func (s *socket) send(l *line, update Update) {
	switch {
	case l.request != nil:
		s.write(appendFirstResult(s.buffer, l.request, l.id, update))
		l.request = nil
		s.unanswered--
	case update.Whole || update.Volatile != nil || len(update.Changed)+len(update.Removed) > 0:
		s.write(appendUpdate(s.buffer, l.id, update))
	}
	if update.State != l.state && update.State != StatePending {
		l.state = update.State
		s.write(appendStatus(s.buffer, l.id, l.state))
	}
}
