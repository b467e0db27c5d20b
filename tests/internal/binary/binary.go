// Package binary builds actorview and runs it as a process, as an operator does.
//
// The tests of a package share one build. Such a package needs
//
//	func TestMain(m *testing.M) { defer binary.Remove(); mongotest.Main(m) }
package binary

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds each wait, so that a hang fails with the log.
const patience = time.Minute

var buildDir string

var build = sync.OnceValues(func() (path string, err error) {
	if buildDir, err = os.MkdirTemp("", "actorview-binary-"); err != nil {
		return "", err
	}
	path = filepath.Join(buildDir, "actorview")
	cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "github.com/actorview/actorview/cmd/actorview")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

// Path returns the binary, which the first call builds.
func Path(t testing.TB) string {
	t.Helper()
	path, err := build()
	require.NoError(t, err)
	return path
}

// Remove deletes the build. Call it once all tests have ended.
func Remove() { _ = os.RemoveAll(buildDir) }

// Process is a running actorview. It is killed when the test ends, and a
// failed test shows the end of its log.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	log    *log
	exited chan struct{}
}

// Run starts "actorview run" on a database, with a debug log, and returns once
// it keeps the views or stands by for another process.
func Run(t testing.TB, uri, database string, flags ...string) *Process {
	t.Helper()
	p := Start(t, append([]string{"run", "--uri", uri, "--db", database, "--log-level", "debug"}, flags...)...)
	p.Await(0, func(line Line) bool { return line.Message() == "started" })
	return p
}

// Start starts actorview with these arguments and none of the environment's options.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, cmd: exec.Command(Path(t), args...), log: newLog(), exited: make(chan struct{})}
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ACTORVIEW_") })
	p.cmd.Stdout, p.cmd.Stderr = p.log, p.log
	tieToParent(p.cmd)
	started := make(chan error)
	go func() {
		// The tie is to the thread that starts the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		if started <- err; err == nil {
			_ = p.cmd.Wait() // Wait reports the exit code.
			close(p.exited)
		}
	}()
	require.NoError(t, <-started)
	t.Cleanup(func() {
		if p.Kill(); t.Failed() {
			t.Logf("the log of process %d ends:\n%s", p.PID(), p.log.tail())
		}
	})
	return p
}

// PID returns the id of the process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, and does not wait.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Kill sends SIGKILL, and returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has ended.
	<-p.exited
}

// Exited is closed once the process has ended and its log is complete.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns the exit code, which is -1 if a signal ended the process.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("process %d did not end", p.PID())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Log returns the lines written so far.
func (p *Process) Log() []Line {
	lines, _ := p.log.since(0)
	return lines
}

// AwaitMessage returns the first line whose message contains text.
func (p *Process) AwaitMessage(text string) Line {
	p.t.Helper()
	return p.Await(0, func(line Line) bool { return strings.Contains(line.Message(), text) })
}

// Await returns the first line that matches, of those from Log()[from] on. The
// test fails if the process ends without one.
func (p *Process) Await(from int, matches func(Line) bool) Line {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	for ended := false; ; {
		lines, grown := p.log.since(from)
		if i := slices.IndexFunc(lines, matches); i >= 0 {
			return lines[i]
		}
		require.False(p.t, ended, "process %d ended without the awaited line", p.PID())
		from += len(lines)
		select {
		case <-grown:
		case <-p.exited:
			ended = true
		case <-ctx.Done():
			p.t.Fatalf("process %d did not log the awaited line", p.PID())
		}
	}
}
