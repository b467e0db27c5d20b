// Package view is actorview's stored format, and the helpers with which an
// application reads a view. It imports no actor code.
package view

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// SubscribablesCollection holds the definitions of live subscriptions.
const SubscribablesCollection = "_subscribables"

// Layout names the places where views are stored. An empty field has its default.
type Layout struct {
	// ViewsCollection holds the definitions. Default "_aggregations".
	ViewsCollection string
	// PartitionField is the top-level field that gives the partition of a
	// definition, a source document or a row. Default "_part".
	PartitionField string
	// StatusField is the field of a definition that the engine writes.
	// Default "_materializerStatus".
	StatusField string
}

// WithDefaults fills in the empty fields.
func (l Layout) WithDefaults() Layout {
	return Layout{
		ViewsCollection: cmp.Or(l.ViewsCollection, "_aggregations"),
		PartitionField:  cmp.Or(l.PartitionField, "_part"),
		StatusField:     cmp.Or(l.StatusField, "_materializerStatus"),
	}
}

// EngineCollection is where the engine keeps its own records.
func (l Layout) EngineCollection() string { return l.WithDefaults().ViewsCollection + "_engine" }

// Validate reports a name that the stored format cannot use.
func (l Layout) Validate() error {
	l = l.WithDefaults()
	if err := CheckCollectionName(l.ViewsCollection); err != nil {
		return fmt.Errorf("views collection: %w", err)
	}
	if err := checkFieldName(l.PartitionField); err != nil {
		return fmt.Errorf("partition field: %w", err)
	}
	if err := checkFieldName(l.StatusField); err != nil {
		return fmt.Errorf("status field: %w", err)
	}
	if l.PartitionField == l.StatusField {
		return errors.New("the partition field and the status field must differ")
	}
	return nil
}

// CheckCollectionName reports a name that is not that of an ordinary collection.
func CheckCollectionName(name string) error {
	switch {
	case name == "":
		return errors.New("a collection's name cannot be empty")
	case strings.ContainsAny(name, "$\x00") || name[0] == '.':
		return fmt.Errorf("%q is not a valid collection name", name)
	case strings.HasPrefix(name, "system."):
		return fmt.Errorf("%q is a system collection", name)
	}
	return nil
}

func checkFieldName(name string) error {
	if name[0] == '$' || strings.ContainsAny(name, ".\x00") {
		return fmt.Errorf("%q must be a top-level field name with no leading $", name)
	}
	if name == "_id" || name == GenerationField || name == HashField || isDefinitionField(name) {
		return fmt.Errorf("%q already has a meaning in the stored format", name)
	}
	return nil
}
