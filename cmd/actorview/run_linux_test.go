package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
)

func TestRunListensOnNoPort(t *testing.T) {
	engine := start(t, nil, "run", "--uri", mongotest.URI(t), "--db", mongotest.Database(t).Name())
	engine.awaitOutput("started")

	const listening = "0A"
	states := tcpStates(t, engine.cmd.Process.Pid)
	require.NotEmpty(t, states, "it is connected to MongoDB")
	require.NotContains(t, states, listening)
}

// tcpStates returns the kernel's state code for each TCP socket of a process.
func tcpStates(t *testing.T, pid int) []string {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	open := map[string]bool{}
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(descriptor); err == nil {
			open[target] = true
		}
	}

	const stateColumn, inodeColumn = 3, 9
	var states []string
	for _, protocol := range []string{"tcp", "tcp6"} {
		table, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", pid, protocol)) // IPv6 may be off
		for line := range strings.Lines(string(table)) {
			if columns := strings.Fields(line); open["socket:["+columns[inodeColumn]+"]"] {
				states = append(states, columns[stateColumn])
			}
		}
	}
	return states
}
