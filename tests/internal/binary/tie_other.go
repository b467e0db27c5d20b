//go:build !linux

package binary

import "os/exec"

// tieToParent does nothing: other systems have no signal for a parent's death.
func tieToParent(*exec.Cmd) {}
