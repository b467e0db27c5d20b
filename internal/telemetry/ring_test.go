package telemetry

import (
	"testing"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
)

func TestTheRingBoundsWhatIsRecorded(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "none")
	clock := clockwork.NewFakeClock()
	ring := NewRing(clock)
	provider, err := NewTracing(t.Context(), "test", ring)
	require.NoError(t, err)
	tracer := provider.Tracer("test")
	record := func(children int) (recorded int) {
		ctx, root := tracer.Start(t.Context(), "root")
		defer root.End()
		require.False(t, root.SpanContext().IsSampled(), "the ring must not cause an export")
		for range children {
			_, child := tracer.Start(ctx, "child")
			if child.IsRecording() {
				recorded++
			}
			child.End()
		}
		return recorded
	}

	flood := 0
	for range 1000 {
		flood += record(1)
	}
	require.Equal(t, ringBurst, flood)

	for range 2 * RingTraces {
		clock.Advance(ringInterval)
		require.Equal(t, 1, record(1))
	}
	clock.Advance(ringInterval)
	require.Equal(t, RingSpans-1, record(5*RingSpans))
	traces := ring.Traces()
	require.Len(t, traces, RingTraces)
	require.Len(t, traces[0].Spans, RingSpans)
	require.True(t, traces[0].Cut)
	require.False(t, traces[1].Cut)
}

func TestTheEnvironmentDecidesOnTheExport(t *testing.T) {
	const endpoint = "http://127.0.0.1:0" // No span is made, so nothing is sent.
	for name, c := range map[string]struct {
		variables map[string]string
		exports   bool
		refusal   string
	}{
		"nothing set":  {},
		"only a name":  {variables: map[string]string{"OTEL_SERVICE_NAME": "views"}},
		"an endpoint":  {variables: map[string]string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": endpoint}, exports: true},
		"disabled":     {variables: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_SDK_DISABLED": "true"}},
		"none":         {variables: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_TRACES_EXPORTER": "none"}},
		"bad exporter": {variables: map[string]string{"OTEL_TRACES_EXPORTER": "zipkin"}, refusal: "must be otlp or none"},
		"bad protocol": {variables: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL": "udp"}, refusal: "http/protobuf or grpc"},
		"bad ratio": {
			variables: map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, "OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "NaN"},
			refusal:   "from 0 to 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range []string{"OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_TRACES_EXPORTER", "OTEL_SDK_DISABLED"} {
				t.Setenv(variable, "")
			}
			for variable, value := range c.variables {
				t.Setenv(variable, value)
			}
			provider, err := NewTracing(t.Context(), "test", nil)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			if require.Equal(t, c.exports, provider != nil); c.exports {
				require.NoError(t, provider.Shutdown(t.Context()))
			}
		})
	}
}
