package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/view"
)

const defaultWaitTimeout = 15 * time.Minute

// waitFlags let a command stay until the engine has done what was asked.
type waitFlags struct {
	wanted  bool
	timeout time.Duration
}

func (w *waitFlags) register(cmd *cobra.Command, until string) {
	w.timeout = defaultWaitTimeout
	cmd.Flags().BoolVar(&w.wanted, "wait", false, "wait until "+until)
	cmd.Flags().Var(durationValue(&w.timeout, w.timeout), "timeout", "how long --wait waits")
}

// await returns how the views are once the engine has acted on them, or nil
// without --wait. With a report, the error is only the exit code.
func (o *operator) await(ctx context.Context, w waitFlags, before *admin.Survey, ids []view.ID) (*statusReport, error) {
	if !w.wanted {
		if !before.Engine.Running && len(ids) > 0 {
			o.note("No engine is running; this takes effect when 'actorview run' starts.")
		}
		return nil, nil
	}
	limited, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	draw, erase := o.progressBar("waiting")
	survey, views, err := o.Wait(limited, ids, draw)
	if erase(); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the engine is not done after %s (--timeout), and goes on; follow it with 'actorview status --watch'", w.timeout)
	} else if err != nil {
		return nil, err
	}
	report, err := o.report(ctx, survey, views, statusOptions{maxLag: admin.DefaultMaxLag})
	if err != nil {
		return nil, err
	}
	for _, h := range report.health {
		if h.Condition == admin.Errored || h.Condition == admin.Cycle {
			return report, exitQuietly(exitAttention)
		}
	}
	return report, nil
}

// afterAsking ends refresh, pause and resume.
func (o *operator) afterAsking(ctx context.Context, w waitFlags, before *admin.Survey, views []*admin.View, asked string) error {
	ids, rows := make([]view.ID, len(views)), [][]string{{"VIEW", "PARTITION", "ASKED TO"}}
	for i, v := range views {
		ids[i], rows = v.ID, append(rows, []string{v.Name, partitionCell(v), asked})
	}
	if !o.json && !w.wanted {
		o.table(rows)
	}
	report, err := o.await(ctx, w, before, ids)
	if o.json {
		return cmp.Or(o.encode(struct {
			Views  []viewJSON    `json:"views"`
			Status *statusReport `json:"status,omitempty"`
		}{identifyAll(views), report}), err)
	} else if report != nil {
		o.table(report.rows())
	}
	return err
}
