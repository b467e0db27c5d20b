package main

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
)

const (
	// asBinary makes the test binary act as actorview, so that the race
	// detector also watches the processes that the tests start.
	asBinary = "TEST_AS_ACTORVIEW"
	patience = 2 * time.Minute
)

func TestMain(m *testing.M) {
	if os.Getenv(asBinary) != "" {
		main()
	}
	mongotest.Main(m)
}

// A process is a running actorview. It collects both of its outputs.
type process struct {
	t      *testing.T
	cmd    *exec.Cmd
	exited chan struct{}
	wrote  chan struct{}

	mu     sync.Mutex
	output bytes.Buffer
}

// start runs actorview with env and none of the caller's own ACTORVIEW_ options.
func start(t *testing.T, env []string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, variablePrefix) && !strings.HasPrefix(entry, mongod.BinaryVariable+"=")
	})

	ctx, kill := context.WithTimeout(t.Context(), patience)
	p := &process{t: t, cmd: exec.CommandContext(ctx, self, args...), exited: make(chan struct{}), wrote: make(chan struct{}, 1)}
	p.cmd.Env = slices.Concat(inherited, env, []string{asBinary + "=1", "GORACE=atexit_sleep_ms=0"})
	p.cmd.Stdout, p.cmd.Stderr = p, p
	t.Cleanup(kill)
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() { <-p.exited })
	return p
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	select {
	case p.wrote <- struct{}{}:
	default:
	}
	return p.output.Write(data)
}

func (p *process) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// awaitOutput returns once the process has written text.
func (p *process) awaitOutput(text string) {
	p.t.Helper()
	for !strings.Contains(p.text(), text) {
		select {
		case <-p.wrote:
		case <-p.exited:
			require.Contains(p.t, p.text(), text, "the process ended")
		}
	}
}

func (p *process) signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// wait requires the process to end with code, and returns all that it wrote.
func (p *process) wait(code int) string {
	p.t.Helper()
	<-p.exited
	require.Equal(p.t, code, p.cmd.ProcessState.ExitCode(), p.text())
	return p.text()
}
