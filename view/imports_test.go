package view_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReaderLinksNoActorCode(t *testing.T) {
	const module = "github.com/actorview/actorview"
	listed, err := exec.CommandContext(t.Context(), "go", "list", "-deps", module+"/view").Output()
	require.NoError(t, err)
	packages := strings.Fields(string(listed))
	require.Contains(t, packages, "go.mongodb.org/mongo-driver/v2/bson")
	for _, heavy := range []string{
		"github.com/asynkron/", "go.opentelemetry.io/", "google.golang.org/", "github.com/prometheus/",
		module + "/actors", module + "/router", module + "/writer", module + "/planner",
	} {
		for _, name := range packages {
			require.False(t, strings.HasPrefix(name, heavy), "view links %s", name)
		}
	}
}
