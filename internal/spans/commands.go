package spans

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
)

// CommandMonitor gives each MongoDB command a span, if its context has one that
// is being recorded. A span has names and an error's code: no command, reply or message.
func CommandMonitor() *event.CommandMonitor {
	var open sync.Map // The spans of commands on their way, by request id.
	end := func(ctx context.Context, request int64, failure error) {
		if !trace.SpanContextFromContext(ctx).IsValid() {
			return
		}
		stored, _ := open.LoadAndDelete(request)
		if span, ok := stored.(trace.Span); ok {
			if failure != nil {
				span.SetStatus(codes.Error, describe(failure))
			}
			span.End()
		}
	}
	return &event.CommandMonitor{
		Started: func(ctx context.Context, e *event.CommandStartedEvent) {
			parent := trace.SpanFromContext(ctx)
			if !parent.IsRecording() {
				return
			}
			name := e.CommandName
			attributes := []attribute.KeyValue{
				attribute.String("db.system.name", "mongodb"), attribute.String("db.namespace", e.DatabaseName), attribute.String("db.operation.name", name),
			}
			if collection, ok := e.Command.Lookup(name).StringValueOK(); ok {
				name, attributes = name+" "+collection, append(attributes, attribute.String("db.collection.name", collection))
			}
			_, span := parent.TracerProvider().Tracer(Scope).Start(ctx, name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attributes...))
			open.Store(e.RequestID, span)
		},
		Succeeded: func(ctx context.Context, e *event.CommandSucceededEvent) { end(ctx, e.RequestID, nil) },
		Failed:    func(ctx context.Context, e *event.CommandFailedEvent) { end(ctx, e.RequestID, e.Failure) },
	}
}

func describe(failure error) string {
	if reply, ok := errors.AsType[driver.Error](failure); ok && reply.Code != 0 {
		return fmt.Sprintf("server error %d", reply.Code)
	}
	if mongo.IsTimeout(failure) {
		return "timed out"
	}
	return "failed"
}
