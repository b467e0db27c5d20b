package history

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestNoReadSeesHalfATransfer(t *testing.T) {
	const accounts, opening, commitsToSee = 10, 100, 40
	r := rig.New(t)
	for i := range accounts {
		for _, book := range []string{"checking", "savings"} {
			r.Insert(book, fmt.Sprintf(`{"_id": %d, "_part": "bank", "book": %q, "balance": %d}`, i, book, opening))
		}
	}
	const both, perBook = `{"$unionWith": "savings"}`, `{"$group": {"_id": "$book", "balance": {"$sum": "$balance"}}}`
	// The sum of squares changes with each transfer, so the total's one row is written each time.
	const total = `{"$group": {"_id": null, "balance": {"$sum": "$balance"}, "squares": {"$sum": {"$multiply": ["$balance", "$balance"]}}}}`
	totals := []shape{
		{name: "total", sources: `["checking", "savings"]`, stages: stages(both, total)},
		{name: "accounts", sources: `["checking", "savings"]`, stages: both},
		{name: "in full", sources: `["checking", "savings"]`, stages: stages(both, `{"$match": {"$expr": {"$lt": [{"$rand": {}}, 2]}}}`, perBook)},
		{name: "chained", sources: `["accounts"]`, stages: total},
		{name: "diamond", sources: `["checking sum", "savings sum"]`, stages: stages(`{"$unionWith": "savings sum"}`, total)},
	}
	for _, s := range append([]shape{
		{name: "checking sum", sources: `["checking"]`, stages: perBook},
		{name: "savings sum", sources: `["savings"]`, stages: perBook},
	}, totals...) {
		r.Insert(rig.Views, s.document(`"bank"`))
	}
	r.Start(actors.Config{})
	r.Settle()

	readers, ctx := errgroup.WithContext(r.Context())
	for _, s := range totals {
		readers.Go(func() error {
			id := view.Named(viewName(s.name, "bank"))
			for seen := map[int64]bool{}; len(seen) < commitsToSee; {
				sum, status, err := readBalance(ctx, view.Reader{Database: r.DB}, id)
				if err != nil {
					return err
				} else if sum != 2*accounts*opening {
					return fmt.Errorf("%s adds up to %d at seq %d", id, sum, status.Seq)
				}
				seen[status.Seq] = true
			}
			return nil
		})
	}
	go func() { _ = readers.Wait() }() // It ends ctx. The error is taken below.
	for random := rand.New(rand.NewPCG(1, 2)); ctx.Err() == nil; {
		amount := random.IntN(61) - 30
		transact(r, func(ctx context.Context) error {
			add := func(book string, amount int) error {
				_, err := r.DB.Collection(book).UpdateByID(ctx, random.IntN(accounts), raw.D("$inc", raw.D("balance", amount)))
				return err
			}
			if err := add("checking", -amount); err != nil {
				return err
			}
			return add("savings", amount)
		})
	}
	require.NoError(t, readers.Wait())
	r.RequireExact()
}

func readBalance(ctx context.Context, reader view.Reader, id view.ID) (sum int64, status view.Status, err error) {
	rows, err := reader.Read(ctx, id, view.Query{})
	if err != nil {
		return 0, status, err
	}
	defer rows.Close(ctx)
	for rows.Next(ctx) {
		sum += rows.Stored().Lookup("balance").AsInt64()
	}
	return sum, rows.Status, rows.Err()
}
