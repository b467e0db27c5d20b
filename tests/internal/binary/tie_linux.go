package binary

import (
	"os/exec"
	"syscall"
)

// tieToParent makes the kernel kill the process if the tests die without their cleanup.
func tieToParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
