package change

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func at(t uint32) bson.Timestamp { return bson.Timestamp{T: t} }

func TestADocumentKeepsItsFirstBeforeAndItsLastAfter(t *testing.T) {
	earlier, later := &Set{From: at(1), AsOf: at(2), Wakes: true}, &Set{From: at(3), AsOf: at(4)}
	earlier.Add("s", "inserted, deleted", Document{After: true})
	earlier.Add("s", "deleted, inserted", Document{Before: true})
	later.Add("s", "inserted, deleted", Document{Before: true})
	later.Add("s", "deleted, inserted", Document{After: true})
	later.Add("t", "deleted, inserted", Document{After: true})

	require.Equal(t, &Set{From: at(1), AsOf: at(4), Wakes: true, size: 3, Sources: map[string]map[string]Document{
		"s": {"inserted, deleted": {}, "deleted, inserted": {Before: true, After: true}},
		"t": {"deleted, inserted": {After: true}},
	}}, earlier.Then(later))
}

func TestEitherSideOfThenMayBeNil(t *testing.T) {
	var none *Set
	some := &Set{}
	require.Same(t, some, none.Then(some))
	require.Same(t, some, some.Then(none))
	require.Nil(t, none.Then(none))
}

func TestAFullRunTakesThePlaceOfDocumentsAndKeepsItsFirstReason(t *testing.T) {
	listed := func() *Set {
		s := &Set{From: at(5)}
		s.Add("s", "k", Document{})
		return s
	}
	want := Everything(at(1), "dropped")
	require.Equal(t, want, listed().Then(Everything(at(1), "dropped")))
	require.Equal(t, want, Everything(at(1), "dropped").Then(listed()).Then(Everything(at(7), "renamed")))
}

func TestAFloodCollapsesTheSetWithoutWakingIt(t *testing.T) {
	s := &Set{}
	for i := range MaxDocuments {
		s.Add("s", strconv.Itoa(i), Document{})
	}
	s.Add("s", "0", Document{})
	require.Equal(t, MaxDocuments, s.Len())

	s.Add("s", "one more", Document{})
	want := &Set{Full: "too many documents changed"}
	require.Equal(t, want, s)
	require.Equal(t, want, (&Set{}).Then(s))
}
