package main

import "github.com/spf13/cobra"

func newResumeCommand() *cobra.Command {
	return pausing(false, "they have caught up", &cobra.Command{
		Use:     "resume VIEW...",
		Short:   "Ask the engine to keep paused views again",
		Long:    "Ask the engine to keep paused views again. Each runs in full, and so catches up.",
		Example: "  actorview resume revenue --wait",
	})
}
