package observing

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
)

// receiver is an OTLP collector, over HTTP or gRPC.
type receiver struct {
	collector.UnimplementedTraceServiceServer

	mu    sync.Mutex
	spans []*otlp.Span
	bytes []byte
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.ResourceSpans {
		for _, scope := range resource.ScopeSpans {
			r.spans = append(r.spans, scope.Spans...)
		}
	}
	var err error
	r.bytes, err = proto.MarshalOptions{}.MarshalAppend(r.bytes, request)
	return &collector.ExportTraceServiceResponse{}, err
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var export collector.ExportTraceServiceRequest
	if body, err := io.ReadAll(request.Body); err != nil || request.URL.Path != "/v1/traces" || proto.Unmarshal(body, &export) != nil {
		w.WriteHeader(http.StatusBadRequest)
	} else if _, err := r.Export(request.Context(), &export); err != nil {
		w.WriteHeader(http.StatusInternalServerError)
	}
}

func (r *receiver) listen(t *testing.T, protocol string) (endpoint string) {
	if protocol != "grpc" {
		server := httptest.NewServer(r)
		t.Cleanup(server.Close)
		return server.URL
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer()
	collector.RegisterTraceServiceServer(server, r)
	go server.Serve(listener) //nolint:errcheck // It ends with Stop.
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

// tree draws the spans below a parent. Which commands there are depends on the
// server and the plan, so it shows only the reads and the commit, once each.
func (r *receiver) tree(traceID, parent []byte, indent string) (drawn string) {
	var children []string
	for _, span := range r.spans {
		if !slices.Equal(span.TraceId, traceID) || !slices.Equal(span.ParentSpanId, parent) {
			continue
		}
		line := span.Name
		for _, kv := range span.Attributes {
			if span.Name == "actorview.run" && slices.Contains([]string{"view", "cause", "mode", "rows"}, kv.Key) {
				line += fmt.Sprintf(" %s=%s", kv.Key, cmp.Or(kv.Value.GetStringValue(), fmt.Sprint(kv.Value.GetIntValue())))
			}
		}
		if strings.HasPrefix(line, "actorview.") || strings.HasPrefix(line, "aggregate ") || line == "commitTransaction" {
			children = append(children, indent+line+"\n"+r.tree(traceID, span.SpanId, indent+" "))
		}
	}
	slices.Sort(children)
	return strings.Join(slices.Compact(children), "")
}

const treeOfOneWrite = `
actorview.batch
 actorview.route
  actorview.deliver
   actorview.debounce
   actorview.pass
    actorview.run view=sales-a cause=1 changed in orders mode=incremental rows=1
     actorview.commit
      actorview.transaction
       commitTransaction
     actorview.debounce
     actorview.pass
      actorview.run view=total-a cause=1 changed in sales mode=incremental rows=1
       actorview.commit
        actorview.transaction
         commitTransaction
       aggregate sales
     aggregate orders
`

func TestTheBinaryExportsTheTreeOfOneWrite(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			var received receiver
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", received.listen(t, protocol))
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_SERVICE_NAME", "shop-views")
			r := rig.New(t)
			defineShops(r, "a")
			process := binary.Run(t, mongotest.URI(t), r.DB.Name())
			require.Eventually(t, func() bool { return r.Status("total-a").Mode != "" }, rig.Patience, 10*time.Millisecond)
			built := r.Status("total-a").Seq

			r.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
			require.Eventually(t, func() bool { return r.Status("total-a").Seq > built }, rig.Patience, 10*time.Millisecond)
			stop(t, process)

			received.mu.Lock()
			defer received.mu.Unlock()
			var last *otlp.Span
			for _, span := range received.spans {
				if span.Name == "actorview.batch" {
					last = span
				}
			}
			require.NotNil(t, last)
			require.Equal(t, treeOfOneWrite, "\n"+received.tree(last.TraceId, nil, ""))
			require.Contains(t, string(received.bytes), "shop-views")
			require.NotContains(t, string(received.bytes), secret)
		})
	}
}

// The members are processes, since Proto.Actor's cluster has data races of its own.
func TestAWaitIsTracedAcrossMembers(t *testing.T) {
	var received receiver
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", received.listen(t, "http/protobuf"))
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "100000")
	r := rig.New(t)
	arguments := []string{"run", "-buildvcs=false", "../internal/asker", mongotest.URI(t), r.DB.Name()}
	for i := range 24 { // So many that each member keeps some.
		defineShops(r, fmt.Sprint("shop", i))
		arguments = append(arguments, fmt.Sprint("sales-shop", i))
	}
	keeper := binary.Run(t, mongotest.URI(t), r.DB.Name(), "--cluster")
	output, err := exec.CommandContext(t.Context(), "go", arguments...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	stop(t, keeper)

	received.mu.Lock()
	defer received.mu.Unlock()
	i := slices.IndexFunc(received.spans, func(span *otlp.Span) bool { return span.Name == "request" })
	require.NotEqual(t, -1, i)
	require.Contains(t, received.tree(received.spans[i].TraceId, received.spans[i].SpanId, ""), " actorview.ask\n  actorview.answer\n")
}
