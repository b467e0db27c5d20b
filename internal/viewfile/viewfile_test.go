package viewfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/viewfile"
)

func requireDocuments(t *testing.T, name, text string, want ...string) {
	t.Helper()
	docs, err := viewfile.Read(name, strings.NewReader(text))
	require.NoError(t, err, text)
	require.Len(t, docs, len(want), text)
	for i, doc := range docs {
		require.Equal(t, mongotest.Doc(t, want[i]).String(), doc.Fields.String(), text)
	}
}

func TestEveryFormatGivesTheSameView(t *testing.T) {
	const want = `{"_id": "é", "pipeline": [{"$sort": {"z": -1, "10": 1, "a": 1}}]}`
	const pasted = "{_id: 'é', // the name\n pipeline: [/* one */ {$sort: {z: -1, 10: 1, a: 1,},},],}"
	const block = "# a view\n_id: é\npipeline:\n  - $sort:\n      z: -1\n      10: 1\n      a: 1\n"
	for text, name := range map[string]string{
		want: "v.json", "[" + want + "]": "v.json", pasted: "v.json", pasted + "; // done\n": "v.js", block: "v.yml",
		"// stored\nuse('shop');\ndb.getCollection('_aggregations').insertOne(" + pasted + ");": "v.js",
		"module.exports = [" + pasted + "]":                                                     "v.js",
		"_id: é\npipeline: |\n  [{$sort:{z:-1,10:1,a:1}}, // pasted\n  ]\n":                     "v.yaml",
		"<<: {_id: other}\n_id: é\npipeline: [$sort: {z: -1, 10: 1, a: 1}]":                     "v.yaml",
	} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
			requireDocuments(t, name, saved, want)
			requireDocuments(t, "stdin", saved, want)
		}
	}
}

func TestManyViewsInOneFile(t *testing.T) {
	for text, name := range map[string]string{
		"{\"_id\": 1}\n{\"_id\": 2}\n": "v.jsonl", "{_id: 1},\n{_id: 2},": "v.js", "db.v.insertMany([{_id: 1}, {_id: 2}])": "v.js",
		"```js\n{_id: 1}\n\n// the second\n{\n_id: 2\n}\n```": "v.js",
		"---\n_id: 1\n---\n_id: 2\n---\n":                     "v.yaml", "- &first {_id: 1}\n- {<<: *first, _id: 2}": "v.yaml",
	} {
		requireDocuments(t, name, text, `{"_id": 1}`, `{"_id": 2}`)
	}
}

func TestValuesHaveTheTypesOfMongosh(t *testing.T) {
	const day, uuid = `{"$date": "2024-01-31T00:00:00Z"}`, `{"$uuid": "73ffd264-44b3-4c69-90e8-e7d1dfc035d4"}`
	both := map[string]string{
		`1.0`: `1`, `1e3`: `1000`, `-2147483648`: `-2147483648`, `2147483648`: `2147483648.0`, `0.5`: `0.5`, `-0.0`: `-0.0`, `0x10`: `16`,
		`Double(1)`: `1.0`, `NumberInt("7")`: `7`, `NumberDecimal("1.50")`: `{"$numberDecimal": "1.50"}`,
		`NumberLong(9007199254740993)`: `9007199254740993`, `Long("5")`: `{"$numberLong": "5"}`, `{"$numberDouble": "1.0"}`: `1.0`,
		`ISODate("2024-01-31")`: day, `new Date("2024-01-31T01:00:00+01:00")`: day, `{"$date": 1706659200000}`: day,
		`{"$date": {"$numberLong": "1706659200000"}}`: day, `ISODate("2024-01-31 00:00:00.000")`: day,
		`ObjectId('65a1f0c2e4b0a7d3c9f81234')`: `{"$oid": "65a1f0c2e4b0a7d3c9f81234"}`, uuid: uuid,
		`UUID("73ffd26444b34c6990e8e7d1dfc035d4")`: uuid, `BinData(4, "c//SZESzTGmQ6OfR38A11A==")`: uuid,
		`Timestamp(4000000000, 2)`: `{"$timestamp": {"t": 4000000000, "i": 2}}`, `MinKey()`: `{"$minKey": 1}`,
		`"ISODate('x')"`: `"ISODate('x')"`, `"2024-01-31"`: `"2024-01-31"`, `{"$type": "int"}`: `{"$type": "int"}`,
	}
	for written, want := range both {
		requireDocuments(t, "v.js", "{v: "+written+"}", `{"v": `+want+`}`)
		requireDocuments(t, "v.yaml", "v: "+written, `{"v": `+want+`}`)
	}
	for written, want := range map[string]string{
		`24 * 60 * 60 * 1000`: `86400000`, `5n`: `{"$numberLong": "5"}`, `-Infinity`: `{"$numberDouble": "-Infinity"}`, "`a`": `"a"`,
		`/^a(?=b)/mi`: `{"$regularExpression": {"pattern": "^a(?=b)", "options": "im"}}`, `"\ud83d\ude00;"`: `"😀;"`,
		"`}\n{`":                  `"}\n{"`,
		`Timestamp({t: 1, i: 2})`: `{"$timestamp": {"t": 1, "i": 2}}`,
	} {
		requireDocuments(t, "v.js", "{v: "+written+"}", `{"v": `+want+`}`)
	}
}

