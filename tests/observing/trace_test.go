package observing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/rig"
)

// host embeds the engine, with its own provider and client.
type host struct {
	*rig.Rig
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func newHost(t *testing.T, more ...sdktrace.TracerProviderOption) host {
	recorder := tracetest.NewSpanRecorder()
	return host{
		Rig:          rig.On(t, mongotest.Database(t, options.Client().SetMonitor(actors.CommandMonitor()))),
		SpanRecorder: recorder, provider: sdktrace.NewTracerProvider(append(more, sdktrace.WithSpanProcessor(recorder))...),
	}
}

// rest returns once every span has ended.
func (h host) rest() {
	h.Settle()
	require.Eventually(h.T, func() bool { return h.Engine.InFlight() == 0 && len(h.Started()) == len(h.Ended()) }, rig.Patience, 5*time.Millisecond)
}

func (h host) named(name string) []sdktrace.ReadOnlySpan {
	return slices.DeleteFunc(h.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

func attribute(span sdktrace.ReadOnlySpan, key string) string {
	for _, kv := range span.Attributes() {
		if string(kv.Key) == key {
			return kv.Value.String()
		}
	}
	return ""
}

func TestOnlyBatchesThatWakeAViewMakeTraces(t *testing.T) {
	h := newHost(t)
	defineShops(h.Rig, "a")
	h.Start(actors.Config{TracerProvider: h.provider})
	h.rest()
	h.Reset()

	h.Update("orders", `{}`, `{"$set": {"unread": 1}}`)
	h.Insert("unwatched", `{}`)
	h.rest()
	h.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
	h.rest()
	h.rest() // By now the stream has brought the events of the commits.

	var roots []string
	for _, span := range h.Ended() {
		if !span.Parent().IsValid() && span.Name() != "actorview.wait" {
			roots = append(roots, span.Name())
		}
	}
	require.Equal(t, []string{"actorview.batch"}, roots)
}

// countingSampler samples nothing.
type countingSampler struct{ asked chan string }

func (s countingSampler) ShouldSample(p sdktrace.SamplingParameters) sdktrace.SamplingResult {
	if p.Name != "actorview.wait" {
		s.asked <- p.Name
	}
	return sdktrace.SamplingResult{Decision: sdktrace.Drop}
}

func (countingSampler) Description() string { return "counting" }

func TestAnUnsampledBatchCostsOneDecision(t *testing.T) {
	sampler := countingSampler{make(chan string, 1000)}
	h := newHost(t, sdktrace.WithSampler(sampler))
	defineShops(h.Rig, "a")
	h.Start(actors.Config{TracerProvider: h.provider})
	h.rest()
	for len(sampler.asked) > 0 {
		<-sampler.asked
	}
	h.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
	h.RequireExact()
	require.Len(t, sampler.asked, 1)
	require.Equal(t, "actorview.batch", <-sampler.asked)
}

func TestMergedBatchesAreLinked(t *testing.T) {
	h, clock := newHost(t), clockwork.NewFakeClock()
	h.Insert("orders", `{"_part": "a", "amount": 0}`)
	h.Insert(rig.Views, `{"_id": "copy", "_part": "a", "collections": ["orders"], "targetCollection": "copy", "pipeline": [{"$project": {"amount": 1}}]}`)
	h.Start(actors.Config{TracerProvider: h.provider, Clock: clock, Debounce: time.Hour, MaxDelay: time.Hour})
	h.rest()
	h.Reset()

	// The clock stands still, so these continue the burst that the build began.
	for n := 1; n <= 3; n++ {
		h.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
		require.Eventually(t, func() bool { return len(h.named("actorview.batch")) == n }, rig.Patience, time.Millisecond)
	}
	clock.Advance(time.Hour)
	h.rest()

	batches, passes := h.named("actorview.batch"), h.named("actorview.pass")
	require.Len(t, passes, 1)
	require.Equal(t, "3", attribute(passes[0], "merged"))
	reached := []trace.TraceID{passes[0].SpanContext().TraceID()}
	for _, link := range passes[0].Links() {
		reached = append(reached, link.SpanContext.TraceID())
	}
	require.Equal(t, []trace.TraceID{batches[0].SpanContext().TraceID(), batches[1].SpanContext().TraceID(), batches[2].SpanContext().TraceID()}, reached)
}

func TestEveryCommitLeadsToItsTransaction(t *testing.T) {
	h := newHost(t)
	defineShops(h.Rig, "a", "b", "c", "d", "e", "f", "g", "h")
	h.Start(actors.Config{TracerProvider: h.provider})
	h.rest()
	// Whether commits meet in one transaction is a matter of timing.
	for shared := false; !shared; {
		require.NoError(t, h.Context().Err())
		h.Reset()
		h.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
		h.rest()
		commits, transactions := h.named("actorview.commit"), h.named("actorview.transaction")
		require.Len(t, commits, 16)
		for _, commit := range commits {
			require.True(t, slices.ContainsFunc(transactions, func(transaction sdktrace.ReadOnlySpan) bool {
				return transaction.Parent().SpanID() == commit.SpanContext().SpanID() ||
					slices.ContainsFunc(commit.Links(), func(link sdktrace.Link) bool { return link.SpanContext.Equal(transaction.SpanContext()) })
			}))
		}
		shared = len(transactions) < len(commits)
	}
}

func TestAFallbackStaysInItsTraceAndQuotesNoDocument(t *testing.T) {
	h := newHost(t)
	defineShops(h.Rig, "a")
	h.Start(actors.Config{TracerProvider: h.provider})
	h.rest()
	h.Reset()

	h.Update("orders", `{}`, fmt.Sprintf(`{"$set": {"amount": %q}}`, secret))
	h.rest()
	require.Contains(t, h.Status("sales-a").LastError, secret, "the server quotes the document")

	runs := h.named("actorview.run")
	require.GreaterOrEqual(t, len(runs), 2)
	require.Equal(t, []string{"fell back", "errored"}, []string{attribute(runs[0], "outcome"), attribute(runs[1], "outcome")})
	require.Equal(t, runs[0].SpanContext().TraceID(), runs[1].SpanContext().TraceID())
	require.Equal(t, codes.Error, runs[0].Status().Code)
	require.Contains(t, attribute(runs[1], "reason"), "server error [241]")
	require.True(t, slices.ContainsFunc(h.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Status().Description == "server error 241" }))
	for _, span := range h.Ended() {
		told := span.Name() + span.Status().Description
		for _, kv := range span.Attributes() {
			told += kv.Value.String()
		}
		require.NotContains(t, told, secret)
		require.Empty(t, span.Events())
	}
}
