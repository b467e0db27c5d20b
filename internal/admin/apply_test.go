package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

func TestApplyKeepsWhatIsNotTheFiles(t *testing.T) {
	f := newFixture(t)
	f.apply(strings.Replace(totals, "pipeline", `refreshEvery: "1h", pipeline`, 1))
	f.set("_aggregations", raw.D(), "owner", "sales", "paused", true, "_materializerStatus.seq", int64(5))
	edited := strings.Replace(totals, `"$n"}}}]`, `1}}}], note: "new", _materializerStatus: {seq: 1}`, 1)

	require.Equal(t, Update, f.apply(edited).Changes[0].Action)
	want := f.parse(strings.Replace(totals, `"$n"}}}]`, `1}}}], _materializerStatus: {seq: 5n}, owner: "sales", paused: true, note: "new"`, 1))[0]
	stored := f.view("totals").Document
	require.Equal(t, want.Fields.String(), stored.String())

	require.Equal(t, Unchanged, f.apply(edited).Changes[0].Action)
	require.Equal(t, stored, f.view("totals").Document)
}

func TestApplyStoresNothingIfAViewWasRedefinedMeanwhile(t *testing.T) {
	f := newFixture(t)
	f.apply(totals)
	p, err := f.propose(grand + strings.Replace(totals, "$item", "$other", 1))
	require.NoError(t, err)
	f.set("_aggregations", raw.D(), "refreshEvery", "1h")
	require.ErrorContains(t, f.Apply(t.Context(), p), "nothing was stored")
	_, views := f.survey()
	require.Len(t, views, 1)
}

func TestApplyRefuses(t *testing.T) {
	f := newFixture(t)
	f.apply(totals + grand)
	f.insert("mine", `{_part: "b"}`)
	other := func(fields string) string { return `{_id: "v", collections: ["orders"], ` + fields + `},` }
	in := func(stages string) string {
		return other(`_part: "a", targetCollection: "t", pipeline: [` + stages + `]`)
	}
	for text, want := range map[string]string{
		in(`{$out: "x"}`):                       "v.js:1: v: ",
		in(`{$gruop: {_id: 1}}`):                `did you mean "$group"?`,
		in(`{$group: {_id: 1, n: {$summ: 1}}}`): "the server refuses the pipeline",
		in(``) + "\n" + in(``):                  "v.js:2: v: it is also defined at v.js:1",
		`{pipeline: []}`:                        "has no name",
		other(`partition: "a", pipeline: []`):   `did you mean "_part"?`,
		other(`_part: "a", targetCollection: "totals", pipeline: []`):           "totals of the same partition already writes",
		other(`partitioning: "each", targetCollection: "totals", pipeline: []`): "in the partition a: ",
		other(`partitioning: "each", targetCollection: "mine", pipeline: []`):   "adoptTarget",
		strings.Replace(totals, `["orders"]`, `["grand"]`, 1):                   "the stored view grand would break: it reads its own target",
		other(`partitioning: "each", targetCollection: "orders", pipeline: []`): "reads its own target",
		`{_id: "s", targetCollection: "total", allow: []}`:                      `did you mean "totals"?`,
		`{_id: "s", targetCollection: "totals", allow: 1}`:                      "allow",
	} {
		_, err := f.propose(text)
		require.ErrorAs(t, err, &RefusedError{}, text)
		require.ErrorContains(t, err, want)
	}
	p, err := f.propose(`{_id: "v", _part: "a ", collections: ["order"], targetCollection: "mine", pipeline: []}`)
	require.NoError(t, err, "another partition's documents are in no one's way")
	require.Equal(t, []string{`v.js:1: v: the source "order" does not exist yet; did you mean "orders"?`, `v.js:1: v: the spaces around "a " are part of the name`}, p.Warnings)
}

func TestTemplatesStandForTheirInstances(t *testing.T) {
	f := newFixture(t)
	f.start()
	f.apply(each(totals) + grand + `{_id: "all", partitioning: "none", collections: ["totals"], targetCollection: "all", pipeline: [{$count: "n"}]}`)
	f.wait("totals", "grand", "all")
	s, views := f.survey("totals")
	rows, err := f.CountRows(t.Context(), s.Views)
	require.NoError(t, err)
	require.Equal(t, []int64{3, 1, 1}, []int64{rows[view.Named("totals")], rows[view.Named("grand")], rows[view.Named("all")]})
	require.Equal(t, []*View{s.View(view.Named("all")), s.View(view.Named("grand"))}, s.Dependants(views))
	f.requireSame()

	for _, spelling := range []string{"7", "NumberLong(7)"} {
		instance, err := s.SelectOne("totals", spelling)
		require.NoError(t, err)
		require.Equal(t, "totals in 7", instance.Label())
	}
	_, err = s.SelectOne("totals", `"7"`)
	require.ErrorIs(t, err, view.ErrNotFound)
	_, err = s.SelectOne("totals", "")
	require.ErrorContains(t, err, "is a template")

	var export strings.Builder
	for _, v := range s.Views {
		export.WriteString(v.Document.String() + "\n")
	}
	for _, c := range f.apply(export.String()).Changes {
		require.Contains(t, []Action{Unchanged, Skip}, c.Action, c.ID)
	}
}
