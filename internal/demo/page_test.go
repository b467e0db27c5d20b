package demo

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/browser"
	"github.com/actorview/actorview/internal/mongotest"
)

func TestPageFollowsEachShop(t *testing.T) {
	ctx := t.Context()
	d := demo{db: mongotest.Database(t), shops: newShops(), screen: screen{out: io.Discard}}
	require.NoError(t, d.fill(ctx))
	engine, err := actors.Start(ctx, actors.Config{Database: d.db})
	require.NoError(t, err)
	defer engine.Close()
	url, stop, err := d.servePage(ctx, DefaultPageAddress)
	require.NoError(t, err)
	defer stop()
	page := browser.Open(t, url)

	requireShown := func(s *shop) {
		require.NoError(t, engine.CatchUp(ctx, d.view(s, totals).id()))
		total, err := d.view(s, totals).read(ctx)
		require.NoError(t, err)
		products, err := d.view(s, sales).read(ctx)
		require.NoError(t, err)
		want := dollars(total[0].Cents)
		for _, p := range products {
			want += " " + p.Key + " " + dollars(p.Cents)
		}
		cells := fmt.Sprintf("#%s :is(.revenue, td:first-child, td:last-child)", s.name)
		shown := fmt.Sprintf(`[...document.querySelectorAll(%q)].map(cell => cell.textContent).join(" ") === %q`, cells, want)
		page.Await(shown)
	}
	for i, s := range d.shops {
		requireShown(s)
		_, err := d.changeOrders(ctx, i)
		require.NoError(t, err)
		requireShown(s)
	}
	if file := os.Getenv("ACTORVIEW_SCREENSHOT"); file != "" {
		require.NoError(t, os.WriteFile(file, page.Screenshot(), 0o644))
	}
}
