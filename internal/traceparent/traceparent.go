// Package traceparent carries a trace in the header of an actor's message, in the W3C format.
package traceparent

import (
	"context"
	"maps"

	"github.com/asynkron/protoactor-go/actor"
	"go.opentelemetry.io/otel/propagation"
)

// Inject returns a copy of an envelope, which others may hold too, with the span of ctx in its header.
func Inject(ctx context.Context, envelope *actor.MessageEnvelope) *actor.MessageEnvelope {
	header := make(map[string]string, len(envelope.Header)+1)
	maps.Copy(header, envelope.Header)
	propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(header))
	return &actor.MessageEnvelope{Header: header, Message: envelope.Message, Sender: envelope.Sender}
}

// Extract returns a context with the span that a header names, if it names one.
func Extract(header map[string]string) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier(header))
}
