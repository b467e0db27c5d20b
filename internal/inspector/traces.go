package inspector

import (
	"cmp"
	"net/http"
	"slices"
	"time"

	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/actorview/actorview/internal/telemetry"
)

type traceSummary struct {
	ID    string    `json:"id"`
	Start time.Time `json:"start"`
	Took  float64   `json:"took"`
	// Title is the first view whose rows changed, or that ran, or the name of the first span.
	Title  string `json:"title"`
	Runs   int    `json:"runs"`
	Failed bool   `json:"failed"`
}

type traceReply struct {
	traceSummary
	Cut   bool        `json:"cut"`
	Spans []spanReply `json:"spans"`
}

type spanReply struct {
	ID     string `json:"id"`
	Parent string `json:"parent"`
	Name   string `json:"name"`
	// Offset is from the start of the trace.
	Offset     float64           `json:"offset"`
	Took       float64           `json:"took"`
	Attributes map[string]string `json:"attributes"`
	Error      string            `json:"error"`
	// Links are the ids of other traces.
	Links []string `json:"links"`
}

// summarize sorts the spans by their start.
func summarize(t telemetry.Trace) traceSummary {
	slices.SortStableFunc(t.Spans, func(a, b sdktrace.ReadOnlySpan) int { return a.StartTime().Compare(b.StartTime()) })
	s := traceSummary{ID: t.ID.String(), Start: t.Spans[0].StartTime()}
	first := ""
	for _, span := range t.Spans {
		s.Took, s.Failed = max(s.Took, milliseconds(span.EndTime().Sub(s.Start))), s.Failed || span.Status().Code == codes.Error
		if span.Name() != "actorview.run" {
			continue
		}
		s.Runs++
		run := attributesOf(span)
		if first = cmp.Or(first, run["view"]); run["rows"] != "0" {
			s.Title = cmp.Or(s.Title, run["view"])
		}
	}
	s.Title = clip(cmp.Or(s.Title, first, t.Spans[0].Name()), maxName)
	return s
}

func attributesOf(span sdktrace.ReadOnlySpan) map[string]string {
	attributes := map[string]string{}
	for _, kv := range span.Attributes() {
		attributes[string(kv.Key)] = clip(kv.Value.String(), maxText)
	}
	return attributes
}

func (s *Server) serveTraces(*http.Request) (summaries []traceSummary, _ error) {
	for _, t := range s.traces.Traces() {
		summaries = append(summaries, summarize(t))
	}
	return summaries, nil
}

func (s *Server) serveTrace(r *http.Request) (traceReply, error) {
	traces := s.traces.Traces()
	i := slices.IndexFunc(traces, func(t telemetry.Trace) bool { return t.ID.String() == r.FormValue("id") })
	if i < 0 {
		return traceReply{}, errGone
	}
	reply := traceReply{traceSummary: summarize(traces[i]), Cut: traces[i].Cut}
	for _, span := range traces[i].Spans {
		shown := spanReply{
			ID: span.SpanContext().SpanID().String(), Parent: span.Parent().SpanID().String(), Name: span.Name(),
			Offset: milliseconds(span.StartTime().Sub(reply.Start)), Took: milliseconds(span.EndTime().Sub(span.StartTime())),
			Attributes: attributesOf(span), Error: clip(span.Status().Description, maxText),
		}
		for _, link := range span.Links() {
			shown.Links = append(shown.Links, link.SpanContext.TraceID().String())
		}
		reply.Spans = append(reply.Spans, shown)
	}
	return reply, nil
}
