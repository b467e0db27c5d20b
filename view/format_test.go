package view_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

const required = `"_id": "v", "_part": "a", "collections": ["s", "t"], "pipeline": [{"$count": "n"}], "targetCollection": "rows"`

func parse(t *testing.T, fields string) (view.Definition, error) {
	return view.Layout{}.ParseDefinition(mongotest.Doc(t, "{"+fields+"}"))
}

func TestParseDefinitionReadsEveryField(t *testing.T) {
	got, err := parse(t, required+`, "sourceFields": {"s": ["x.y"]}, "indexes": [{"n": 1}, {"key": {"m": -1}}],
		"refreshEvery": "90s", "paused": true, "adoptTarget": true`)
	require.NoError(t, err)
	partition, err := view.NewPartition("a")
	require.NoError(t, err)
	require.Equal(t, view.Definition{
		ID: view.Named("v"), Partition: partition, Collections: []string{"s", "t"}, Pipeline: []bson.Raw{raw.Doc("$count", "n")}, Target: "rows",
		SourceFields: map[string][]string{"s": {"x.y"}}, Indexes: []bson.Raw{raw.Doc("n", 1), raw.Doc("m", -1)},
		RefreshEvery: 90 * time.Second, Paused: true, AdoptTarget: true, Fields: got.Fields,
	}, got)
}

func TestOnlyDefiningFieldsTellDefinitionsApart(t *testing.T) {
	plain, _ := parse(t, required)
	annotated, _ := parse(t, `"owner": "sales", "_materializerStatus": {"seq": 1}, `+required)
	paused, _ := parse(t, required+`, "paused": true`)
	require.Equal(t, plain.Fields, annotated.Fields)
	require.NotEqual(t, plain.Fields, paused.Fields)
}

func TestOptionalFields(t *testing.T) {
	for fields, cause := range map[string]string{
		`"sourceFields": null, "indexes": {"$undefined": true}, "paused": null`: "",
		`"refreshEvery": 100.0`:                          "",
		`"refreshEvery": 99`:                             "at least 100ms",
		`"refreshEvery": -5000`:                          "refreshEvery",
		`"refreshEvery": 1e300`:                          "refreshEvery",
		`"sourceFields": {"s": "x"}`:                     "sourceFields.s",
		`"indexes": {"n": 1}`:                            "indexes must be an array",
		`"indexes": [{}]`:                                "indexes.0 names no field",
		`"indexes": [{"key": {"n": 1}, "unique": true}]`: `"unique" is not supported`,
		`"adoptTarget": 1`:                               "adoptTarget must be true or false",
	} {
		definition, err := parse(t, required+", "+fields)
		require.Equal(t, "rows", definition.Target, "a malformed view still tells where its rows are")
		if cause == "" {
			require.NoError(t, err, fields)
		} else {
			require.ErrorContains(t, err, cause, fields)
		}
	}
}

func TestADocumentWithOnlyAnIDIsMalformed(t *testing.T) {
	definition, err := parse(t, `"_id": "v"`)
	require.ErrorContains(t, err, "no partition")
	require.Empty(t, definition.Target)
}

func TestPartitionsAreEqualAsOnTheServer(t *testing.T) {
	of := func(value string) (view.Partition, error) {
		return view.PartitionOf(mongotest.Doc(t, `{"v": `+value+`}`).Lookup("v"))
	}
	classes := [][]string{
		{`1`, `1.0`, `{"$numberLong": "1"}`}, {`"1"`}, {`""`}, {`0`, `-0.0`},
		{`{"$numberLong": "9007199254740993"}`}, {`9007199254740992.0`},
		{`{"$oid": "65a1f0c2e4b0a7d3c9f81234"}`}, {`{"$uuid": "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"}`},
	}
	class := map[view.Partition]int{view.NoPartition: -1}
	for i, values := range classes {
		for _, value := range values {
			partition, err := of(value)
			require.NoError(t, err)
			class[partition] = i
		}
	}
	for a, i := range class {
		for b, j := range class {
			require.Equal(t, i == j, a.Equal(b), "%s and %s", a, b)
		}
	}
	for _, value := range []string{`null`, `true`, `1.5`, `1e30`, `{"$numberDouble": "NaN"}`, `["a"]`, `{"a": 1}`, `{"$binary": {"base64": "AQ==", "subType": "04"}}`} {
		_, err := of(value)
		require.Error(t, err, value)
	}
}

func TestLayoutRefusesNamesThatItCannotUse(t *testing.T) {
	require.NoError(t, view.Layout{}.Validate())
	for cause, layout := range map[string]view.Layout{
		"system collection":     {ViewsCollection: "system.views"},
		"not a valid":           {ViewsCollection: "a$b"},
		"no leading $":          {StatusField: "$status"},
		`"_id" already`:         {PartitionField: "_id"},
		`"pipeline" already`:    {StatusField: "pipeline"},
		"must differ":           {StatusField: "_part"},
		`"_viewGen" already`:    {PartitionField: "_viewGen"},
		"must be a top-level f": {PartitionField: "a.b"},
	} {
		require.ErrorContains(t, layout.Validate(), cause)
	}
}

func TestResultUndoesTheStoredForm(t *testing.T) {
	row := func(id any, fields ...any) bson.Raw {
		return raw.Encode(append(raw.D("_id", id, "_part", "a", "_viewGen", 1, "_viewHash", "h"), raw.D(fields...)...))
	}
	key := func(id any) bson.D { return raw.D("partition", "a", "generation", 1, "id", id) }
	var layout view.Layout
	require.Equal(t, raw.Doc("_id", nil, "n", 1), layout.Result(row(key(nil), "n", 1)))
	require.Equal(t, raw.Doc("_id", raw.D("id", 5)), layout.Result(row(key(raw.D("id", 5)))))
	require.Equal(t, raw.Doc(), layout.Result(row(key(view.MadeUpID([]byte{1})))))
	require.Equal(t, raw.Doc("_id", "custom"), layout.Result(row("custom")))
}

func TestADamagedStatusIsNoStatus(t *testing.T) {
	for _, status := range []string{`"ok"`, `null`, `{"state": "ok", "seq": "many"}`} {
		require.Zero(t, view.Layout{}.ParseStatus(mongotest.Doc(t, `{"_materializerStatus": `+status+`}`)))
	}
}
