package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// exporterFromEnvironment returns nil unless the variables ask for an export.
// The exporter reads the rest of them itself: headers, TLS, timeout.
func exporterFromEnvironment(ctx context.Context) (sdktrace.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	switch kind := os.Getenv("OTEL_TRACES_EXPORTER"); {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), kind == "none", kind == "" && setting("ENDPOINT") == "":
		return nil, nil
	case kind != "" && kind != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q, and must be otlp or none", kind)
	}
	switch protocol := setting("PROTOCOL"); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and must be http/protobuf or grpc", protocol)
	}
}

// samplerFromEnvironment does what the SDK does when it is given no sampler,
// which it offers no way to wrap.
func samplerFromEnvironment() (sdktrace.Sampler, error) {
	name := strings.ToLower(cmp.Or(os.Getenv("OTEL_TRACES_SAMPLER"), "parentbased_always_on"))
	rootName, followsParent := strings.CutPrefix(name, "parentbased_")
	var root sdktrace.Sampler
	switch rootName {
	case "always_on":
		root = sdktrace.AlwaysSample()
	case "always_off":
		root = sdktrace.NeverSample()
	case "traceidratio":
		argument := cmp.Or(os.Getenv("OTEL_TRACES_SAMPLER_ARG"), "1")
		ratio, err := strconv.ParseFloat(argument, 64)
		if inRange := ratio >= 0 && ratio <= 1; err != nil || !inRange {
			return nil, fmt.Errorf("OTEL_TRACES_SAMPLER_ARG is %q, and must be a number from 0 to 1", argument)
		}
		root = sdktrace.TraceIDRatioBased(ratio)
	default:
		return nil, fmt.Errorf("OTEL_TRACES_SAMPLER is %q, and must be always_on, always_off or traceidratio, with or without parentbased_ before it", name)
	}
	if followsParent {
		return sdktrace.ParentBased(root), nil
	}
	return root, nil
}
