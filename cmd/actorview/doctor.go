package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/actorview/actorview/internal/admin"
)

func newDoctorCommand() *cobra.Command {
	var fix []string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the deployment, and give a remedy for each finding",
		Long: `Check the topology, the version, the user's privileges, the oplog and history
windows, pre-images and indexes, and give a remedy for each finding. It changes
nothing without --fix.

The exit code is 3 if there is a problem. Advice is not one.`,
		Example: `  actorview doctor
  actorview doctor --fix indexes,pre-images`,
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			for _, check := range fix {
				if check != admin.CheckIndexes && check != admin.CheckPreImages {
					return fmt.Errorf("--fix takes %s or %s, not %q", admin.CheckIndexes, admin.CheckPreImages, check)
				}
			}
			return nil
		},
	}
	cmd.Flags().StringSliceVar(&fix, "fix", nil, "`checks` whose remedies to carry out on the sources: indexes, pre-images")
	return operate(cmd, func(ctx context.Context, o *operator, _ []string) error {
		findings, err := o.Doctor(ctx, fix)
		if err != nil {
			return err
		}
		rows := [][]string{{"CHECK", "RESULT", "DETAIL"}}
		for _, f := range findings {
			if rows = append(rows, []string{f.Check, string(f.Severity), f.Detail}); f.Remedy != "" {
				rows = append(rows, []string{"", "", "-> " + f.Remedy})
			}
		}
		if !o.json {
			o.table(rows)
		} else if err := o.encode(findings); err != nil {
			return err
		}
		if slices.ContainsFunc(findings, func(f admin.Finding) bool { return f.Severity == admin.Problem }) {
			return exitQuietly(exitAttention)
		}
		return nil
	})
}
