package actors

import (
	"context"
	"errors"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

const instrumentation = "github.com/actorview/actorview"

// observer tells the log, the tracer, the meter and Config.OnRun what happens.
type observer struct {
	logger             *zerolog.Logger
	tracer             trace.Tracer
	onRun              func(Run)
	runs, rows, panics metric.Int64Counter
}

func newObserver(config Config) (*observer, error) {
	o := &observer{logger: config.Logger, tracer: config.TracerProvider.Tracer(instrumentation), onRun: config.OnRun}
	meter := config.MeterProvider.Meter(instrumentation)
	var errs [3]error
	o.runs, errs[0] = meter.Int64Counter("actorview.runs", metric.WithDescription("Runs of views, by mode and outcome"))
	o.rows, errs[1] = meter.Int64Counter("actorview.rows", metric.WithDescription("Rows written or removed"))
	o.panics, errs[2] = meter.Int64Counter("actorview.panics", metric.WithDescription("Panics that were supervised, by actor"))
	return o, errors.Join(errs[:]...)
}

func (o *observer) panicked(actor string, reason any) {
	caught := panics.Of(reason)
	o.logger.Error().Str("actor", actor).Str("reason", caught.Reason).Str("stack", caught.Stack).Msg("an actor panicked; its views run in full")
	o.panics.Add(context.Background(), 1, metric.WithAttributes(attribute.String("actor", actor)))
}

// observe wraps one run.
func (o *observer) observe(ctx context.Context, v *planner.View, run func(context.Context) writer.Result) writer.Result {
	ctx, span := o.tracer.Start(ctx, "actorview.run", trace.WithNewRoot())
	defer span.End()
	result := run(ctx)
	if caught, ok := errors.AsType[*panics.Error](errors.Join(result.Err, result.Unfinished)); ok { // It was in a goroutine of the run, or in planning.
		o.panicked("writer", caught)
	}
	kind := []attribute.KeyValue{attribute.String("mode", string(result.Mode)), attribute.String("outcome", string(result.Outcome))}
	o.runs.Add(ctx, 1, metric.WithAttributes(kind...))
	o.rows.Add(ctx, int64(result.Rows))
	if span.IsRecording() {
		span.SetAttributes(append(kind, attribute.Stringer("view", v.ID), attribute.Stringer("partition", v.Partition),
			attribute.String("reason", result.Reason), attribute.Int("rows", result.Rows))...)
		if result.Err != nil {
			span.SetStatus(codes.Error, server.WithoutData(result.Err))
		}
	}
	if ctx.Err() == nil {
		o.log(v, result)
	}
	o.onRun(Run{View: v.ID, Partition: v.Partition, Report: result.Report})
	return result
}

func (o *observer) log(v *planner.View, result writer.Result) {
	level := zerolog.DebugLevel
	switch committed := !result.CommittedAt.IsZero(); {
	case result.Outcome == writer.Errored && committed, result.Outcome == writer.Interrupted && !errors.Is(result.Err, writer.ErrPostponed):
		level = zerolog.WarnLevel
	// A view whose plan is full would fill the log with its ordinary runs.
	case result.Mode == view.ModeFull && committed && result.Handover != nil && result.Handover.Full != "":
		level = zerolog.InfoLevel
	}
	entry := o.logger.WithLevel(level)
	if !entry.Enabled() {
		return
	}
	entry.Stringer("view", v.ID).Stringer("partition", v.Partition).Str("mode", string(result.Mode)).Int("rows", result.Rows).Dur("took", result.Took)
	if result.Reason != "" {
		entry.Str("reason", result.Reason)
	}
	if result.Err != nil {
		entry.Str("error", server.WithoutData(result.Err))
	}
	entry.Msg("run " + string(result.Outcome))
}
