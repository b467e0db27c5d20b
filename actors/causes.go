package actors

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// cause is what a view is to run for: batches, the runs of views that it follows, or its own run that fell back.
type cause struct {
	// read is when the oldest of the changes came from the stream, and noted when this view heard of it.
	read, noted time.Time
	count       int
	// recorded are the spans of some of them.
	recorded []trace.SpanContext
}

func (c *cause) merge(other cause) {
	if other.count == 0 {
		return
	}
	if c.read.IsZero() || !other.read.IsZero() && other.read.Before(c.read) {
		c.read = other.read
	}
	if c.noted.IsZero() || other.noted.Before(c.noted) {
		c.noted = other.noted
	}
	c.count = max(c.count, other.count)
	for _, span := range other.recorded {
		c.record(span)
	}
}

func (c *cause) record(span trace.SpanContext) {
	if span.IsValid() && len(c.recorded) <= spans.MaxLinks && !slices.ContainsFunc(c.recorded, span.Equal) {
		c.recorded = append(c.recorded, span)
	}
}

// causes follows one partition's changes through its schedule, for traces and for lag.
type causes struct {
	*observer
	// pending is nil while the partition is at rest.
	pending map[view.ID]cause
}

// pass is the runs that a partition begins together.
type pass struct {
	span    trace.Span
	running int
}

// origin tells where a run came from. The zero origin is that of a run outside any pass.
type origin struct {
	pass *pass
	read time.Time
}

func (o origin) span() trace.Span {
	if o.pass == nil {
		return spans.None
	}
	return o.pass.span
}

func (c *causes) note(id view.ID, read time.Time, span trace.SpanContext) {
	if c.pending == nil {
		c.pending = map[view.ID]cause{}
	}
	noted := c.pending[id]
	count := noted.count + 1
	noted.merge(cause{read: read, noted: time.Now(), count: count})
	noted.record(span)
	c.pending[id] = noted
}

func (c *causes) take(id view.ID) cause {
	taken := c.pending[id]
	delete(c.pending, id)
	return taken
}

// begin returns the origin of each run.
func (c *causes) begin(runs []*schedule.Run) []origin {
	if len(runs) == 0 {
		return nil
	}
	var all cause
	begun, origins := &pass{running: len(runs)}, make([]origin, len(runs))
	for i, run := range runs {
		own := c.take(run.View.ID)
		all.merge(own)
		origins[i] = origin{pass: begun, read: own.read}
	}
	c.passes.Add(context.Background(), 1)
	if begun.span = c.startPass(all); begun.span.IsRecording() {
		begun.span.SetAttributes(attribute.Stringer("partition", runs[0].View.Partition), attribute.Int("views", len(runs)), attribute.Int("merged", all.count))
	}
	return origins
}

// startPass continues the trace of one cause, and links the others. A pass with
// no cause comes from a timer, and begins a trace.
func (c *causes) startPass(all cause) trace.Span {
	if !c.tracing || all.count > 0 && len(all.recorded) == 0 {
		return spans.None
	}
	ctx := context.Background()
	var links []trace.Link
	if all.count > 0 {
		parent := max(0, slices.IndexFunc(all.recorded, trace.SpanContext.IsSampled))
		ctx, links = under(all.recorded[parent]), linksTo(slices.Delete(all.recorded, parent, parent+1))
		_, debounce := c.tracer.Start(ctx, "actorview.debounce", trace.WithTimestamp(all.noted))
		debounce.End()
	}
	_, span := c.tracer.Start(ctx, "actorview.pass", trace.WithLinks(links...))
	return span
}

func linksTo(others []trace.SpanContext) (links []trace.Link) {
	for _, other := range others {
		links = append(links, trace.Link{SpanContext: other})
	}
	return links
}

// feed moves a view's pending causes to its run in progress.
func (c *causes) feed(id view.ID, to origin) {
	for _, link := range linksTo(c.take(id).recorded) {
		to.span().AddLink(link)
	}
}

// end hands a run's cause on to the runs that it makes necessary. span is the run's own.
func (c *causes) end(run *schedule.Run, from origin, result writer.Result, span trace.SpanContext, views []*planner.View) {
	v := run.View
	if from.pass != nil {
		if from.pass.running--; from.pass.running == 0 {
			from.pass.span.End()
		}
	}
	if result.Outcome == writer.FellBack || result.Outcome == writer.Deferred {
		c.note(v.ID, from.read, span)
	}
	if result.Handover == nil && result.Rows == 0 {
		return
	}
	for _, other := range views {
		follows := other.Follower && slices.ContainsFunc(other.Upstream, func(u planner.Upstream) bool { return u.ID == v.ID })
		if follows && !slices.Contains(run.Promised, other) {
			c.note(other.ID, from.read, span)
		}
	}
}
