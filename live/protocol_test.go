package live

import (
	"encoding/json"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// FuzzCall takes any message as far as a stranger can: no panic, a response that is JSON, and no operator for a value.
func FuzzCall(f *testing.F) {
	for _, argument := range []string{
		`1`, `"a"`, `{"$oid": "0123456789abcdef01234567"}`, `{"$numberLong": "5"}`, `{"\u0000": 1}`, `{"$date": {"$numberLong": "1"}}`,
		`{"$regularExpression": {"pattern": "\u0000", "options": "i"}}`, `{"$code": "x", "$scope": {}}`, `{"$binary": {"base64": "", "subType": "04"}}`,
		`{"$numberDecimal": "1e3"}`, `{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`, `{"$dbPointer": {"$ref": "a", "$id": {"$oid": ""}}}`,
	} {
		f.Add(`{"jsonrpc": "2.0", "id": "x", "method": "subscribe_a", "params": {"p": ` + argument + `}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c := parseCall(websocket.MessageText, []byte(text))
		if c.id != nil {
			require.True(t, json.Valid(appendResponse(nil, c.id, c.refused)))
		}
		require.True(t, c.params.equal(c.params))
		for _, kind := range paramTypes {
			if v, ok := kind.parse(c.params["p"]); ok {
				require.True(t, isSelectable(v) && v.Type != bson.TypeEmbeddedDocument && v.Type != bson.TypeArray)
			}
		}
	})
}

func TestAValueWithNoJSONFormGoesAsNull(t *testing.T) {
	// Subtype 2 starts with a second length, which is wrong here.
	malformed := bson.RawValue{Type: bson.TypeBinary, Value: []byte{5, 0, 0, 0, 2, 9, 0, 0, 0, 1}}
	doc := append(raw.Append([]byte{0, 0, 0, 0}, "odd", malformed), raw.Doc("n", 1)[4:]...)
	doc[0] = byte(len(doc))
	require.JSONEq(t, `{"odd": null, "n": 1}`, string(relaxedJSON(doc)))
}
