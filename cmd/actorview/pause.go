package main

import (
	"context"

	"github.com/spf13/cobra"
)

func newPauseCommand() *cobra.Command {
	return pausing(true, "the engine has left them", &cobra.Command{
		Use:   "pause VIEW...",
		Short: "Ask the engine to leave views alone",
		Long: `Ask the engine to leave views alone. Their rows stay readable, and their
status says that they are paused. A template takes its instances along.`,
		Example: "  actorview pause revenue --wait",
	})
}

// pausing completes pause or resume.
func pausing(paused bool, until string, cmd *cobra.Command) *cobra.Command {
	var wait waitFlags
	wait.register(cmd, until)
	cmd.Args = needsArguments("the views to " + cmd.Name())
	return operate(cmd, func(ctx context.Context, o *operator, names []string) error {
		survey, views, err := o.selected(ctx, names, "")
		if err != nil {
			return err
		}
		if err := o.SetPaused(ctx, views, paused); err != nil {
			return err
		}
		return o.afterAsking(ctx, wait, survey, views, cmd.Name())
	})
}
