package main

import (
	"context"

	"github.com/spf13/cobra"
)

func newRefreshCommand() *cobra.Command {
	var partition string
	var wait waitFlags
	cmd := &cobra.Command{
		Use:   "refresh VIEW...",
		Short: "Ask the engine to run views in full",
		Long: `Ask the engine to run views in full. A full run compares content, so it mends
rows that someone edited, and writes no others. A template stands for its instances.`,
		Example: `  actorview refresh revenue --wait
  actorview refresh revenue --partition acme`,
		Args: needsArguments("the views to refresh"),
	}
	registerPartition(cmd, &partition)
	wait.register(cmd, "the runs have ended")
	return operate(cmd, func(ctx context.Context, o *operator, names []string) error {
		survey, views, err := o.selected(ctx, names, partition)
		if err != nil {
			return err
		}
		if err := o.Refresh(ctx, views); err != nil {
			return err
		}
		return o.afterAsking(ctx, wait, survey, views, "refresh")
	})
}
