package main

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

// One of the two members keeps the view, and the other hears from it.
func TestVolatileValuesReachTheSubscribersOfEachMember(t *testing.T) {
	ctx, db := t.Context(), mongotest.Database(t)
	for collection, doc := range map[string]string{
		"_aggregations":  `{"_id": "v", "_part": "a", "collections": ["hosts"], "pipeline": [], "targetCollection": "rows", "volatile": {"fields": ["cpu"]}}`,
		"_subscribables": `{"_id": "all", "targetCollection": "rows", "allow": [{"everyone": true}]}`,
		"hosts":          `{"_id": 1, "_part": "a", "cpu": 0}`,
	} {
		_, err := db.Collection(collection).InsertOne(ctx, mongotest.Doc(t, doc))
		require.NoError(t, err)
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"sub": "ann", "part": "a", "exp": time.Now().Add(time.Hour).Unix()}).SignedString([]byte(password))
	require.NoError(t, err)

	heard := make(chan error, 2)
	for range cap(heard) {
		run := start(t, []string{"ACTORVIEW_LIVE_SECRET=" + password}, "run", "--uri", mongotest.URI(t), "--db", db.Name(), "--live", "127.0.0.1:0", "--cluster", "--log-level", "debug")
		run.awaitOutput("keeping a share")
		address := regexp.MustCompile(`"address":"(.+?)".*serving live`).FindStringSubmatch(run.text())[1]
		conn, _, err := websocket.Dial(ctx, "ws://"+address+"/live", nil)
		require.NoError(t, err)
		require.NoError(t, wsjson.Write(ctx, conn, map[string]any{"jsonrpc": "2.0", "id": 1, "method": "auth", "params": raw.D("token", token)}))
		require.NoError(t, wsjson.Write(ctx, conn, map[string]any{"jsonrpc": "2.0", "id": 2, "method": "subscribe_all"}))
		go func() {
			for {
				_, text, err := conn.Read(ctx)
				if err != nil || strings.Contains(string(text), "subscription:volatile") && strings.Contains(string(text), `"fields":{"cpu":`) {
					heard <- err
					return
				}
			}
		}()
	}

	// The gauge keeps moving, since a first run stores its value and announces nothing.
	deadline := time.After(30 * time.Second)
	for waiting := cap(heard); waiting > 0; {
		select {
		case err := <-heard:
			require.NoError(t, err)
			waiting--
		case <-time.After(50 * time.Millisecond):
			_, err := db.Collection("hosts").UpdateByID(ctx, 1, raw.D("$inc", raw.D("cpu", 1)))
			require.NoError(t, err)
		case <-deadline:
			require.FailNow(t, "no volatile value came", "%d of the members' subscribers still wait", waiting)
		}
	}
}
