package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/rowdiff"
)

type verifyCommand struct {
	partition string
	show      int
}

func newVerifyCommand() *cobra.Command {
	v := &verifyCommand{show: 10}
	cmd := &cobra.Command{
		Use:   "verify [VIEW...]",
		Short: "Compare stored rows with the server's own result",
		Long: `Compare the stored rows of views, or of all, with the server's own result of their
pipelines: at asOf, or at a fresh time when that has left the server's history.
It runs each whole pipeline, and writes nothing.

The exit code is 3 if a view differs or cannot be compared.`,
		Example: `  actorview verify
  actorview verify revenue --partition acme --show 100`,
	}
	registerPartition(cmd, &v.partition)
	cmd.Flags().Var(countValue(&v.show, v.show), "show", "most differences to list for each view")
	return operate(cmd, v.run)
}

type verdictJSON struct {
	viewJSON
	Result      admin.Outcome    `json:"result"`
	At          time.Time        `json:"at,omitzero"`
	Fresh       bool             `json:"fresh"`
	Equal       int              `json:"equal"`
	Allowed     int              `json:"allowed"`
	Changed     int              `json:"changed"`
	Missing     int              `json:"missing"`
	Extra       int              `json:"extra"`
	Differences []differenceJSON `json:"differences,omitempty"`
	Note        string           `json:"note,omitempty"`
}

type differenceJSON struct {
	Expected json.RawMessage `json:"expected"`
	Stored   json.RawMessage `json:"stored"`
}

func (c *verifyCommand) run(ctx context.Context, o *operator, names []string) error {
	survey, views, err := o.selected(ctx, names, c.partition)
	if err != nil {
		return err
	}
	draw, erase := o.progressBar("verifying")
	verdicts, err := o.Verify(ctx, survey, views, c.show, draw)
	if erase(); err != nil {
		return err
	}
	if o.json {
		err = o.encode(describeVerdicts(verdicts))
	} else {
		showVerdicts(o, verdicts)
	}
	if err == nil && slices.ContainsFunc(verdicts, func(v admin.Verdict) bool { return v.Outcome == admin.Differs || v.Outcome == admin.Unverified }) {
		return exitQuietly(exitAttention)
	}
	return err
}

func describeVerdicts(verdicts []admin.Verdict) []verdictJSON {
	all := make([]verdictJSON, len(verdicts))
	for i, v := range verdicts {
		all[i] = verdictJSON{
			viewJSON: identify(v.View), Result: v.Outcome, Fresh: v.Fresh, Note: v.Note,
			Equal: v.Equal, Allowed: v.Allowed, Changed: v.Changed, Missing: v.Missing, Extra: v.Extra,
		}
		if !v.At.IsZero() {
			all[i].At = time.Unix(int64(v.At.T), 0).UTC()
		}
		for _, d := range v.Samples {
			all[i].Differences = append(all[i].Differences, spellDifference(d))
		}
	}
	return all
}

// spellDifference spells out number types if they are all that differs.
func spellDifference(d rowdiff.Difference) differenceJSON {
	spelled := differenceJSON{extendedJSON(raw.Embed(d.Expected)), extendedJSON(raw.Embed(d.Stored))}
	if slices.Equal(spelled.Expected, spelled.Stored) {
		return differenceJSON{json.RawMessage(d.Expected.String()), json.RawMessage(d.Stored.String())}
	}
	return spelled
}

func showVerdicts(o *operator, verdicts []admin.Verdict) {
	if len(verdicts) == 0 {
		o.line("There is no view to verify.")
		return
	}
	rows := [][]string{{"VIEW", "PARTITION", "RESULT", "EQUAL", "DETAIL"}}
	for _, v := range verdicts {
		var details []string
		if v.Outcome == admin.Differs {
			details = append(details, fmt.Sprintf("%d changed, %d missing, %d extra", v.Changed, v.Missing, v.Extra))
		}
		if v.Allowed > 0 {
			details = append(details, fmt.Sprintf("%d differ only where the server may give several results", v.Allowed))
		}
		if v.Fresh {
			details = append(details, "compared at a fresh time")
		}
		if v.Note != "" {
			details = append(details, v.Note)
		}
		rows = append(rows, []string{v.Name, partitionCell(v.View), string(v.Outcome), humanize.Comma(int64(v.Equal)), strings.Join(details, "; ")})
	}
	o.table(rows)
	for _, v := range verdicts {
		if v.Outcome != admin.Differs {
			continue
		}
		o.line("")
		o.line("%s, %d of %s ('actorview refresh' mends them):", v.Label(), len(v.Samples), count(v.Differences(), "difference"))
		for _, d := range v.Samples {
			switch spelled := spellDifference(d); {
			case d.Stored == nil:
				o.line("  missing   %s", spelled.Expected)
			case d.Expected == nil:
				o.line("  extra     %s", spelled.Stored)
			default:
				o.line("  expected  %s", spelled.Expected)
				o.line("  stored    %s", spelled.Stored)
			}
		}
	}
}
