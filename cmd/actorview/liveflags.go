package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/live"
)

const (
	// liveSecretVariable has no flag, since other users of a machine can see a command line.
	liveSecretVariable = variablePrefix + "LIVE_SECRET"
	// soundSecretBytes is the least that RFC 7518 asks of a key for HS256.
	soundSecretBytes = 32
	// liveRequestTimeout bounds a connection that has not become a WebSocket.
	liveRequestTimeout = 10 * time.Second
)

// liveFlags make the process serve subscriptions over WebSocket.
type liveFlags struct {
	address       string
	publicKeyFile string
}

func (l *liveFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&l.address, "live", "",
		"`address` at which subscriptions are served over WebSocket; needs "+liveSecretVariable+" or --live-public-key")
	flags.StringVar(&l.publicKeyFile, "live-public-key", "", "PEM `file` of the key that checks tokens, in place of the HS256 secret")
}

// serving returns a starter that also serves subscriptions, and a function that
// ends them. Its error is in the words of the command line.
func (l *liveFlags) serving(start starter) (_ starter, stop func(), err error) {
	if l.address == "" {
		if l.publicKeyFile != "" {
			err = errors.New("--live-public-key needs --live (ACTORVIEW_LIVE)")
		}
		return start, func() {}, err
	}
	if _, _, err := net.SplitHostPort(l.address); err != nil {
		return nil, nil, fmt.Errorf("--live (ACTORVIEW_LIVE): %q is not HOST:PORT or :PORT", l.address)
	}
	authenticate, err := l.authenticator()
	if err != nil {
		return nil, nil, err
	}
	server := &liveServer{address: l.address, authenticate: authenticate}
	return func(ctx context.Context, config actors.Config) (*actors.Engine, error) {
		if err := server.start(ctx, config); err != nil {
			return nil, err
		}
		config.OnVolatile = server.hub.Volatile
		return start(ctx, config)
	}, server.stop, nil
}

func (l *liveFlags) authenticator() (live.Authenticator, error) {
	switch secret := os.Getenv(liveSecretVariable); {
	case secret != "" && l.publicKeyFile != "":
		return nil, fmt.Errorf("both %s and --live-public-key are given; keep one", liveSecretVariable)
	case secret != "":
		return live.HS256([]byte(secret))
	case l.publicKeyFile == "":
		return nil, fmt.Errorf("--live needs a way to check tokens: set %s, or give --live-public-key", liveSecretVariable)
	}
	var authenticate live.Authenticator
	key, err := os.ReadFile(l.publicKeyFile)
	if err == nil {
		authenticate, err = live.PublicKey(key)
	}
	if err != nil {
		return nil, fmt.Errorf("--live-public-key (ACTORVIEW_LIVE_PUBLIC_KEY): %w", err)
	}
	return authenticate, nil
}

type liveServer struct {
	address      string
	authenticate live.Authenticator
	// hub and http are nil until it has started.
	hub  *live.Hub
	http *http.Server
}

// start does nothing if it has succeeded before.
func (s *liveServer) start(ctx context.Context, config actors.Config) error {
	if s.hub != nil {
		return nil
	}
	log := config.Logger
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return fmt.Errorf("--live: %w", err)
	}
	hub, err := live.Start(ctx, live.Config{Database: config.Database, Layout: config.Layout, Logger: log})
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	sockets, err := hub.Handler(live.HandlerConfig{Authenticate: s.authenticate})
	if err != nil {
		hub.Close()
		return errors.Join(err, listener.Close())
	}
	mux := http.NewServeMux()
	mux.Handle("GET /live", sockets)
	mux.HandleFunc("GET /live/client.mjs", live.ServeClient)
	s.hub, s.http = hub, &http.Server{Handler: mux, ReadTimeout: liveRequestTimeout, WriteTimeout: liveRequestTimeout}
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error().Err(err).Msg("no more sockets are accepted")
		}
	}()
	if secret := os.Getenv(liveSecretVariable); secret != "" && len(secret) < soundSecretBytes {
		log.Warn().Msgf("%s is under %d bytes, so the holder of a token may be able to guess it", liveSecretVariable, soundSecretBytes)
	}
	log.Info().Stringer("address", listener.Addr()).Msg("serving live subscriptions")
	return nil
}

func (s *liveServer) stop() {
	if s.hub != nil {
		_ = s.http.Close() // The process is about to end.
		s.hub.Close()
	}
}
