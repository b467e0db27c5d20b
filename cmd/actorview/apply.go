package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/view"
)

type applyCommand struct {
	dryRun bool
	wait   waitFlags
}

func newApplyCommand() *cobra.Command {
	a := &applyCommand{}
	cmd := &cobra.Command{
		Use:   "apply FILE...",
		Short: "Check the views in files, and store all or none",
		Long: `Check the views and subscribables in files, show what changes, and store all
or none. A file is JSON, Extended JSON, YAML or a paste from mongosh; - is
standard input. A stored view keeps its status and the application's other fields.

A view in YAML:

  _id: revenue
  partitioning: each
  collections: [orders]
  targetCollection: revenue
  pipeline:
    - $group: {_id: $item, total: {$sum: $price}}`,
		Example: `  actorview apply views.yaml --dry-run
  actorview apply views.yaml --wait`,
		Args: needsArguments("the files to apply, or - for standard input"),
	}
	cmd.Flags().BoolVar(&a.dryRun, "dry-run", false, "check and show, and store nothing")
	a.wait.register(cmd, "the views are built")
	cmd.MarkFlagsMutuallyExclusive("dry-run", "wait")
	return operate(cmd, a.run)
}

// propose checks the documents of files against the stored views.
func (o *operator) propose(ctx context.Context, paths []string) (*admin.Survey, admin.Proposal, error) {
	var docs []viewfile.Document
	var mistakes []error
	for _, path := range paths {
		read, err := readViewFile(path)
		docs, mistakes = append(docs, read...), append(mistakes, err)
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, admin.Proposal{}, failure{error: err, code: exitRefused}
	}
	survey, err := o.Survey(ctx)
	if err != nil {
		return nil, admin.Proposal{}, err
	}
	proposal, err := o.Propose(ctx, survey, docs)
	return survey, proposal, err
}

func readViewFile(path string) ([]viewfile.Document, error) {
	if path == "-" {
		return viewfile.Read("stdin", os.Stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return viewfile.Read(path, file)
}

type changeJSON struct {
	viewJSON
	Action admin.Action `json:"action"`
	Mode   view.Mode    `json:"mode,omitempty"`
	Diff   string       `json:"diff,omitempty"`
}

func (a *applyCommand) run(ctx context.Context, o *operator, paths []string) error {
	survey, proposal, err := o.propose(ctx, paths)
	if err != nil {
		return err
	}
	if !a.dryRun {
		if err := o.Apply(ctx, proposal); err != nil {
			return err
		}
	}
	var changes []changeJSON
	var awaited []view.ID
	changed := 0
	for _, c := range proposal.Changes {
		isChange := c.Action == admin.Create || c.Action == admin.Update
		if changes = append(changes, a.describe(c)); isChange {
			changed++
		}
		if c.View != nil && !a.dryRun && (isChange || a.wait.wanted) {
			awaited = append(awaited, c.ID)
		}
	}
	if !o.json {
		a.show(o, changes, changed)
	}
	for _, warning := range proposal.Warnings {
		o.note("warning: %s", warning)
	}
	report, err := o.await(ctx, a.wait, survey, awaited)
	if o.json {
		return cmp.Or(o.encode(struct {
			Stored  bool          `json:"stored"`
			Changes []changeJSON  `json:"changes"`
			Status  *statusReport `json:"status,omitempty"`
		}{!a.dryRun && changed > 0, changes, report}), err)
	} else if report != nil && len(awaited) > 0 {
		o.line("")
		o.table(report.rows())
	}
	return err
}

func (a *applyCommand) describe(c admin.Change) changeJSON {
	described := changeJSON{viewJSON: viewJSON{Name: c.ID.String(), Kind: "instance"}, Action: c.Action}
	if c.Subscribable {
		described.Kind = "subscribable"
	} else if c.View != nil {
		described.viewJSON, described.Mode = identify(c.View), c.View.Plan.Mode
	}
	if c.Action == admin.Update || c.Action == admin.Create && a.dryRun {
		described.Diff = difference(c.Before, c.After)
	}
	return described
}

func (a *applyCommand) show(o *operator, changes []changeJSON, changed int) {
	rows := [][]string{{"NAME", "KIND", "ACTION", "MODE"}}
	for _, c := range changes {
		if rows = append(rows, []string{c.Name, c.Kind, string(c.Action), string(c.Mode)}); c.Diff == "" {
			continue
		}
		o.line("%s:", c.Name)
		for line := range strings.Lines(c.Diff) {
			o.line("%s", strings.TrimSuffix(line, "\n"))
		}
		o.line("")
	}
	switch o.table(rows); {
	case changed == 0:
		o.line("Nothing to change.")
	case a.dryRun:
		o.line("Would store %s.", count(changed, "change"))
	default:
		o.line("Stored %s.", count(changed, "change"))
	}
}

// difference lists the lines that go and come. It spells out number types only if they are all that differs.
func difference(before, after bson.Raw) string {
	old, updated := outline(before, false), outline(after, false)
	if old == updated {
		old, updated = outline(before, true), outline(after, true)
	}
	var changed strings.Builder
	for line := range strings.Lines(udiff.Unified("", "", old, updated)) {
		if (line[0] == '-' || line[0] == '+') && line[1] == ' ' {
			changed.WriteString(line)
		}
	}
	return changed.String()
}

// outline has a line for each field, and for each stage.
func outline(doc bson.Raw, withTypes bool) string {
	spell := func(v bson.RawValue) string {
		if withTypes {
			return v.String()
		}
		return string(extendedJSON(v))
	}
	var lines strings.Builder
	for name, v := range raw.Fields(doc) {
		stages, isPipeline := raw.Documents(v)
		if !isPipeline || name != "pipeline" || len(stages) == 0 {
			fmt.Fprintf(&lines, " %s: %s\n", name, spell(v))
			continue
		}
		for _, stage := range stages {
			fmt.Fprintf(&lines, " stage: %s\n", spell(raw.Embed(stage)))
		}
	}
	return lines.String()
}
