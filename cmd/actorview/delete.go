package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/actorview/actorview/internal/admin"
)

type deleteCommand struct{ force, dryRun, subscribables bool }

func newDeleteCommand() *cobra.Command {
	d := &deleteCommand{}
	cmd := &cobra.Command{
		Use:   "delete VIEW...",
		Short: "Remove views, and name their dependants first",
		Long: `Remove views, all or none. The engine removes their rows after the grace time,
and a template's instances. If other views or subscribables depend on them, it
names those and removes nothing, unless they are named too or --force is given.`,
		Example: `  actorview delete revenue --dry-run
  actorview delete revenue best_seller
  actorview delete --subscribable revenue_by_item`,
		Args: needsArguments("the views to delete"),
	}
	cmd.Flags().BoolVar(&d.dryRun, "dry-run", false, "show what would go, and remove nothing")
	cmd.Flags().BoolVar(&d.force, "force", false, "remove the views even if others depend on them")
	cmd.Flags().BoolVar(&d.subscribables, "subscribable", false, "the names are those of subscribables")
	return operate(cmd, d.run)
}

func (d *deleteCommand) run(ctx context.Context, o *operator, names []string) error {
	survey, err := o.Survey(ctx)
	if err != nil {
		return err
	}
	plan := o.PlanRemoval
	if d.subscribables {
		plan = o.PlanSubscribableRemoval
	}
	removal, err := plan(ctx, survey, names)
	if err != nil {
		return err
	}
	dependants := len(removal.Dependants) + len(removal.Stranded)
	blocked := dependants > 0 && !d.force
	deleted := !blocked && !d.dryRun
	if deleted {
		if err := o.Remove(ctx, removal); err != nil {
			return err
		}
	}
	named := slices.Concat(identifyAll(removal.Views), identifySubscribables(removal.Subscribables))
	depending := append(identifyAll(removal.Dependants), identifySubscribables(removal.Stranded)...)
	if o.json {
		err = o.encode(struct {
			Deleted    bool       `json:"deleted"`
			Named      []viewJSON `json:"named"`
			Dependants []viewJSON `json:"dependants"`
		}{deleted, named, depending})
	} else {
		o.table(removalRows(depending, named, deleted))
	}
	if blocked {
		return exitWith(exitRefused, "nothing was deleted, because of %s; delete those too, or give --force", count(dependants, "dependant"))
	}
	return err
}

func removalRows(dependants, named []viewJSON, deleted bool) [][]string {
	rows, action := [][]string{{"NAME", "KIND", "ACTION"}}, "would be deleted"
	if deleted {
		action = "deleted"
	}
	for _, v := range dependants {
		rows = append(rows, []string{v.Name, v.Kind, "is a dependant, and loses its input"})
	}
	for _, v := range named {
		rows = append(rows, []string{v.Name, v.Kind, action})
	}
	return rows
}

func identifySubscribables(subscribables []admin.Subscribable) (all []viewJSON) {
	for _, s := range subscribables {
		all = append(all, viewJSON{Name: s.ID.String(), Kind: "subscribable"})
	}
	return all
}
