// Package panics carries a panic, with the stack on which it began, to the
// supervisor that deals with it.
package panics

import (
	"fmt"
	"runtime/debug"
)

// Error is a recovered panic.
type Error struct {
	Reason, Stack string
}

func (e *Error) Error() string { return "panic: " + e.Reason }

// Of describes what recover returned. For the stack to be the panic's, it must
// be called from the deferred function, or KeepStack must have been.
func Of(recovered any) *Error {
	if known, ok := recovered.(*Error); ok {
		return known
	}
	return &Error{Reason: fmt.Sprint(recovered), Stack: string(debug.Stack())}
}

// KeepStack, when deferred, lets a panic go on as an *Error. An actor's
// supervisor hears of a panic only after its stack has been unwound.
func KeepStack() {
	if recovered := recover(); recovered != nil {
		panic(Of(recovered))
	}
}

// AsError returns a function that gives an *Error where f panics. A goroutine
// that an actor starts needs it, since no supervisor could keep its panic from
// ending the process.
func AsError(f func() error) func() error {
	return func() (err error) {
		defer func() {
			if recovered := recover(); recovered != nil {
				err = Of(recovered)
			}
		}()
		return f()
	}
}
