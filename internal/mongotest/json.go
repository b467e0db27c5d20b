package mongotest

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Doc parses a document in Extended JSON, relaxed or canonical: 1 is an int,
// 1.0 a double, and {"$numberLong": "1"} a long.
func Doc(t testing.TB, extendedJSON string) bson.Raw {
	t.Helper()
	var doc bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(extendedJSON), false, &doc), "parse %s", extendedJSON)
	return doc
}

// Pipeline parses an array of documents in Extended JSON.
func Pipeline(t testing.TB, extendedJSON string) []bson.Raw {
	t.Helper()
	var parsed struct {
		Stages []bson.Raw `bson:"stages"`
	}
	require.NoError(t, bson.Unmarshal(Doc(t, `{"stages": `+extendedJSON+`}`), &parsed), "parse %s", extendedJSON)
	return parsed.Stages
}
