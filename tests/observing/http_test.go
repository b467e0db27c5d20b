package observing

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
)

const token = "a-token-for-this-test"

// served is a process with --http.
type served struct {
	*binary.Process
	t   *testing.T
	url string
}

func serve(t *testing.T, uri, database string, flags ...string) served {
	process := binary.Run(t, uri, database, append([]string{"--http", "127.0.0.1:0"}, flags...)...)
	t.Cleanup(func() { stop(t, process) })
	return served{process, t, process.AwaitMessage("serving the inspector").Field("url")}
}

// request takes headers as names and values in turn.
func (s served) request(method, path string, headers ...string) (status int, body string) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, nil)
	require.NoError(s.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return response.StatusCode, string(data)
}

func (s served) status(path string, headers ...string) int {
	status, _ := s.request(http.MethodGet, path, headers...)
	return status
}

// metrics sums each of the engine's metrics over its series, and lists the labels in use.
func (s served) metrics() (sums map[string]float64, labels map[string]bool) {
	_, text := s.request(http.MethodGet, "metrics")
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	require.NoError(s.t, err)
	sums, labels = map[string]float64{}, map[string]bool{}
	for name, family := range families {
		if name, ok := strings.CutPrefix(name, "actorview_"); ok {
			for _, m := range family.Metric {
				sums[name] += m.GetCounter().GetValue() + m.GetGauge().GetValue() + float64(m.GetHistogram().GetSampleCount())
				for _, label := range m.Label {
					labels[label.GetName()] = true
				}
			}
		}
	}
	return sums, labels
}

func (s served) awaitMetric(name string, least float64) {
	s.t.Helper()
	require.Eventually(s.t, func() bool { sums, _ := s.metrics(); return sums[name] >= least }, rig.Patience, 20*time.Millisecond, name)
}

func TestMetricsCountTheWork(t *testing.T) {
	r := rig.New(t)
	defineShops(r, "a", "b", "c")
	s := serve(t, mongotest.URI(t), r.DB.Name())
	s.awaitMetric("rows_total", 6)
	built, _ := s.metrics()
	require.Zero(t, built["fallbacks_total"])
	require.Positive(t, built["state_bytes"])
	require.Equal(t, 1.0, built["active"])

	r.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
	s.awaitMetric("rows_total", 12)
	s.awaitMetric("passes_total", built["passes_total"]+6)
	s.awaitMetric("run_lag_seconds", built["run_lag_seconds"]+6)

	r.Update("orders", `{"_part": "b"}`, `{"$set": {"amount": "many"}}`)
	s.awaitMetric("errors_total", 1)
	sums, labels := s.metrics()
	require.Equal(t, 1.0, sums["fallbacks_total"])
	require.Equal(t, map[string]bool{"mode": true, "outcome": true}, labels)
}

func TestAHeldUpViewShowsAsBacklogAndLag(t *testing.T) {
	r := rig.New(t)
	defineShops(r, "a")
	s := serve(t, mongotest.URI(t), r.DB.Name(), "--debounce", "1h")
	s.awaitMetric("rows_total", 2)
	r.Update("orders", `{}`, `{"$inc": {"amount": 1}}`)
	s.awaitMetric("backlog_views", 1)
	s.awaitMetric("lag_seconds", 3)
	_, engine := s.request(http.MethodGet, "api/engine")
	require.Contains(t, engine, `{"partition":"a","views":1,`)
}

func TestProbesFollowTheServerAndAStandbyIsReady(t *testing.T) {
	server := mongotest.Dedicated(t, mongod.Options{})
	active, standby := serve(t, server.URI(), "shop"), serve(t, server.URI(), "shop")
	defer active.Kill() // They will have no server to drain to.
	defer standby.Kill()
	sums, _ := standby.metrics()
	require.Contains(t, sums, "active")
	require.Zero(t, sums["active"])
	for _, want := range []int{http.StatusOK, http.StatusServiceUnavailable} {
		for _, s := range []served{active, standby} {
			require.Eventually(t, func() bool { return s.status("readyz") == want }, rig.Patience, 50*time.Millisecond)
			require.Equal(t, http.StatusOK, s.status("healthz"))
		}
		if want == http.StatusOK {
			require.NoError(t, server.Stop())
		}
	}
}

func TestWhoIsAnswered(t *testing.T) {
	const foreign, bearer = "foreign.example:8080", "Bearer " + token
	open := serve(t, mongotest.URI(t), rig.New(t).DB.Name())
	guarded := serve(t, mongotest.URI(t), rig.New(t).DB.Name(), "--http-token", token, "--http-hosts", "views.example")
	for _, c := range []struct {
		on                        served
		path, host, authorization string
		want                      int
	}{
		{open, "", "", "", 200},
		{open, "api/graph", "localhost:9", "", 200},
		{open, "api/graph", "[::1]", "", 200},
		{open, "", foreign, "", 403},
		{open, "api/graph", "localhost.foreign.example", "", 403},
		{open, "metrics", foreign, "", 403},
		{open, "api/view?key=none", "", "", 404},
		{guarded, "", "", "", 401},
		{guarded, "api/traces", "", bearer + "x", 401},
		{guarded, "metrics", "", "", 401},
		{guarded, "api/engine", "Views.example:443", bearer, 200},
		{guarded, "api/engine", foreign, bearer, 403},
		{guarded, "metrics", foreign, bearer, 200},
		{guarded, "healthz", foreign, "", 200},
	} {
		require.Equal(t, c.want, c.on.status(c.path, "Host", c.host, "Authorization", c.authorization), fmt.Sprint(c.path, " ", c.host, " ", c.authorization))
	}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		status, _ := open.request(method, "api/graph")
		require.Equal(t, http.StatusMethodNotAllowed, status)
	}
}
