package panics

import (
	"io"
	"testing"

	"github.com/stretchr/testify/require"
)

func breakAnInvariant() { panic("broken") }

func TestPanicKeepsItsFirstStack(t *testing.T) {
	err := AsError(func() error {
		defer KeepStack()
		breakAnInvariant()
		return nil
	})()
	var caught *Error
	require.ErrorAs(t, err, &caught)
	require.Equal(t, "broken", caught.Reason)
	require.Contains(t, caught.Stack, "breakAnInvariant")
}

func TestOrdinaryErrorPassesThrough(t *testing.T) {
	require.Same(t, io.EOF, AsError(func() error { return io.EOF })())
}
