//go:build unix

package mongod

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// A bareMachine has an empty cache, and on its PATH only what a test adds.
type bareMachine struct {
	t   *testing.T
	bin string
}

func newBareMachine(t *testing.T) bareMachine {
	m := bareMachine{t: t, bin: t.TempDir()}
	mkdir, err := exec.LookPath("mkdir")
	require.NoError(t, err)
	require.NoError(t, os.Symlink(mkdir, filepath.Join(m.bin, "mkdir")))
	t.Setenv("PATH", m.bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv(BinaryVariable, "")
	return m
}

func (m bareMachine) addProgram(name, script string) string {
	path := filepath.Join(m.bin, name)
	require.NoError(m.t, os.WriteFile(path, []byte("#!/bin/sh\n"+script), 0o700))
	return path
}

// fillPrefix acts as an installer does: it refuses a prefix that exists.
const fillPrefix = `echo "$@" >> "$HOME/calls"; echo linking; mkdir "$4" "$4/bin" || exit 1; : > "$4/bin/mongod"`

func (m bareMachine) installerCalls() []string {
	calls, err := os.ReadFile(filepath.Join(os.Getenv("HOME"), "calls"))
	require.NoError(m.t, err)
	return strings.Split(strings.TrimSpace(string(calls)), "\n")
}

func TestFindPrefersTheVariableToPath(t *testing.T) {
	m := newBareMachine(t)
	onPath, named := m.addProgram("mongod", ""), m.addProgram("other-mongod", "")

	found, err := Find(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, onPath, found)

	t.Setenv(BinaryVariable, named)
	found, err = Find(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, named, found)

	t.Setenv(BinaryVariable, named+"-missing")
	_, err = Find(t.Context(), nil)
	require.ErrorContains(t, err, BinaryVariable)
}

func TestFindSaysWhatToInstall(t *testing.T) {
	newBareMachine(t)
	_, err := Find(t.Context(), nil)
	require.ErrorContains(t, err, "install MongoDB 6.0 or later")
	require.ErrorContains(t, err, "micromamba, mamba or conda")
}

func TestRacingFindsInstallOnce(t *testing.T) {
	m := newBareMachine(t)
	m.addProgram("conda", fillPrefix)

	var finds errgroup.Group
	for range 8 {
		finds.Go(func() error {
			_, err := Find(t.Context(), nil)
			return err
		})
	}
	require.NoError(t, finds.Wait())

	calls := m.installerCalls()
	require.Len(t, calls, 1)
	require.Contains(t, calls[0], "--override-channels --channel conda-forge mongodb=8.3.7")
}

func TestInterruptedInstallIsDoneAgain(t *testing.T) {
	m := newBareMachine(t)
	m.addProgram("micromamba", fillPrefix+"; kill -9 $$")
	_, err := Find(t.Context(), nil)
	require.ErrorContains(t, err, "micromamba could not install")

	m.addProgram("micromamba", fillPrefix)
	var progress strings.Builder
	found, err := Find(t.Context(), &progress)
	require.NoError(t, err)
	require.FileExists(t, found)
	require.Len(t, m.installerCalls(), 2)
	require.Contains(t, progress.String(), "linking")
}
