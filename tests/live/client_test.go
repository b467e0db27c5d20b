package live_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/tests/internal/wire"
	"github.com/actorview/actorview/view"
)

// TestJavaScriptClient runs testdata/client.test.mjs in Node, against a real hub that the script steers over HTTP.
func TestJavaScriptClient(t *testing.T) {
	node, err := exec.LookPath(cmp.Or(os.Getenv("ACTORVIEW_NODE"), "node"))
	require.NoError(t, err, "install Node 20.10 or later, or name it in ACTORVIEW_NODE")
	_, err = os.ReadFile("testdata/client.test.mjs") // So that the test cache knows of it.
	require.NoError(t, err)
	r := withItems(t, actors.Config{}, `{"_id": 0, "_part": "a"}`)
	authenticate, err := live.HS256([]byte(wire.Secret))
	require.NoError(t, err)

	var hub atomic.Pointer[live.Hub] // Nil while the server is down.
	mux := http.NewServeMux()
	mux.HandleFunc("/live", func(w http.ResponseWriter, request *http.Request) {
		if hub := hub.Load(); hub == nil {
			w.WriteHeader(http.StatusBadGateway)
		} else if handler, err := hub.Handler(live.HandlerConfig{Authenticate: authenticate}); assert.NoError(t, err) {
			handler.ServeHTTP(w, request)
		}
	})
	control := func(name string, do func(body []byte) (string, error)) {
		mux.HandleFunc("/"+name, func(w http.ResponseWriter, request *http.Request) {
			body, err := io.ReadAll(request.Body)
			assert.NoError(t, err)
			reply, err := do(body)
			assert.NoError(t, err, name)
			_, _ = io.WriteString(w, reply)
		})
	}
	withDocument := func(name string, do func(bson.Raw) error) {
		control(name, func(body []byte) (string, error) {
			var doc bson.Raw
			if err := bson.UnmarshalExtJSON(body, false, &doc); err != nil {
				return "", err
			}
			return "", do(doc)
		})
	}
	control("token", func(claims []byte) (string, error) { return wire.Token(string(claims)), nil })
	control("down", func([]byte) (string, error) { hub.Swap(nil).Close(); return "", nil })
	control("up", func([]byte) (string, error) { hub.Store(startHub(r, live.Config{})); return "", nil })
	withDocument("command", func(command bson.Raw) error {
		return cmp.Or(r.DB.RunCommand(t.Context(), command).Err(), r.Engine.CatchUp(t.Context(), view.Named("a")))
	})
	withDocument("volatile", func(change bson.Raw) error {
		status := r.Status("a")
		id := raw.Doc("partition", "a", "generation", status.Generation, "id", change.Lookup("id"))
		hub.Load().Volatile(view.Named("a"), status.Seq, raw.Embed(id), change.Lookup("fields").Document())
		return nil
	})
	server := httptest.NewServer(mux)
	defer server.Close()

	output, err := exec.CommandContext(r.Context(), node, "--experimental-websocket", "testdata/client.test.mjs", server.URL).CombinedOutput()
	require.NoError(t, err, "%s", output)
}
