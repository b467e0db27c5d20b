package main

import (
	"context"
	"strings"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/spf13/pflag"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/inspector"
	"github.com/actorview/actorview/internal/telemetry"
)

// flushTimeout is how long the last spans get to reach a collector.
const flushTimeout = 3 * time.Second

// observation is what --http and the OTEL_* variables ask for. With neither, it does nothing.
type observation struct {
	access inspector.Access

	ring    *telemetry.Ring
	tracing *sdktrace.TracerProvider
	server  *inspector.Server
}

func (o *observation) register(flags *pflag.FlagSet) {
	flags.StringVar(&o.access.Address, "http", "", "serve the inspector, metrics and probes at this `address`, such as localhost:8080")
	flags.StringVar(&o.access.Token, "http-token", "", "`token` for the inspector and metrics; required unless --http is on loopback")
	flags.Var((*hostNames)(&o.access.Hosts), "http-hosts", "further names by which browsers reach --http")
}

// open must be followed by close.
func (o *observation) open(ctx context.Context) (err error) {
	if o.access.Address != "" {
		if err := o.access.Validate(); err != nil {
			return err
		}
		o.ring = telemetry.NewRing(clockwork.NewRealClock())
	}
	o.tracing, err = telemetry.NewTracing(ctx, version(), o.ring)
	return err
}

// clientOptions has no monitor unless there are traces, since the driver copies each command for one.
func (o *observation) clientOptions() *options.ClientOptions {
	if o.tracing == nil {
		return options.Client()
	}
	return options.Client().SetMonitor(actors.CommandMonitor())
}

// attach adds to a config, and begins to serve.
func (o *observation) attach(config *actors.Config) (err error) {
	if o.tracing != nil {
		config.TracerProvider = o.tracing
	}
	if log := config.Logger; log != nil {
		otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn().Err(err).Msg("telemetry failed") }))
	}
	if o.access.Address != "" {
		o.server, err = inspector.Listen(o.access, o.ring, config)
	}
	return err
}

// watching returns a starter whose engine the server shows.
func (o *observation) watching(start starter) starter {
	return func(ctx context.Context, config actors.Config) (*actors.Engine, error) {
		engine, err := start(ctx, config)
		if err == nil && o.server != nil {
			o.server.Watch(engine)
		}
		return engine, err
	}
}

func (o *observation) close() {
	if o.server != nil {
		o.server.Close()
	}
	if o.tracing != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		if err := o.tracing.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}
}

// hostNames is a flag with commas between the names, which can be repeated.
type hostNames []string

func (h *hostNames) String() string { return strings.Join(*h, ",") }
func (*hostNames) Type() string     { return "names" }

func (h *hostNames) Set(text string) error {
	*h = append(*h, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
	return nil
}
