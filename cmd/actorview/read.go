package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/view"
)

const (
	// pageRows are aligned together, so that a table streams.
	pageRows = 1000
	// maxCell is the most characters of a value in a table.
	maxCell = 60
)

type readCommand struct {
	partition string
	query     view.Query
	follow    bool
}

func newReadCommand() *cobra.Command {
	r := &readCommand{}
	cmd := &cobra.Command{
		Use:   "read VIEW",
		Short: "Print a view's rows from one snapshot",
		Long: `Print a view's rows from one snapshot, as its pipeline gave them. The filter and
the sort are written as in mongosh. The table cuts long values short; --json
prints each row whole, as a line of Extended JSON.

An errored view still has its last good rows; the exit code is then 3.`,
		Example: `  actorview read revenue --partition acme
  actorview read revenue -p acme --filter '{total: {$gt: 5}}' --sort '{total: -1}' --limit 10
  actorview read revenue -p acme --follow --json`,
		Args: cobra.MatchAll(needsArguments("the view to read"), cobra.ExactArgs(1)),
	}
	registerPartition(cmd, &r.partition)
	cmd.Flags().Var(queryValue(&r.query.Filter), "filter", "only the rows that match")
	cmd.Flags().Var(queryValue(&r.query.Sort), "sort", "the order of the rows")
	cmd.Flags().Var(&parsedValue[int64]{&r.query.Limit, parseCount[int64], "count", ""}, "limit", "most rows to print")
	cmd.Flags().BoolVar(&r.follow, "follow", false, "then print each change, until interrupted")
	cmd.MarkFlagsMutuallyExclusive("follow", "sort")
	cmd.MarkFlagsMutuallyExclusive("follow", "limit")
	return operate(cmd, r.run)
}

func queryValue(target *bson.D) pflag.Value {
	return &parsedValue[bson.D]{target, func(text string) (bson.D, error) {
		v, err := viewfile.Value(text)
		doc, ok := v.DocumentOK()
		if err == nil && !ok || !strings.HasPrefix(strings.TrimSpace(text), "{") {
			err = errors.New("give a document, such as '{total: -1}'")
		}
		return admin.OnStoredRows(doc), err
	}, "document", ""}
}

func (r *readCommand) run(ctx context.Context, o *operator, args []string) error {
	survey, err := o.Survey(ctx)
	if err != nil {
		return err
	}
	v, err := survey.SelectOne(args[0], r.partition)
	if err != nil {
		return err
	}
	health := o.Health(ctx, survey, []*admin.View{v}, admin.DefaultMaxLag)[0]
	if health.Condition != admin.OK {
		o.note("warning: the rows may be stale: %s is %s", v.Label(), strings.TrimSuffix(string(health.Condition)+": "+health.Detail, ": "))
	}
	if r.follow {
		if err := r.followView(ctx, o, v); ctx.Err() == nil {
			return err
		}
		return nil
	}
	if err := r.print(ctx, o, v); err != nil {
		return err
	}
	if health.Condition == admin.Errored || health.Condition == admin.Cycle {
		return exitQuietly(exitAttention)
	}
	return nil
}

func (r *readCommand) print(ctx context.Context, o *operator, v *admin.View) error {
	rows, err := view.Reader{Database: o.config.Database, Layout: o.config.Layout}.Read(ctx, v.ID, r.query)
	if err != nil {
		return err
	}
	defer rows.Close(ctx)
	var page []bson.Raw
	total := 0
	for ; rows.Next(ctx); total++ {
		if len(page) == pageRows {
			o.printRows(page)
			page = nil
		}
		page = append(page, rows.Result())
	}
	if o.printRows(page); rows.Err() == nil && !o.json {
		o.note("%s", count(total, "row"))
	}
	return rows.Err()
}

func (o *operator) printRows(rows []bson.Raw) {
	if o.json {
		for _, row := range rows {
			_, _ = o.out.Write(append(extendedJSON(raw.Embed(row)), '\n'))
		}
		return
	}
	var header []string
	for _, row := range rows {
		for name := range raw.Fields(row) {
			if !slices.Contains(header, name) {
				header = append(header, name)
			}
		}
	}
	table := [][]string{header}
	for _, row := range rows {
		cells := make([]string, len(header))
		for i, name := range header {
			cells[i] = cell(row.Lookup(name))
		}
		table = append(table, cells)
	}
	if len(header) > 0 {
		o.table(table)
	}
}

func cell(v bson.RawValue) string {
	var text string
	switch v.Type {
	case 0:
	case bson.TypeObjectID:
		text = v.ObjectID().Hex()
	case bson.TypeDateTime:
		text = v.Time().UTC().Format(time.RFC3339Nano)
	case bson.TypeDecimal128:
		text = v.Decimal128().String()
	default:
		text = view.IDOf(v).String()
	}
	if runes := []rune(text); len(runes) > maxCell {
		return string(runes[:maxCell-1]) + "…"
	}
	return text
}

type updateJSON struct {
	Seq   int64      `json:"seq,string"`
	State view.State `json:"state"`
	// Whole means that Changed replaces all earlier rows.
	Whole   bool              `json:"whole"`
	Changed []json.RawMessage `json:"changed"`
	Removed []json.RawMessage `json:"removed"`
}

func (r *readCommand) followView(ctx context.Context, o *operator, v *admin.View) error {
	hub, err := live.Start(ctx, live.Config{Database: o.config.Database, Layout: o.config.Layout})
	if err != nil {
		return err
	}
	defer hub.Close()
	subscription, err := hub.Subscribe(ctx, v.ID, live.Query{Filter: r.query.Filter})
	if err != nil {
		return err
	}
	for state := v.Status.State; ; {
		update, err := subscription.Next(ctx)
		if err != nil {
			return err
		}
		if update.State != state {
			state = update.State
			o.note("%s is now %s", v.Label(), state)
		}
		if err := cmp.Or(o.printUpdate(update), o.flush()); err != nil {
			return err
		}
	}
}

func (o *operator) printUpdate(update live.Update) error {
	spell := func(rows []*live.Row) []json.RawMessage {
		spelled := make([]json.RawMessage, len(rows))
		for i, row := range rows {
			spelled[i] = extendedJSON(raw.Embed(row.Result()))
		}
		return spelled
	}
	u := updateJSON{update.Seq, update.State, update.Whole, spell(update.Changed), spell(update.Removed)}
	if o.json {
		return o.encode(u)
	}
	now := time.Now().Format("15:04:05.000")
	if u.Whole {
		o.line("%s the view has %s", now, count(len(u.Changed), "row"))
	}
	for _, row := range u.Removed {
		o.line("%s - %s", now, row)
	}
	for _, row := range u.Changed {
		o.line("%s + %s", now, row)
	}
	return nil
}
