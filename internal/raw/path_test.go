package raw

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestWithoutPath(t *testing.T) {
	list := bson.A{D("b", 3)}
	doc := Doc("a", D("b", 1, "c", D()), "list", list)
	for path, want := range map[string]bson.Raw{
		"a":       Doc("list", list),
		"a.b":     Doc("a", D("c", D()), "list", list),
		"a.b.c":   doc,
		"a.c.d.e": doc,
		"list.b":  doc,
		"list.0":  doc,
	} {
		require.Equal(t, want, WithoutPath(doc, path), path)
	}
}
