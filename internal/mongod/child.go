package mongod

import (
	"os"
	"os/exec"
	"runtime"
)

// A child is a running program that, on Linux, cannot outlive this process.
type child struct {
	process *os.Process
	exited  chan struct{}
	err     error // how it ended; set before exited is closed
}

func startChild(cmd *exec.Cmd) (*child, error) {
	tieToParent(cmd)
	c := &child{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		// Linux kills the child when the thread that started it ends, so
		// this goroutine keeps that thread for as long as the child runs.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()

		err := cmd.Start()
		c.process = cmd.Process
		started <- err
		if err == nil {
			c.err = cmd.Wait()
			close(c.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return c, nil
}

// kill ends the child and waits until it is gone.
func (c *child) kill() {
	_ = c.process.Kill() // fails only when it has ended already
	<-c.exited
}
