package mongod

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestServerDiesWithItsParent(t *testing.T) {
	const parentRole = "MONGOD_TEST_IS_PARENT"
	if os.Getenv(parentRole) != "" {
		server, err := Start(t.Context(), Options{Standalone: true})
		require.NoError(t, err)
		fmt.Println(server.child.process.Pid)
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed
		return
	}

	tempDir := ownTempDir(t)
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentRole+"=1")
	_, err := parent.StdinPipe()
	require.NoError(t, err)
	stdout, err := parent.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, parent.Start())
	var pid int
	_, err = fmt.Fscan(bufio.NewReader(stdout), &pid)
	require.NoError(t, err)

	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())

	require.Eventually(t, func() bool { return hasEnded(pid) }, startTimeout, pollInterval)
	require.Eventually(t, func() bool {
		removeAbandonedDataDirs()
		left, err := os.ReadDir(tempDir)
		return err == nil && len(left) == 0
	}, startTimeout, pollInterval)
}

// hasEnded counts a zombie as ended: in a container, nothing may reap an orphan.
func hasEnded(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err != nil || strings.Contains(string(stat), ") Z ")
}
