//go:build !linux

package mongod

import "os/exec"

// tieToParent leaves the child in its parent's process group, where Ctrl-C
// reaches it: other systems have no signal for a parent's death.
func tieToParent(*exec.Cmd) {}
