package planner

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
)

// Field names in the documents that pass between the parts of a flow.
const (
	// Carry holds a document's place in the order while users' stages work on it.
	Carry = "__actorview_order"
	// CarrySort, CarryIdentity and CarryUnwound are the parts of Carry: the fields
	// of the last $sort, the input's _id or position, and the indexes of $unwind.
	CarrySort, CarryIdentity, CarryUnwound = "s", "i", "u"
	// TermKey and TermOrder are a term's group key and its Carry.
	TermKey, TermOrder = "k", "o"
	// Bag is the array in which a group gathers whole documents.
	Bag = "docs"
)

// Flow is a multiset of documents: the output of all its segments together.
//
// Every incremental pipeline is a tree of two things. A segment is a run of
// stages that treat each document alone, which the server evaluates. A group
// folds terms in memory. All other stages are rewritten into these.
type Flow []*Segment

// Segment runs stages over a source or over a group's rows.
type Segment struct {
	// Source is the collection read, unless Group is set.
	Source string
	// Group may feed several segments.
	Group *Group
	// Spread makes the input the documents in the group's Bag, from position
	// Skip on. With an Order, each gets its position as its Carry.
	Spread bool
	Skip   int

	// Stages are not scoped. In a group's input they end by making a term.
	Stages []bson.Raw
	// Joins are the reads of other collections in Stages, in order.
	Joins []Join
	// Order is set when the group that takes the output depends on its order.
	Order *Order
	// KeyOrigin is a path of Source that gives the field KeyField of the group
	// key, or all of the key if that is empty. It lets a rescan use an index.
	KeyOrigin, KeyField string
}

// Order places a segment's documents among all of a flow's: by Rank, then by
// Sort, then by the segment's position and the rest of the Carry.
type Order struct {
	Rank int
	Sort []SortField
	// Pushdown is a $sort that puts the segment's terms in this order on the server.
	Pushdown bson.Raw
}

// SortField is one field of a sort specification.
type SortField struct {
	Path       []string
	Descending bool
}

// Group folds the terms of its input into one row for each key.
type Group struct {
	Input   Flow
	Outputs []Output
	// Always means that there is one row, with the key null, even for no input.
	Always bool
	// Leading is set when only that many of the first terms bear on the row.
	Leading int
}

// Output is one accumulated field of a group's row.
type Output struct {
	Name string
	fold.Spec
	// Argument is the field of the term that holds the accumulator's input.
	Argument string
	// SortBy is the accumulator's own order, over the term's field SortArgument.
	SortBy       []SortField
	SortArgument string
}

// Join tells which inputs of a segment a changed document of another collection can reach.
type Join struct {
	From string
	// ForeignPath holds the key in From. Without one, every input is reached.
	ForeignPath string
	// ForeignStages compute that key, unless it is stored.
	ForeignStages []bson.Raw
	// Origin is where the local key is stored, if the planner could trace it.
	Origin Origin
	// Search gives {CarryIdentity, TermKey}: the _id and the local key of each
	// document of the input. It serves where Origin does not, and may be nil.
	Search []bson.Raw
	// SearchJoins means that Search has joins itself, so that a document's key can change without it.
	SearchJoins bool
	// Nested are the joins of the sub-pipeline, whose input is From.
	Nested []Join
}

// Origin is a stored field that a later stage sees.
type Origin struct {
	// Path is empty for a value that stages computed.
	Path string
	// Join is the position of the join whose documents hold Path, or FromInput.
	Join int
	// Indirect means that stages can make the value null where the stored one is not.
	Indirect bool
}

// FromInput is the Origin.Join of a field of the segment's own input.
const FromInput = -1
