package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

const (
	demoVerified = "All 6 views equal their pipelines"
	demoTrading  = "totals: revenue"
)

// startThrowawayDemo returns a demo on its own server, and the directory for its temporary files.
func startThrowawayDemo(t *testing.T, duration string) (*process, string) {
	_, err := mongod.Find(t.Context(), os.Stderr) // an install has temporary files too
	require.NoError(t, err)
	tempDir := t.TempDir()
	env := []string{"TMPDIR=" + tempDir, "ACTORVIEW_URI=mongodb://" + closedAddress(t)}
	return start(t, env, "demo", "--duration", duration), tempDir
}

func requireEmptyDir(t *testing.T, dir string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func requireNoDemoDatabase(t *testing.T, uri string) {
	t.Helper()
	names, err := mongotest.Connect(t, uri).ListDatabaseNames(t.Context(), raw.D("name", raw.D("$regex", "demo")))
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestDemoEndsByItselfAndLeavesNothing(t *testing.T) {
	demo, tempDir := startThrowawayDemo(t, "1s")
	output := demo.wait(0)
	require.Regexp(t, `\d+ → +\d+ +[\d.]+ ms +\$[\d,.]+ +[-+][\d.]+ +[\d.]+ ms`, output)
	require.Contains(t, output, demoVerified)
	require.NotContains(t, output, "\x1b", "a pipe gets no color")
	requireEmptyDir(t, tempDir)
}

func TestInterruptedDemoLeavesNothing(t *testing.T) {
	for _, moment := range []string{"Starting", "Using the new database", demoTrading} {
		t.Run(moment, func(t *testing.T) {
			demo, tempDir := startThrowawayDemo(t, "1h")
			demo.awaitOutput(moment)
			demo.signal(os.Interrupt)
			require.NotContains(t, demo.wait(0), demoVerified)
			requireEmptyDir(t, tempDir)
		})
	}
}

func TestDemoOnAGivenServerTouchesOnlyItsOwnDatabase(t *testing.T) {
	db := mongotest.Database(t)
	addOrder(t, db)
	uri := strings.Replace(mongotest.URI(t), "/?", "/"+db.Name()+"?", 1)

	require.Contains(t, start(t, nil, "demo", "--uri", uri, "--duration", "1ms").wait(0), demoVerified)
	requireNoDemoDatabase(t, uri)

	interrupted := start(t, nil, "demo", "--uri", uri, "--duration", "1h")
	interrupted.awaitOutput(demoTrading)
	interrupted.signal(os.Interrupt)
	interrupted.wait(0)
	requireNoDemoDatabase(t, uri)

	orders, err := db.Collection("orders").CountDocuments(t.Context(), raw.D())
	require.NoError(t, err)
	require.EqualValues(t, 1, orders)
}
