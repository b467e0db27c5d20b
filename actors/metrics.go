package actors

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/actorview/actorview/writer"
)

// instruments have no attribute that names a view or a partition, so their number of series is fixed.
type instruments struct {
	meter                                           metric.Meter
	passes, runs, fallbacks, failures, rows, panics metric.Int64Counter
	runDuration, runLag                             metric.Float64Histogram
}

var secondBuckets = metric.WithExplicitBucketBoundaries(.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60, 600)

func newInstruments(meter metric.Meter) (instruments, error) {
	var errs []error
	counter := func(name, description string) metric.Int64Counter {
		c, err := meter.Int64Counter(name, metric.WithDescription(description))
		errs = append(errs, err)
		return c
	}
	seconds := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"), secondBuckets)
		errs = append(errs, err)
		return h
	}
	i := instruments{
		meter:       meter,
		passes:      counter("actorview.passes", "Times that a partition began runs"),
		runs:        counter("actorview.runs", "Runs of views, by mode and outcome"),
		fallbacks:   counter("actorview.fallbacks", "Incremental runs that failed, and left their work to a full run"),
		failures:    counter("actorview.errors", "Runs that were interrupted, or left their view errored"),
		rows:        counter("actorview.rows", "Rows written or removed"),
		panics:      counter("actorview.panics", "Panics that were supervised, by actor"),
		runDuration: seconds("actorview.run.duration", "Time that a run took, by mode"),
		runLag:      seconds("actorview.run.lag", "Time from reading a change to the end of the run that took it in"),
	}
	if err := errors.Join(errs...); err != nil {
		return i, err
	}
	// A series that appears with its first event has no rate at that event.
	for _, c := range []metric.Int64Counter{i.passes, i.fallbacks, i.failures, i.rows} {
		c.Add(context.Background(), 0)
	}
	return i, nil
}

func (i instruments) count(ctx context.Context, run Run) {
	mode := attribute.String("mode", string(run.Mode))
	i.runs.Add(ctx, 1, metric.WithAttributes(mode, attribute.String("outcome", string(run.Outcome))))
	i.runDuration.Record(ctx, run.Took.Seconds(), metric.WithAttributes(mode))
	i.rows.Add(ctx, int64(run.Rows))
	switch {
	case run.Lag > 0:
		i.runLag.Record(ctx, run.Lag.Seconds())
	case ctx.Err() != nil: // The view was edited, or the engine closes.
	case run.Outcome == writer.FellBack:
		i.fallbacks.Add(ctx, 1)
	case isFailure(run.Report):
		i.failures.Add(ctx, 1)
	}
}

func isFailure(report writer.Report) bool {
	return report.Outcome == writer.Errored || report.Outcome == writer.Interrupted && !errors.Is(report.Err, writer.ErrPostponed)
}

// gauge has an engine's gauges read at each collection, until they are unregistered.
func (i instruments) gauge(activity func() Activity) (metric.Registration, error) {
	gauges := []struct {
		name, unit, description string
		read                    func(Activity) float64
	}{
		{"actorview.lag", "s", "Age of the oldest change that may be neither committed nor held, or 0 if that is under 3 s", func(a Activity) float64 { return a.Lag.Seconds() }},
		{"actorview.backlog.views", "", "Views with changes that are not committed", func(a Activity) float64 { return float64(a.Views) }},
		{"actorview.backlog.batches", "", "Batches on their way to the partitions", func(a Activity) float64 { return float64(a.Batches) }},
		{"actorview.state", "By", "Estimated memory of all views' group state", func(a Activity) float64 { return float64(a.StateBytes) }},
		{"actorview.active", "", "1 while this engine keeps views, and 0 while it stands by", func(a Activity) float64 {
			if a.Active {
				return 1
			}
			return 0
		}},
	}
	made, observables := make([]metric.Float64ObservableGauge, len(gauges)), make([]metric.Observable, len(gauges))
	for n, g := range gauges {
		var err error
		if made[n], err = i.meter.Float64ObservableGauge(g.name, metric.WithUnit(g.unit), metric.WithDescription(g.description)); err != nil {
			return nil, err
		}
		observables[n] = made[n]
	}
	return i.meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		now := activity()
		for n, g := range gauges {
			o.ObserveFloat64(made[n], g.read(now))
		}
		return nil
	}, observables...)
}
