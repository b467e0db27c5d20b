package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/view"
)

// DefaultPageAddress is a free port of the loopback interface.
const DefaultPageAddress = "127.0.0.1:0"

const tokenLifetime = 10 * time.Minute

//go:embed page.html
var page []byte

// servePage serves a page that follows every shop's views, until stop is called.
func (d demo) servePage(ctx context.Context, address string) (url string, stop func(), err error) {
	for _, r := range reports {
		subscribable := raw.D("_id", r.name, "targetCollection", r.name, "allow", bson.A{raw.D("everyone", true)})
		if _, err := d.db.Collection(view.SubscribablesCollection).InsertOne(ctx, subscribable); err != nil {
			return "", nil, fmt.Errorf("define subscribable %s: %w", r.name, err)
		}
	}
	secret := []byte(rand.Text() + rand.Text())
	authenticate, err := live.HS256(secret)
	if err != nil {
		return "", nil, err
	}
	hub, err := live.Start(ctx, live.Config{Database: d.db})
	if err != nil {
		return "", nil, err
	}
	sockets, handlerErr := hub.Handler(live.HandlerConfig{Authenticate: authenticate})
	listener, listenErr := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err := errors.Join(handlerErr, listenErr); err != nil {
		hub.Close()
		return "", nil, fmt.Errorf("serve the live page: %w", err)
	}

	mux := http.NewServeMux()
	mux.Handle("GET /live", sockets)
	mux.HandleFunc("GET /live/client.mjs", live.ServeClient)
	mux.HandleFunc("GET /tokens", func(w http.ResponseWriter, _ *http.Request) { d.serveTokens(w, secret) })
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(page) })
	server := &http.Server{Handler: mux, ReadHeaderTimeout: patience}
	go func() { _ = server.Serve(listener) }() // the demo goes on without its page
	return "http://" + listener.Addr().String() + "/", func() {
		_ = server.Close()
		hub.Close()
	}, nil
}

// serveTokens stands in for an application's login: any visitor gets a token for each shop.
func (d demo) serveTokens(w http.ResponseWriter, secret []byte) {
	tokens := map[string]string{}
	for _, s := range d.shops {
		claims := jwt.MapClaims{"sub": "visitor", "part": s.name, "exp": time.Now().Add(tokenLifetime).Unix()}
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(secret)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		tokens[s.name] = token
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(tokens) // the visitor may be gone
}
