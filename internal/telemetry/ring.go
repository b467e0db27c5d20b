package telemetry

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// The bounds of a Ring, whatever the load.
const (
	RingTraces = 100
	RingSpans  = 300 // Of one trace.
	// It admits ringBurst traces at once, and then one each ringInterval.
	ringBurst    = 10
	ringInterval = 250 * time.Millisecond
)

// Ring keeps a sample of recent traces. It has them recorded whether or not they
// are exported, and has no bearing on which are.
type Ring struct {
	clock clockwork.Clock

	mu    sync.Mutex
	order []*Trace
	byID  map[trace.TraceID]*Trace
	// rested is when the burst is whole again.
	rested time.Time
}

// Trace has the spans that have ended.
type Trace struct {
	ID    trace.TraceID
	Spans []sdktrace.ReadOnlySpan
	// Cut means that it had more than RingSpans.
	Cut bool

	started int
}

// NewRing returns an empty ring.
func NewRing(clock clockwork.Clock) *Ring {
	return &Ring{clock: clock, byID: map[trace.TraceID]*Trace{}}
}

// Traces returns those that have a span, the newest first.
func (r *Ring) Traces() (traces []Trace) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range slices.Backward(r.order) {
		if len(t.Spans) > 0 {
			traces = append(traces, Trace{ID: t.ID, Spans: slices.Clone(t.Spans), Cut: t.Cut})
		}
	}
	return traces
}

// admit reports whether the ring wants a span that is about to begin.
func (r *Ring) admit(id trace.TraceID, isRoot bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.byID[id]; t != nil {
		t.started++
		t.Cut = t.started > RingSpans
		return !t.Cut
	}
	now := r.clock.Now()
	if !isRoot || r.rested.Sub(now) > (ringBurst-1)*ringInterval {
		return false
	}
	if r.rested.Before(now) {
		r.rested = now
	}
	r.rested = r.rested.Add(ringInterval)
	if len(r.order) == RingTraces {
		delete(r.byID, r.order[0].ID)
		r.order = slices.Delete(r.order, 0, 1)
	}
	r.byID[id] = &Trace{ID: id, started: 1}
	r.order = append(r.order, r.byID[id])
	return true
}

// ringSampler adds the ring's wishes to those of the export.
type ringSampler struct {
	ring   *Ring
	export sdktrace.Sampler
}

func (s ringSampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	result, parent := s.export.ShouldSample(p), trace.SpanContextFromContext(p.ParentContext)
	if s.ring.admit(p.TraceID, !parent.IsValid() || parent.IsRemote()) && result.Decision == sdktrace.Drop {
		result.Decision = sdktrace.RecordOnly
	}
	return result
}

func (s ringSampler) Description() string { return "Ring{" + s.export.Description() + "}" }

type ringProcessor struct{ *Ring }

func (p ringProcessor) OnEnd(span sdktrace.ReadOnlySpan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t := p.byID[span.SpanContext().TraceID()]; t != nil && len(t.Spans) < RingSpans {
		t.Spans = append(t.Spans, span)
	}
}

func (ringProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {}
func (ringProcessor) Shutdown(context.Context) error                  { return nil }
func (ringProcessor) ForceFlush(context.Context) error                { return nil }
