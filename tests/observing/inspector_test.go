package observing

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/browser"
	"github.com/actorview/actorview/internal/inspector"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/telemetry"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

var screenshot = flag.String("screenshot", "", "write a picture of the inspector to this `file`")

func awaitText(page *browser.Page, selector, text string) {
	quoted, _ := json.Marshal(text)
	page.Await(fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%s)", selector, quoted))
}

func countOf(page *browser.Page, selector string) int {
	return browser.Evaluate[int](page, fmt.Sprintf("document.querySelectorAll(%q).length", selector))
}

func photograph(t *testing.T, page *browser.Page) {
	if *screenshot != "" {
		require.NoError(t, os.WriteFile(*screenshot, page.Screenshot(), 0o644))
	}
}

func defineTemplate(r *rig.Rig, name, collections, pipeline string) {
	r.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, "partitioning": "each", "collections": %s, "targetCollection": %[1]q, "pipeline": %[3]s}`, name, collections, pipeline))
}

func TestTheInspectorShowsWhyAViewIsBroken(t *testing.T) {
	r := rig.On(t, mongotest.Connect(t, mongotest.URI(t)).Database("shop"))
	t.Cleanup(func() { require.NoError(t, r.DB.Drop(context.Background())) })
	shops := []string{"bergen", "kyoto", "lima", "oslo", "perth", "quito"}
	for _, shop := range shops {
		r.Insert("orders", fmt.Sprintf(`{"_part": %q, "product": "tea", "amount": 5}`, shop))
		r.Insert("stock", fmt.Sprintf(`{"_part": %q, "units": 8, "perBox": 4}`, shop))
	}
	defineTemplate(r, "sales_by_product", `["orders"]`, `[{"$group": {"_id": "$product", "sum": {"$sum": "$amount"}}}]`)
	defineTemplate(r, "revenue", `["sales_by_product"]`, `[{"$group": {"_id": null, "sum": {"$sum": "$sum"}}}]`)
	defineTemplate(r, "best_sellers", `["sales_by_product"]`, `[{"$match": {"sum": {"$gt": 0}}}, {"$sort": {"sum": -1}}, {"$limit": 10}]`)
	defineTemplate(r, "open_orders", `["orders"]`, `[{"$match": {"open": true}}]`)
	defineTemplate(r, "boxes_in_stock", `["stock"]`, `[{"$set": {"boxes": {"$divide": ["$units", "$perBox"]}}}, {"$group": {"_id": null, "boxes": {"$sum": "$boxes"}}}]`)
	s := serve(t, mongotest.URI(t), r.DB.Name(), "--http-token", token)
	page := browser.Open(t, strings.Replace(s.url, "//", "//operator:"+token+"@", 1))
	awaitText(page, "#counts", "30 ok")
	require.Equal(t, []int{5, 2, 5}, []int{countOf(page, ".node"), countOf(page, ".source"), countOf(page, ".edge")})

	r.Update("stock", `{"_part": "lima"}`, `{"$set": {"perBox": 0}}`)
	awaitText(page, ".node.errored", "1 errored of 6")
	awaitText(page, "#detail .cause", "lima: ")
	awaitText(page, "#detail .cause", "$divide by zero")
	awaitText(page, "#detail", "$group")
	page.Do(chromedp.Click(".node.ok"))
	awaitText(page, "#detail h2", "best_sellers")

	// Not every write is sampled, and a picture is better for a longer history.
	const aWrite = `[...document.querySelectorAll(".trace")].find(row => row.textContent.match(/^sales_by_product.* 4 runs/))`
	for i, ctx := 0, r.Context(); !browser.Evaluate[bool](page, "!!"+aWrite) || *screenshot != "" && i < 100; i++ {
		require.NoError(t, ctx.Err())
		time.Sleep(300 * time.Millisecond)
		r.Update("orders", fmt.Sprintf(`{"_part": %q}`, shops[i%len(shops)]), `{"$inc": {"amount": 1}}`)
	}
	page.Do(chromedp.Click(".node.errored"))
	awaitText(page, "#detail h2", "boxes_in_stock")
	browser.Evaluate[bool](page, aWrite+".click(), true")
	awaitText(page, "#trace-note", "click it again")
	awaitText(page, "#waterfall", "run revenue")
	awaitText(page, "#waterfall", "commitTransaction")
	awaitText(page, "#backlog", "router")
	page.Await(`document.querySelector(".curve").points.length > 1`)
	require.True(t, browser.Evaluate[bool](page, `document.getElementById("trouble").hidden`))
	require.True(t, browser.Evaluate[bool](page, `performance.getEntriesByType("resource").every(entry => new URL(entry.name).origin === location.origin)`))
	photograph(t, page)

	stop(t, s.Process)
	awaitText(page, "#trouble", "does not answer")
}

func TestHostileNamesStayText(t *testing.T) {
	const hostile = `"'></div><img src=x onerror=window.hit=1><script>window.hit=1</script>`
	r := rig.New(t)
	r.Insert(hostile, fmt.Sprintf(`{"_part": %q, "v": %[1]q}`, hostile))
	r.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, "_part": %[1]q, "collections": [%[1]q], "targetCollection": %q, "pipeline": [{"$project": {"n": {"$toInt": "$v"}}}]}`,
		hostile, hostile+"2"))
	page := browser.Open(t, serve(t, mongotest.URI(t), r.DB.Name()).url)
	for _, place := range []string{".node", ".source", "#detail h2", "#detail .cause", "#detail td", "#traces", "#waterfall"} {
		awaitText(page, place, hostile)
	}
	require.Zero(t, countOf(page, "main img, main script"))
	require.False(t, browser.Evaluate[bool](page, `"hit" in window`))
	require.True(t, browser.Evaluate[bool](page, `document.documentElement.scrollWidth <= innerWidth`))
	photograph(t, page)
}

// No engine runs here: building so many views is the benchmark's job.
func TestThirtyThousandViewsAreFolded(t *testing.T) {
	const partitions, loners = 14_000, 2000
	r := rig.New(t)
	defineTemplate(r, "sales", `["orders"]`, `[{"$group": {"_id": "$product"}}]`)
	var docs []bson.D
	define := func(id any, partition, source, target string, more ...any) {
		docs = append(docs, append(raw.D("_id", id, "_part", partition, "collections", bson.A{source}, "targetCollection", target, "pipeline", bson.A{}), raw.D(more...)...))
	}
	for i := range partitions {
		name := fmt.Sprint("tenant", i)
		partition, err := view.NewPartition(name)
		require.NoError(t, err)
		define(view.InstanceID(view.Named("sales"), partition).Value(), name, "orders", "sales", "instanceOf", "sales")
		if i == partitions-1 {
			define("copy-"+name, name, "sales", "copies", "refreshEvery", "sometimes")
		} else {
			define("copy-"+name, name, "sales", "copies")
		}
	}
	for i := range loners {
		define(fmt.Sprint("z", i), "alone", "events", fmt.Sprint("target", i))
	}
	_, err := r.DB.Collection(rig.Views).InsertMany(r.Context(), docs)
	require.NoError(t, err)
	server, err := inspector.Listen(inspector.Access{Address: "127.0.0.1:0"}, telemetry.NewRing(clockwork.NewRealClock()), &actors.Config{Database: r.DB})
	require.NoError(t, err)
	t.Cleanup(server.Close)

	status, graph := served{t: t, url: server.URL()}.request(http.MethodGet, "api/graph")
	require.Equal(t, http.StatusOK, status, graph)
	require.Less(t, len(graph), 20_000)
	page := browser.Open(t, server.URL())
	awaitText(page, "#counts", "29,999 pending")
	awaitText(page, ".node.errored", "1 errored of 14,000")
	awaitText(page, "#detail .cause", "tenant13999: ")
	awaitText(page, "#graph-note", "the other 1,942")
	require.Less(t, countOf(page, "*"), 1000)
	photograph(t, page)

	page.Do(chromedp.SendKeys("#search", "tenant12345"))
	page.Await(`document.querySelectorAll(".node").length === 2 && document.querySelectorAll("#detail td:first-child").length === 1`)
	awaitText(page, "#detail td", "tenant12345")
}

func TestTheDemoServesTheInspector(t *testing.T) {
	demo := binary.Start(t, "demo", "--uri", mongotest.URI(t), "--http", "127.0.0.1:0", "--duration", "10m")
	line := demo.Await(0, func(line binary.Line) bool { return strings.HasPrefix(line.Text, "The inspector is at ") })
	s := served{demo, t, strings.Fields(line.Text)[4]}
	require.Eventually(t, func() bool {
		_, graph := s.request(http.MethodGet, "api/graph")
		_, traces := s.request(http.MethodGet, "api/traces")
		return strings.Contains(graph, `"counts":{"ok":6}`) && strings.Contains(traces, `"runs":2`)
	}, rig.Patience, 100*time.Millisecond)
	stop(t, demo)
}
