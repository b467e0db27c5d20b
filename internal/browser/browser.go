// Package browser gives tests a headless Chromium. A test that cannot start one fails; it never skips.
package browser

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"
)

// patience bounds each wait, so that a hang fails with the page's text.
const patience = time.Minute

// Page is the one tab of a browser that is closed with the test.
type Page struct {
	t   testing.TB
	ctx context.Context // It is chromedp's handle of the tab.
}

// Open starts the browser that ACTORVIEW_CHROMIUM names, or the chromium on PATH,
// and loads a page of the test's own server.
func Open(t testing.TB, url string) *Page {
	t.Helper()
	path, err := exec.LookPath(cmp.Or(os.Getenv("ACTORVIEW_CHROMIUM"), "chromium"))
	require.NoError(t, err, "install Chromium, or name it in ACTORVIEW_CHROMIUM")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"))
	if os.Geteuid() == 0 { // The sandbox does not start as root.
		options = append(options, chromedp.NoSandbox)
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(ctx))
	p := &Page{t: t, ctx: ctx}
	p.Do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(url))
	return p
}

func run[T any](p *Page, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Do performs actions, such as chromedp.Click, in turn.
func (p *Page) Do(actions ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	for _, action := range actions {
		_, err := run(p, action)
		require.NoError(p.t, err)
	}
}

// Evaluate returns the value of a JavaScript expression.
func Evaluate[T any](p *Page, expression string) T {
	p.t.Helper()
	value, err := run(p, chromedp.Evaluate[T](expression))
	require.NoError(p.t, err, expression)
	return value
}

// Await waits until a JavaScript expression is truthy. It works under any content security policy.
func (p *Page) Await(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !Evaluate[bool](p, "Boolean("+expression+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never true: %s\nThe page says:\n%s", expression, Evaluate[string](p, "document.body.innerText"))
		}
	}
}

// Screenshot returns a PNG of the viewport.
func (p *Page) Screenshot() []byte {
	p.t.Helper()
	image, err := run(p, chromedp.CaptureScreenshot())
	require.NoError(p.t, err)
	return image
}
