// Package inspector serves what an operator sees of a running engine: probes,
// metrics, and a read-only page of its views, actors, lag and traces.
package inspector

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/telemetry"
)

//go:embed assets
var assets embed.FS

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Server is live from Listen on, and ready once it watches an engine that is.
type Server struct {
	traces   *telemetry.Ring
	database string
	address  string
	http     *http.Server
	engine   atomic.Pointer[actors.Engine]
	atlas    *atlasCache
	history  history
	stop     context.CancelFunc
	running  sync.WaitGroup
}

// Listen starts serving, and adds its own observers to the config of the engine that is to start.
// traces is for that engine's tracer provider to fill.
func Listen(access Access, traces *telemetry.Ring, config *actors.Config) (*Server, error) {
	if err := access.Validate(); err != nil {
		return nil, err
	}
	meters, metrics, err := telemetry.NewMetrics()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", access.Address)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Server{
		traces: traces, database: config.Database.Name(), address: listener.Addr().String(), stop: stop,
		atlas: &atlasCache{ctx: ctx, admin: admin.New(config.Database, config.Layout, config.SharedSources), partitionField: config.Layout.WithDefaults().PartitionField},
	}
	onRun := config.OnRun
	config.MeterProvider, config.OnRun = meters, func(run actors.Run) {
		if s.history.note(run); onRun != nil {
			onRun(run)
		}
	}
	s.http = &http.Server{Handler: s.routes(access, metrics), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	s.running.Go(func() { _ = s.http.Serve(listener) }) // It retries what can pass, and else the probes tell.
	s.running.Go(func() { s.history.keep(ctx, s.activity) })
	return s, nil
}

// URL is that of the page.
func (s *Server) URL() string { return "http://" + s.address + "/" }

// Watch names the engine, once it has started.
func (s *Server) Watch(engine *actors.Engine) { s.engine.Store(engine) }

// Close ends all requests.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close() // Nothing is to be done about a listener that fails to close.
	s.running.Wait()
}

func (s *Server) activity() actors.Activity {
	if engine := s.engine.Load(); engine != nil {
		return engine.Activity()
	}
	return actors.Activity{}
}

func (s *Server) ready() error {
	if engine := s.engine.Load(); engine != nil {
		return engine.Ready()
	}
	return errors.New("the engine is starting")
}

func (s *Server) routes(access Access, metrics http.Handler) http.Handler {
	files, _ := fs.Sub(assets, "assets") // The name is valid.
	page := http.NewServeMux()
	page.Handle("GET /", http.FileServerFS(files))
	page.Handle("GET /api/engine", asJSON(s.serveEngine))
	page.Handle("GET /api/graph", asJSON(s.serveGraph))
	page.Handle("GET /api/view", asJSON(s.serveView))
	page.Handle("GET /api/traces", asJSON(s.serveTraces))
	page.Handle("GET /api/trace", asJSON(s.serveTrace))

	mux := http.NewServeMux()
	mux.Handle("GET /", access.ownHostOnly(access.withToken(page)))
	mux.Handle("GET /metrics", access.forScrapers(metrics))
	// Probes come with any Host and no token, and learn nothing of the views.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "live") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := s.ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ready")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

var errGone = errors.New("it is no longer there")

func asJSON[T any](serve func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch reply, err := serve(r); {
		case errors.Is(err, errGone):
			http.Error(w, err.Error(), http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(reply) // It fails only if the client has left.
		}
	})
}

// milliseconds is the unit of every duration in a reply.
func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// clip keeps a reply small, whatever a name or an error holds.
func clip(text string, most int) string {
	for i := range text {
		if i >= most {
			return text[:i] + "… (" + strconv.Itoa(len(text)) + " bytes)"
		}
	}
	return text
}

const maxName, maxText = 200, 2000
