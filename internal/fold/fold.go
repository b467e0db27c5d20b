// Package fold holds $group accumulators from which terms can be taken back.
//
// The server evaluates the arguments; this package only folds them. A result
// depends on nothing but the multiset of terms present, byte for byte, so state
// that is rebuilt gives the rows that the lost state gave. Nothing here does
// I/O or is safe for concurrent use.
package fold

import (
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

var (
	// ErrUnknownTerm reports the removal of something that is not present.
	ErrUnknownTerm = errors.New("removed a term that was never added")
	// ErrExhausted reports that the result depends on terms that were dropped to
	// save memory. The remedy is to fold all the terms afresh.
	ErrExhausted = errors.New("too few kept terms are left")
)

// Term is one document's contribution to one accumulator. An accumulator copies
// what it keeps, so both fields may alias a buffer that is about to be reused.
type Term struct {
	// Value is the accumulator's argument, or its input or output where it has
	// several. A zero Type means missing.
	Value bson.RawValue
	// Order is the term's position in the group's input, by bytes.Compare. For
	// $top, $bottom and their N forms it starts with the sortBy key. It is read
	// only if the operator is Ordered.
	Order []byte
}

// Spec names an accumulator.
type Spec struct {
	Op string // such as "$sum"
	N  int    // the n of $minN, $firstN, $topN and their opposites
}

// Accumulator is the state of one field of one group.
type Accumulator interface {
	Add(Term)
	// Remove undoes an Add. It returns ErrUnknownTerm, and changes nothing, when
	// it can tell that the term is not present.
	Remove(Term) error
	// Result returns what $group gives for the terms present. The value stays
	// valid, and must not be modified. An error other than ErrExhausted means
	// that the server fails on these terms too.
	Result() (bson.RawValue, error)
	// Size estimates the heap bytes held, in constant time.
	Size() int
}

type operator struct {
	ordered bool
	build   func(n int) Accumulator
}

var operators = map[string]operator{
	"$sum":          {build: func(int) Accumulator { return &sum{} }},
	"$avg":          {build: func(int) Accumulator { return &average{} }},
	"$stdDevPop":    {build: func(int) Accumulator { return &deviation{} }},
	"$stdDevSamp":   {build: func(int) Accumulator { return &deviation{sample: true} }},
	"$min":          selecting(rule{byValue: true, absent: skipNullish, shape: single}),
	"$max":          selecting(rule{byValue: true, absent: skipNullish, shape: single, fromEnd: true}),
	"$minN":         selecting(rule{byValue: true, absent: skipNullish, shape: leadersFirst}),
	"$maxN":         selecting(rule{byValue: true, absent: skipNullish, shape: leadersFirst, fromEnd: true}),
	"$first":        selecting(rule{shape: single}),
	"$last":         selecting(rule{shape: single, fromEnd: true}),
	"$firstN":       selecting(rule{shape: leadersFirst}),
	"$lastN":        selecting(rule{shape: leadersLast, fromEnd: true}),
	"$top":          selecting(rule{shape: single}),
	"$bottom":       selecting(rule{shape: single, fromEnd: true}),
	"$topN":         selecting(rule{shape: leadersFirst}),
	"$bottomN":      selecting(rule{shape: leadersLast, fromEnd: true}),
	"$push":         selecting(rule{absent: skipMissing, shape: everything}),
	"$addToSet":     selecting(rule{byValue: true, absent: skipMissing, shape: distinct}),
	"$mergeObjects": selecting(rule{absent: skipNullish, shape: merged}),
}

// Supports reports whether New accepts op.
func Supports(op string) bool {
	_, ok := operators[op]
	return ok
}

// Ordered reports whether op's result depends on Term.Order.
func Ordered(op string) bool { return operators[op].ordered }

// New returns an accumulator with no terms. It panics unless Supports(spec.Op).
func New(spec Spec) Accumulator {
	op, ok := operators[spec.Op]
	if !ok {
		panic(fmt.Sprintf("fold: %q is not a supported accumulator", spec.Op))
	}
	return op.build(spec.N)
}
