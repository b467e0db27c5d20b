package actors

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// observer tells the log, the tracer, the meter and Config.OnRun what happens.
type observer struct {
	instruments
	logger *zerolog.Logger
	tracer trace.Tracer
	// tracing is false without a provider. The actors then have no middleware.
	tracing bool
	onRun   func(Run)
}

func newObserver(config Config) (*observer, error) {
	_, silent := config.TracerProvider.(tracenoop.TracerProvider)
	made, err := newInstruments(config.MeterProvider.Meter(spans.Scope))
	return &observer{instruments: made, logger: config.Logger, tracer: config.TracerProvider.Tracer(spans.Scope), tracing: !silent, onRun: config.OnRun}, err
}

func (o *observer) panicked(actor string, reason any) {
	caught := panics.Of(reason)
	o.logger.Error().Str("actor", actor).Str("reason", caught.Reason).Str("stack", caught.Stack).Msg("an actor panicked; its views run in full")
	o.panics.Add(context.Background(), 1, metric.WithAttributes(attribute.String("actor", actor)))
}

// observe wraps one run, and returns its span if that is recorded.
func (o *observer) observe(ctx context.Context, job *schedule.Run, from origin, run func(context.Context) writer.Result) (writer.Result, trace.SpanContext) {
	ctx, span := spans.Start(trace.ContextWithSpan(ctx, from.span()), "actorview.run")
	defer span.End()
	v := job.View
	if span.IsRecording() {
		span.SetAttributes(nameOf(v), attribute.Stringer("partition", v.Partition), attribute.String("cause", causeOf(job.Job)))
	}
	result := run(ctx)
	if caught, ok := errors.AsType[*panics.Error](errors.Join(result.Err, result.Unfinished)); ok { // It was in a goroutine of the run, or in planning.
		o.panicked("writer", caught)
	}
	report := Run{View: v.ID, Partition: v.Partition, Report: result.Report}
	if result.Outcome == writer.Done && !from.read.IsZero() {
		report.Lag = time.Since(from.read)
	}
	o.count(ctx, report)
	recorded := ifRecorded(span)
	if recorded.IsValid() {
		describe(span, result.Report)
	}
	if ctx.Err() == nil {
		o.log(v, result)
	}
	o.onRun(report)
	return result, recorded
}

// nameOf gives an instance its template's name, since a span has the partition besides.
func nameOf(v *planner.View) attribute.KeyValue {
	if template, _, _ := v.ID.Template(); v.IsInstance() {
		return attribute.Stringer("view", template)
	}
	return attribute.Stringer("view", v.ID)
}

// causeOf says why a view runs.
func causeOf(job writer.Job) string {
	switch {
	case job.Change == nil:
		return "a failure is to be stored"
	case job.Change.Full != "":
		return job.Change.Full
	case job.Change.Len() == 0:
		return "held values are due"
	}
	var sources []string
	for _, source := range slices.Sorted(maps.Keys(job.Change.Sources)) {
		sources = append(sources, fmt.Sprintf("%d changed in %s", len(job.Change.Sources[source]), source))
	}
	return strings.Join(sources, ", ")
}

func describe(span trace.Span, report writer.Report) {
	span.SetAttributes(attribute.String("mode", string(report.Mode)), attribute.String("outcome", string(report.Outcome)),
		attribute.Int("rows", report.Rows), clusterTime("at", report.At))
	if report.Reason != "" {
		span.SetAttributes(attribute.String("reason", report.Reason))
	}
	if report.Err != nil {
		span.SetStatus(codes.Error, server.WithoutData(report.Err))
	}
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
	if result.Outcome == writer.Errored { // The status has the whole message.
		entry.Str("see", "actorview status")
	}
	entry.Msg("run " + string(result.Outcome))
}
