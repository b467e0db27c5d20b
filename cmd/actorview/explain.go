package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/view"
)

type explainCommand struct {
	files     []string
	partition string
}

func newExplainCommand() *cobra.Command {
	e := &explainCommand{}
	cmd := &cobra.Command{
		Use:   "explain {VIEW... | --file FILE}",
		Short: "Show how a view follows a change, stage by stage",
		Long: `Show how views follow a change, stage by stage and with the reasons, which
fields they read, and the createIndex calls that would make them cheaper.`,
		Example: `  actorview explain revenue
  actorview explain --file views.yaml`,
		Args: func(_ *cobra.Command, args []string) error {
			if (len(args) == 0) == (len(e.files) == 0) {
				return errors.New("name stored views, or else give --file")
			}
			return nil
		},
	}
	cmd.Flags().StringArrayVarP(&e.files, "file", "f", nil, "explain the views of this `file`, and store nothing")
	registerPartition(cmd, &e.partition)
	cmd.MarkFlagsMutuallyExclusive("file", "partition")
	return operate(cmd, e.run)
}

type explanationJSON struct {
	viewJSON
	Mode view.Mode `json:"mode"`
	// RunsIn is the mode in the status, if that is another.
	RunsIn  view.Mode           `json:"runsIn,omitempty"`
	Steps   []stepJSON          `json:"steps"`
	Reads   map[string][]string `json:"reads"`
	Indexes []indexJSON         `json:"indexes"`
}

type stepJSON struct {
	Stage  string    `json:"stage"`
	Mode   view.Mode `json:"mode"`
	Reason string    `json:"reason"`
}

type indexJSON struct {
	Collection string   `json:"collection"`
	Fields     []string `json:"fields"`
	Reason     string   `json:"reason"`
	Exists     bool     `json:"exists"`
	Call       string   `json:"call"`
}

func (e *explainCommand) views(ctx context.Context, o *operator, names []string) (views []*admin.View, err error) {
	if len(e.files) == 0 {
		_, views, err = o.selected(ctx, names, e.partition)
		return views, err
	}
	_, proposal, err := o.propose(ctx, e.files)
	for _, c := range proposal.Changes {
		if c.View != nil {
			views = append(views, c.View)
		}
	}
	return views, err
}

func (e *explainCommand) run(ctx context.Context, o *operator, names []string) error {
	views, err := e.views(ctx, o, names)
	if err != nil {
		return err
	}
	all := []explanationJSON{}
	for _, v := range views {
		plan, advice, err := o.Explain(ctx, v)
		if err != nil {
			return err
		}
		x := explanationJSON{viewJSON: identify(v), Mode: plan.Mode, Steps: []stepJSON{}, Reads: plan.Reads, Indexes: []indexJSON{}}
		if v.Status.Mode != plan.Mode && v.Status.Definition == v.Hash() {
			x.RunsIn = v.Status.Mode
		}
		for _, step := range plan.Steps {
			x.Steps = append(x.Steps, stepJSON(step))
		}
		for _, a := range advice {
			x.Indexes = append(x.Indexes, indexJSON{a.Collection, a.Fields, a.Reason, a.Exists, a.Call()})
		}
		all = append(all, x)
	}
	if o.json {
		return o.encode(all)
	}
	for i, x := range all {
		if i > 0 {
			o.line("")
		}
		x.show(o)
	}
	return nil
}

func (x explanationJSON) show(o *operator) {
	if o.line("%s (%s): %s", x.Name, x.Kind, x.Mode); x.RunsIn != "" {
		o.line("Its status says %s, so the engine has had to do without this plan; its log says why.", x.RunsIn)
	}
	rows := [][]string{{"#", "STAGE", "MODE", "WHY"}}
	for i, step := range x.Steps {
		rows = append(rows, []string{strconv.Itoa(i + 1), step.Stage, string(step.Mode), step.Reason})
	}
	o.line("")
	o.table(rows)
	rows = [][]string{{"SOURCE", "UPDATES THAT START A PASS"}}
	for _, source := range slices.Sorted(maps.Keys(x.Reads)) {
		if rows = append(rows, []string{source, strings.Join(x.Reads[source], ", ")}); x.Reads[source] == nil {
			rows[len(rows)-1][1] = "every field"
		}
	}
	o.line("")
	o.table(rows)
	missing := slices.DeleteFunc(x.Indexes, func(index indexJSON) bool { return index.Exists })
	if o.line(""); len(missing) == 0 {
		o.line("No index is missing.")
		return
	}
	o.line("These indexes would help ('actorview doctor --fix indexes' makes those of stored views):")
	for _, index := range missing {
		o.line("  %s // %s", index.Call, index.Reason)
	}
}
