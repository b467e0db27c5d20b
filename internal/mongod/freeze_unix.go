//go:build unix

package mongod

import "syscall"

// Freeze suspends the process. Its connections stay open, and nothing answers on them.
func (s *Server) Freeze() error { return s.child.process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (s *Server) Thaw() error { return s.child.process.Signal(syscall.SIGCONT) }