func TestMistakesNameTheLineAndTheRemedy(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 60; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	deep := func(n int) string { return "{a: " + strings.Repeat("[", n) + strings.Repeat("]", n) + "}" }
	for _, c := range [][3]string{
		{"v.js", "{a: 1,\n b: 2\n c: 3}", "v.js:3: unexpected identifier: look for a missing comma"},
		{"v.js", "{a: 1,\n b.c: 2}", `v.js:2: unexpected token .: put a dotted key in quotes`},
		{"v.js", "{a:\n “x”}", "straight quotes"},
		{"v.js", "{a: [1,\n 2", "v.js:2: the text ends while"},
		{"v.js", "{a: 1}], [{b: 1}", "has no ["},
		{"v.js", "{a: 1,\n a: 2}", `v.js:2: the key "a" is repeated from line 1`},
		{"v.js", "{a:\n $total}", `v.js:2: the file is never run, so $total has no value; write the value itself, or "$total"`},
		{"v.js", "{a: new Date()}", `"$$NOW"`},
		{"v.js", "{a: ISODate('31/01/2024')}", "is not a date"},
		{"v.js", "{a: 2024-10-31}", "looks like a date"},
		{"v.js", "{a: ObjectId('abc')}", "not a valid $oid"},
		{"v.js", "{a: IsoDate('2024-01-31')}", `did you mean "ISODate"?`},
		{"v.js", "{a: process.exit(1)}", "process.exit(...) has no value"},
		{"v.js", "{a: () => 1}", "never run"},
		{"v.js", "{a: [1,,2]}", "comma with no value"},
		{"v.js", "{a: True}", "write true"},
		{"v.js", "{a: 9007199254740993}", `{"$numberLong": "9007199254740993"}`},
		{"v.js", "\n[{$match: {}}]", "v.js:2: this is a pipeline"},
		{"v.js", "db.orders.aggregate([{$match: {}}])", "this is a pipeline"},
		{"v.js", "db.orders.drop()", "never run"},
		{"v.js", "// nothing", "holds no view"},
		{"v.json", "{\"a\": 1}\n{\"a\": 2}\n{\"a\" 3}", "v.json:3: "},
		{"v.json", "{\"a\":\n\"caf\xe9\"}", "v.json:2: the text is not UTF-8"},
		{"v.json", deep(viewfile.MaxDepth + 1), "nested more than 150"},
		{"v.json", deep(100_000), "nested more than 150"},
		{"v.json", strings.Repeat(" ", viewfile.MaxBytes+1), "larger than 16 MiB"},
		{"v.yaml", deep(100_000), "nested more than 150"},
		{"v.yaml", bomb, "the aliases stand for more than 16 MiB"},
		{"v.yaml", "a: &a [*a]", "inside its own anchor"},
		{"v.yaml", "a: 1\nb: 2024-01-31", `v.yaml:2: 2024-01-31 may be a date or text; write ISODate("2024-01-31")`},
		{"v.yaml", "a:\n\u00a0\u00a0b: 1", "v.yaml:2: the line has a no-break space"},
		{"v.yaml", "a:\u00a01\nb: 2", "v.yaml:1: the line has a no-break space"},
		{"v.yaml", "a:\n  b:\u00a01", "v.yaml:2: the line has a no-break space"},
		{"v.yaml", "```yaml\na: 0123\n```\n", "v.yaml:2: "},
		{"v.yaml", "a: 0123", "may be octal"},
		{"v.yaml", "a: {$sum:1}", "put a space after each colon"},
		{"v.yaml", "a: !ObjectId abc", "the tag !ObjectId"},
		{"v.yaml", "a:\n\tb: 1", "v.yaml:2: "},
		{"v.yaml", "a: 1\npipeline: |\n  [{$match: {}},\n   {$limit: n}]", "v.yaml:4: the file is never run, so n"},
		{"v.yaml", "a.b: 1", "no dot"},
		{"v.yaml", "words", "a view is a document"},
	} {
		_, err := viewfile.Read(c[0], strings.NewReader(c[1]))
		require.ErrorContains(t, err, c[2])
	}
}

func TestMisspellings(t *testing.T) {
	docs, err := viewfile.Read("v.yaml", strings.NewReader("name: v\nowner: sales\ntarget_collection: t\npasued: true\npipeline: []\npipelines: 2"))
	require.NoError(t, err)
	require.EqualError(t, docs[0].Misspellings([]string{"_id", "targetCollection", "paused", "pipeline"}, map[string]string{"name": "_id"}),
		`v.yaml:1: unknown field "name"; did you mean "_id"?
v.yaml:3: unknown field "target_collection"; did you mean "targetCollection"?
v.yaml:4: unknown field "pasued"; did you mean "paused"?`)
}
