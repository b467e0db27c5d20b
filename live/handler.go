package live

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

// The defaults of HandlerConfig.
const (
	DefaultMaxMessageBytes    = 64 << 10
	DefaultMaxSubscriptions   = 1000
	DefaultMaxUnauthenticated = 1024
	DefaultAuthTimeout        = 10 * time.Second
)

// HandlerConfig sets up a handler. Only Authenticate is required; a zero field has its default.
type HandlerConfig struct {
	// Authenticate is HS256, PublicKey, or the host's own check.
	Authenticate Authenticator
	// MaxMessageBytes bounds a client's message.
	MaxMessageBytes int64
	// MaxSubscriptions bounds those of one socket.
	MaxSubscriptions int
	// MaxUnauthenticated bounds the sockets that have not shown a valid token yet.
	MaxUnauthenticated int
	// AuthTimeout is how long a socket has for that.
	AuthTimeout time.Duration
}

type handler struct {
	hub             *Hub
	config          HandlerConfig
	unauthenticated atomic.Int64
}

// Handler serves subscribables as JSON-RPC 2.0 over WebSocket, at any path. Its
// sockets end with the hub.
func (h *Hub) Handler(config HandlerConfig) (http.Handler, error) {
	if config.Authenticate == nil {
		return nil, errors.New("live: Authenticate is required")
	}
	if config.MaxMessageBytes < 0 || config.MaxSubscriptions < 0 || config.MaxUnauthenticated < 0 || config.AuthTimeout < 0 {
		return nil, errors.New("live: no limit of a HandlerConfig can be negative")
	}
	config.MaxMessageBytes = cmp.Or(config.MaxMessageBytes, DefaultMaxMessageBytes)
	config.MaxSubscriptions = cmp.Or(config.MaxSubscriptions, DefaultMaxSubscriptions)
	config.MaxUnauthenticated = cmp.Or(config.MaxUnauthenticated, DefaultMaxUnauthenticated)
	config.AuthTimeout = cmp.Or(config.AuthTimeout, DefaultAuthTimeout)
	return &handler{hub: h, config: config}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h.unauthenticated.Add(1) > int64(h.config.MaxUnauthenticated) {
		h.unauthenticated.Add(-1)
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("%d sockets are waiting to authenticate already", h.config.MaxUnauthenticated), http.StatusServiceUnavailable)
		return
	}
	// Any origin may connect. The token comes in a message, so a page cannot borrow it as it could a cookie.
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil { // Accept has answered.
		h.unauthenticated.Add(-1)
		return
	}
	conn.SetReadLimit(h.config.MaxMessageBytes)
	// The socket outlives this call, which frees the request and the server's buffers.
	if !h.hub.spawn(newSocket(h, conn).serve) {
		h.unauthenticated.Add(-1)
		_ = conn.Close(websocket.StatusGoingAway, reasonShutdown)
	}
}
