package actors

import (
	"context"
	"fmt"

	"github.com/asynkron/protoactor-go/actor"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/internal/traceparent"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// CommandMonitor puts the engine's MongoDB commands into its traces. Give it to
// the client of Config.Database, with options.Client().SetMonitor. It starts no
// trace of its own, and records no command's text, reply or error message.
func CommandMonitor() *event.CommandMonitor { return spans.CommandMonitor() }

// traced is a message that takes its sender's trace along. The others, such as
// the grant of a slot, would join the work of unrelated batches into one trace.
type traced interface {
	// spanName names the span of its receipt. Without a name there is none.
	spanName() string
}

func (*batchRead) spanName() string { return "actorview.route" }
func (*delivered) spanName() string { return "actorview.deliver" }
func (*runEnded) spanName() string  { return "" }

// inTrace is embedded in each actor that has the middleware.
type inTrace struct {
	// span is that of the message in hand. It is invalid unless that is being recorded.
	span trace.SpanContext
}

func (t *inTrace) currentSpan() *trace.SpanContext { return &t.span }

type tracedActor interface{ currentSpan() *trace.SpanContext }

// props are new for each spawn, since middleware stacks up in shared ones.
func (o *observer) props(withTracing bool, produce func() actor.Actor) *actor.Props {
	if !withTracing {
		return actor.PropsFromProducer(produce)
	}
	return actor.PropsFromProducer(produce, actor.WithSenderMiddleware(sendInTrace), actor.WithReceiverMiddleware(o.receiveInTrace))
}

func sendInTrace(next actor.SenderFunc) actor.SenderFunc {
	return func(ctx actor.SenderContext, target *actor.PID, envelope *actor.MessageEnvelope) {
		if _, ok := envelope.Message.(traced); ok {
			envelope = withSpan(*ctx.Actor().(tracedActor).currentSpan(), envelope)
		}
		next(ctx, target, envelope)
	}
}

func withSpan(span trace.SpanContext, envelope *actor.MessageEnvelope) *actor.MessageEnvelope {
	if !span.IsValid() {
		return envelope
	}
	return traceparent.Inject(under(span), envelope)
}

func (o *observer) receiveInTrace(next actor.ReceiverFunc) actor.ReceiverFunc {
	return func(ctx actor.ReceiverContext, envelope *actor.MessageEnvelope) {
		if message, ok := envelope.Message.(traced); ok && len(envelope.Header) > 0 {
			current := ctx.Actor().(tracedActor).currentSpan()
			defer func() { *current = trace.SpanContext{} }()
			// The sender is in this process, and a sampler may treat remote parents differently.
			*current = trace.SpanContextFromContext(traceparent.Extract(envelope.Header)).WithRemote(false)
			if name := message.spanName(); name != "" {
				_, span := o.tracer.Start(under(*current), name, trace.WithSpanKind(trace.SpanKindConsumer))
				defer span.End()
				*current = ifRecorded(span)
			}
		}
		next(ctx, envelope)
	}
}

func under(parent trace.SpanContext) context.Context {
	return trace.ContextWithSpanContext(context.Background(), parent)
}

// ifRecorded ends a trace at a span that is not recorded, so that an unsampled batch costs one decision.
func ifRecorded(span trace.Span) trace.SpanContext {
	if !span.IsRecording() {
		return trace.SpanContext{}
	}
	return span.SpanContext()
}

// startBatch begins a batch's trace, unless it wakes no view, as a beat or the engine's own commit.
func (o *observer) startBatch(batch *router.Batch) trace.Span {
	if !o.tracing {
		return spans.None
	}
	views := 0
	for _, delivery := range batch.Deliveries {
		for _, changed := range delivery.Changes {
			if changed.Wakes {
				views++
			}
		}
	}
	if views == 0 {
		return spans.None
	}
	_, span := o.tracer.Start(context.Background(), "actorview.batch", trace.WithSpanKind(trace.SpanKindProducer))
	if span.IsRecording() {
		span.SetAttributes(attribute.Int("partitions", len(batch.Deliveries)), attribute.Int("views", views), clusterTime("frontier", batch.Frontier))
	}
	return span
}

func (o *observer) startWait(ctx context.Context, name string, kind trace.SpanKind, id view.ID, write bson.Timestamp) (context.Context, trace.Span) {
	ctx, span := o.tracer.Start(ctx, name, trace.WithSpanKind(kind))
	if span.IsRecording() {
		span.SetAttributes(attribute.Stringer("view", id), clusterTime("at", write))
	}
	return ctx, span
}

func clusterTime(key string, t bson.Timestamp) attribute.KeyValue {
	return attribute.String(key, fmt.Sprintf("%d.%d", t.T, t.I))
}
