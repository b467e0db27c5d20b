package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
)

// openBrowser returns the context of a tab in a headless Chromium.
func openBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath(cmp.Or(os.Getenv("ACTORVIEW_CHROMIUM"), "chromium"))
	require.NoError(t, err, "install Chromium, or name it in ACTORVIEW_CHROMIUM")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1100, 560), chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
	t.Cleanup(cancel)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(closeBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	return ctx
}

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
	tab := openBrowser(t)
	require.NoError(t, chromedp.Do(tab, chromedp.Navigate(url)))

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
		_, err = chromedp.Run(tab, chromedp.Poll[bool](shown, chromedp.WithPollingTimeout(patience)))
		require.NoError(t, err, "%s should show %s", s.name, want)
	}
	for i, s := range d.shops {
		requireShown(s)
		_, err := d.changeOrders(ctx, i)
		require.NoError(t, err)
		requireShown(s)
	}
	if file := os.Getenv("ACTORVIEW_SCREENSHOT"); file != "" {
		picture, err := chromedp.Run(tab, chromedp.CaptureScreenshot())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(file, picture, 0o644))
	}
}
