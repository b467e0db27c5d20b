// Package change holds what a view has still to take in.
package change

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
)

// MaxDocuments is the most changed documents that a Set lists. Past it the set
// collapses to a full run, so a flood cannot grow it without bound.
const MaxDocuments = 100_000

// Document is a changed document of a source.
type Document struct {
	ID bson.RawValue
	// Before and After are false where the document is known not to have been
	// in the partition at that end of the change, which saves a read.
	Before, After bool
}

// Set is the change of one view's sources since a cluster time.
type Set struct {
	// From is a time before every change in the set, at which the view was right.
	From bson.Timestamp
	// AsOf is the upstream's asOf, for a view that follows other views.
	AsOf bson.Timestamp
	// Full is the reason why only a full run will do, if there is one.
	Full string
	// Cohort may be set with Full.
	Cohort *Cohort
	// Wakes is false while the set holds only updates that start no pass.
	Wakes bool
	// Sources has the changed documents of each source, by value.Key of their id.
	Sources map[string]map[string]Document

	size int
}

// Everything returns a set that asks for a full run.
func Everything(from bson.Timestamp, reason string) *Set {
	return &Set{From: from, Full: reason, Wakes: true}
}

// Len is the number of documents listed.
func (s *Set) Len() int { return s.size }

// Add records a change that came after all those in the set.
func (s *Set) Add(source, key string, doc Document) {
	if s.Full != "" {
		return
	}
	docs := s.Sources[source]
	if docs == nil {
		if s.Sources == nil {
			s.Sources = map[string]map[string]Document{}
		}
		docs = map[string]Document{}
		s.Sources[source] = docs
	}
	if earlier, ok := docs[key]; ok {
		doc.Before = earlier.Before
	} else {
		s.size++
	}
	docs[key] = doc
	if s.size > MaxDocuments {
		// Quiet updates stay quiet: the next pass is then a full one.
		s.Full, s.Sources, s.size = "too many documents changed", nil, 0
	}
}

// Collapse gives up the list of documents for a full run. The first reason stays.
func (s *Set) Collapse(reason string) {
	if s.Full == "" {
		s.Full, s.Sources, s.size = reason, nil, 0
	}
	s.Wakes = true
}

// Then returns the change of s followed by later. Either may be nil. It
// reuses s, or later if s is nil.
func (s *Set) Then(later *Set) *Set {
	if s == nil {
		return later
	}
	if later == nil {
		return s
	}
	wakes := s.Wakes || later.Wakes
	if later.Full != "" {
		s.Collapse(later.Full)
		s.Cohort = later.Cohort // What the earlier one has found out may no longer hold.
	}
	for source, docs := range later.Sources {
		for key, doc := range docs {
			s.Add(source, key, doc)
		}
	}
	s.From, s.AsOf, s.Wakes = value.Earlier(s.From, later.From), value.Later(s.AsOf, later.AsOf), wakes
	return s
}
