// Package telemetry sets up the binary's OpenTelemetry: the export of traces
// that the OTEL_* variables ask for, recent traces in memory, and Prometheus metrics.
package telemetry

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// NewTracing returns a provider that exports as the environment says, and feeds
// the ring unless that is nil. With neither to do, it returns nil.
func NewTracing(ctx context.Context, version string, ring *Ring) (*sdktrace.TracerProvider, error) {
	exporter, err := exporterFromEnvironment(ctx)
	if err != nil || exporter == nil && ring == nil {
		return nil, err
	}
	sampler := sdktrace.NeverSample()
	var options []sdktrace.TracerProviderOption
	if exporter != nil {
		var samplerErr error
		sampler, samplerErr = samplerFromEnvironment()
		service, err := resource.New(ctx, resource.WithAttributes(attribute.String("service.name", "actorview"), attribute.String("service.version", version)),
			resource.WithHost(), resource.WithProcessPID(), resource.WithTelemetrySDK(), resource.WithFromEnv())
		if err := errors.Join(samplerErr, err); err != nil {
			return nil, errors.Join(err, exporter.Shutdown(ctx))
		}
		options = append(options, sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	}
	if ring != nil {
		sampler, options = ringSampler{ring, sampler}, append(options, sdktrace.WithSpanProcessor(ringProcessor{ring}))
	}
	return sdktrace.NewTracerProvider(append(options, sdktrace.WithSampler(sampler))...), nil
}

// NewMetrics returns a provider, and the handler that shows its metrics and the process's to Prometheus.
func NewMetrics() (*sdkmetric.MeterProvider, http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo(), otelprometheus.WithoutTargetInfo())
	if err != nil {
		return nil, nil, err
	}
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
