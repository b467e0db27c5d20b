// Package spans adds spans below those of the actors. They take their provider
// from their parent, and cost next to nothing unless that is being recorded.
package spans

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/server"
)

// Scope names the engine's tracer and meter.
const Scope = "github.com/actorview/actorview"

// MaxLinks bounds the links of one span.
const MaxLinks = 32

// None records nothing.
var None = trace.SpanFromContext(context.Background())

// Start begins a child of the span in ctx, if that is being recorded.
func Start(ctx context.Context, name string) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.IsRecording() {
		return ctx, None
	}
	return parent.TracerProvider().Tracer(Scope).Start(ctx, name)
}

// End ends a span, as failed if there is an error. What the server said is left out.
func End(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		span.SetStatus(codes.Error, server.WithoutData(err))
	}
	span.End()
}

// Party is the runs for which one piece of work is done. Its zero value is empty.
type Party struct {
	size     int
	recorded []trace.Span
}

// Join adds a run, by its current span.
func (p *Party) Join(span trace.Span) {
	if p.size++; span.IsRecording() {
		p.recorded = append(p.recorded, span)
	}
}

// Start begins the span of the shared work. It is a child of the first member
// that is recorded, preferably one that is exported too, and the others link to it.
func (p *Party) Start(ctx context.Context, name string) (context.Context, trace.Span) {
	if len(p.recorded) == 0 {
		return ctx, None
	}
	parent := p.recorded[0]
	for _, member := range p.recorded {
		if member.SpanContext().IsSampled() {
			parent = member
			break
		}
	}
	ctx, shared := Start(trace.ContextWithSpan(ctx, parent), name)
	shared.SetAttributes(attribute.Int("runs", p.size))
	for _, member := range p.recorded {
		if member.SpanContext().SpanID() != parent.SpanContext().SpanID() {
			member.AddLink(trace.Link{SpanContext: shared.SpanContext()})
		}
	}
	return ctx, shared
}
