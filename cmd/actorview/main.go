// Command actorview keeps materialized views in MongoDB up to date.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// A failure is an error that came after the command line was accepted. Any
// other error is a mistake in the command line or the environment.
type failure struct {
	error
	logged bool // it is in the log already
	code   int  // the exit code, if not exitFailure
}

func main() {
	os.Exit(execute())
}

func execute() int {
	cmd, err := newRootCommand().ExecuteC()
	if err == nil {
		return 0
	}
	message := hideConnectionStrings(err.Error(), userInputs())
	failed, ok := errors.AsType[failure](err)
	if !ok {
		fmt.Fprintf(os.Stderr, "actorview: %s\nSee '%s --help'.\n", message, cmd.CommandPath())
		return exitUsage
	}
	if !failed.logged {
		fmt.Fprintln(os.Stderr, "actorview:", message)
	}
	return cmp.Or(failed.code, exitFailure)
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "actorview",
		Short:         "Keep materialized views in MongoDB up to date, incrementally",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(newRunCommand(), newDemoCommand())
	root.AddCommand(operatorCommands()...)
	return root
}

// untilSignal returns a context that SIGINT or SIGTERM ends. A second signal
// ends the process at once, with the exit code that a shell would give.
func untilSignal(parent context.Context) context.Context {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-signals
		cancel()
		second, _ := (<-signals).(syscall.Signal)
		os.Exit(128 + int(second))
	}()
	return ctx
}
