package mongod

import (
	"os/exec"
	"syscall"
)

// tieToParent makes the kernel kill the child when its parent dies. The child
// gets its own process group, so that Ctrl-C reaches the parent alone, which
// can then stop things in order.
func tieToParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
