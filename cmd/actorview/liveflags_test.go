package main

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

func TestLiveDoesNotServeWithoutAKey(t *testing.T) {
	valid := "run --uri mongodb://" + closedAddress(t) + "/shop "
	for _, c := range []struct{ env, args, want string }{
		{"", "--live 127.0.0.1:0", "set ACTORVIEW_LIVE_SECRET, or give --live-public-key"},
		{"ACTORVIEW_LIVE_SECRET=x", "--live 8080", `"8080" is not HOST:PORT`},
		{"ACTORVIEW_LIVE_SECRET=x", "--live 127.0.0.1:0 --live-public-key key.pem", "keep one"},
		{"", "--live 127.0.0.1:0 --live-public-key liveflags.go", "the key is not in PEM"},
		{"", "--live-public-key key.pem", "needs --live"},
	} {
		require.Contains(t, start(t, strings.Fields(c.env), strings.Fields(valid+c.args)...).wait(exitUsage), c.want)
	}
}

func TestLiveNamesAnAddressInUse(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	run := start(t, []string{"ACTORVIEW_LIVE_SECRET=x"}, "run", "--uri", mongotest.URI(t), "--db", mongotest.Database(t).Name(), "--live", taken.Addr().String())
	require.Contains(t, run.wait(exitFailure), "--live: listen tcp "+taken.Addr().String())
}

func TestLiveServesUntilASignal(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	der, err := x509.MarshalPKIXPublicKey(public)
	require.NoError(t, err)
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}), 0o600))

	for method, c := range map[jwt.SigningMethod]struct {
		env string
		key any
	}{
		jwt.SigningMethodHS256: {"ACTORVIEW_LIVE_SECRET=" + password, []byte(password)},
		jwt.SigningMethodEdDSA: {"ACTORVIEW_LIVE_PUBLIC_KEY=" + keyFile, private},
	} {
		ctx, db := t.Context(), mongotest.Database(t)
		insert := func(collection, doc string) {
			_, err := db.Collection(collection).InsertOne(ctx, mongotest.Doc(t, doc))
			require.NoError(t, err)
		}
		insert("_aggregations", `{"_id": "v", "_part": "a", "collections": ["items"], "pipeline": [], "targetCollection": "rows"}`)
		insert("_subscribables", `{"_id": "all", "targetCollection": "rows", "allow": [{"everyone": true}]}`)
		run := start(t, []string{c.env}, "run", "--uri", mongotest.URI(t), "--db", db.Name(), "--live", "127.0.0.1:0", "--log-level", "debug")
		run.awaitOutput("started")
		address := regexp.MustCompile(`"address":"(.+?)".*serving live`).FindStringSubmatch(run.text())[1]

		module, err := http.Get("http://" + address + "/live/client.mjs")
		require.NoError(t, err)
		require.NoError(t, module.Body.Close())
		require.Contains(t, module.Header.Get("Content-Type"), "text/javascript")

		token, err := jwt.NewWithClaims(method, jwt.MapClaims{"sub": "ann", "part": "a", "exp": time.Now().Add(time.Hour).Unix()}).SignedString(c.key)
		require.NoError(t, err)
		conn, _, err := websocket.Dial(ctx, "ws://"+address+"/live", nil)
		require.NoError(t, err)
		requireNext := func(want string) {
			_, text, err := conn.Read(ctx)
			require.NoError(t, err)
			require.Contains(t, string(text), want)
		}
		require.NoError(t, wsjson.Write(ctx, conn, map[string]any{"jsonrpc": "2.0", "id": 1, "method": "auth", "params": raw.D("token", token)}))
		requireNext(`"result":{}`)
		require.NoError(t, wsjson.Write(ctx, conn, map[string]any{"jsonrpc": "2.0", "id": 2, "method": "subscribe_all"}))
		requireNext(`"data":[]`)
		insert("items", `{"_id": 7, "_part": "a"}`)
		requireNext(`"changed":[{"_id":7,`)

		run.signal(syscall.SIGTERM)
		_, _, err = conn.Read(ctx)
		require.Equal(t, websocket.StatusGoingAway, websocket.CloseStatus(err))
		output := run.wait(0)
		require.NotContains(t, output, token)
		require.NotContains(t, output, password)
	}
}
