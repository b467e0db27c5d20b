package view

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
)

// MinRefreshEvery is the shortest refreshEvery that a view may ask for.
const MinRefreshEvery = 100 * time.Millisecond

// Definition is what a user wrote in a view's document.
type Definition struct {
	ID        ID
	Partition Partition
	// Template means that the definition is kept once for each partition.
	Template bool
	// Collections are those that the view may read. The pipeline runs on the first.
	Collections []string
	Pipeline    []bson.Raw
	// Target is the collection of the rows. It is empty unless both it and the
	// partition are valid, so a malformed view still tells where its rows are.
	Target string
	// SourceFields lists, for some sources, the paths whose updates start a pass.
	SourceFields map[string][]string
	// Indexes are key patterns over the result's fields.
	Indexes      []bson.Raw
	RefreshEvery time.Duration
	Paused       bool
	AdoptTarget  bool
	// Churn has the fields that coalesce and volatile name.
	Churn []Churn
	// Fields holds the fields that the above came from, as they are stored.
	Fields bson.Raw
}

var definitionFields = []string{
	"partitioning", "collections", "pipeline", "targetCollection", "sourceFields",
	"indexes", "refreshEvery", "paused", "adoptTarget", "coalesce", "volatile", instanceField,
}

func isDefinitionField(name string) bool { return slices.Contains(definitionFields, name) }

// DefinitionFields lists the fields of a view's document that define the view.
// All others but the status are the application's.
func (l Layout) DefinitionFields() []string {
	return append([]string{l.WithDefaults().PartitionField}, definitionFields...)
}

// DefiningFields returns a copy of those fields of a view's document, in that order.
func (l Layout) DefiningFields(doc bson.Raw) bson.Raw {
	var room [512]byte
	fields := room[:0]
	for _, name := range l.DefinitionFields() {
		if v := doc.Lookup(name); !v.IsZero() {
			fields = raw.Append(fields, name, v)
		}
	}
	return bsoncore.BuildDocument(nil, fields)
}

// ParseDefinition reads a document of the views collection. With an error, the
// definition still holds every field that could be read.
func (l Layout) ParseDefinition(doc bson.Raw) (Definition, error) {
	l = l.WithDefaults()
	d := Definition{ID: IDOf(doc.Lookup("_id")), Fields: l.DefiningFields(doc)}
	for _, err := range []error{
		d.readPlace(l),
		d.readCollections(),
		d.readPipeline(),
		d.readSourceFields(),
		d.readIndexes(),
		d.readRefreshEvery(),
		d.readChurn(),
		d.readFlag("paused", &d.Paused),
		d.readFlag("adoptTarget", &d.AdoptTarget),
	} {
		if err != nil {
			return d, err
		}
	}
	return d, nil
}

// field takes null for absent, as JavaScript drivers store undefined so.
func (d *Definition) field(name string) (bson.RawValue, bool) {
	v := d.Fields.Lookup(name)
	return v, !v.IsZero() && v.Type != bson.TypeNull && v.Type != bson.TypeUndefined
}

func (d *Definition) readPlace(l Layout) error {
	if err := d.readPartition(l.PartitionField); err != nil {
		return err
	}
	v, _ := d.field("targetCollection")
	target, ok := v.StringValueOK()
	if !ok {
		return errors.New("targetCollection must be the name of the collection for the rows")
	}
	if err := CheckCollectionName(target); err != nil {
		return fmt.Errorf("targetCollection: %w", err)
	}
	if target == l.ViewsCollection || target == l.EngineCollection() || target == SubscribablesCollection {
		return fmt.Errorf("targetCollection %q belongs to the engine; choose another", target)
	}
	d.Target = target
	return nil
}

func (d *Definition) readPartition(field string) (err error) {
	partition, hasPartition := d.field(field)
	partitioning, hasPartitioning := d.field("partitioning")
	kind, _ := partitioning.StringValueOK()
	d.Template = hasPartitioning && kind != "none" // A misspelt one too, or its instances would go.
	switch {
	case hasPartition && hasPartitioning:
		return fmt.Errorf("the view has both %s and partitioning; remove one", field)
	case hasPartition:
		if d.Partition, err = PartitionOf(partition); err != nil {
			return fmt.Errorf("%s: %w", field, err)
		}
		return nil
	case !hasPartitioning:
		return fmt.Errorf(`the view has no partition; set %s, or partitioning: "each" for one view in each partition, or "none" for one over all`, field)
	case kind != "none" && kind != "each":
		return fmt.Errorf(`partitioning must be "each" or "none", not %q`, scalarOf(partitioning))
	}
	return nil
}

func (d *Definition) readCollections() error {
	v, _ := d.field("collections")
	names, ok := stringList(v)
	if !ok || len(names) == 0 {
		return errors.New("collections must be an array of collection names, with the one that the pipeline runs on first")
	}
	for _, name := range names {
		if err := CheckCollectionName(name); err != nil {
			return fmt.Errorf("collections: %w", err)
		}
	}
	d.Collections = names
	return nil
}

func (d *Definition) readPipeline() error {
	v, _ := d.field("pipeline")
	stages, ok := raw.Documents(v)
	if !ok {
		return errors.New("pipeline must be an array of stages, each a document")
	}
	d.Pipeline = stages
	return nil
}

func (d *Definition) readSourceFields() error {
	v, present := d.field("sourceFields")
	if !present {
		return nil
	}
	if v.Type != bson.TypeEmbeddedDocument {
		return errors.New(`sourceFields must map collections to arrays of paths, as in {orders: ["total"]}`)
	}
	d.SourceFields = map[string][]string{}
	for source, list := range raw.Children(v) {
		paths, ok := stringList(list)
		if !ok {
			return fmt.Errorf("sourceFields.%s must be an array of dotted paths", source)
		}
		d.SourceFields[source] = paths
	}
	return nil
}

func (d *Definition) readIndexes() error {
	v, present := d.field("indexes")
	if !present {
		return nil
	}
	specs, ok := raw.Documents(v)
	if !ok {
		return errors.New("indexes must be an array of key patterns, as in [{total: -1}]")
	}
	for i, spec := range specs {
		// The spelling of createIndexes, {key: {...}}, is as good as the bare pattern.
		if key, ok := spec.Lookup("key").DocumentOK(); ok {
			for option := range raw.Fields(spec) {
				if option != "key" {
					return fmt.Errorf("indexes.%d: the option %q is not supported, since partitions share a target's indexes", i, option)
				}
			}
			spec = key
		}
		if name, _ := raw.First(spec); name == "" {
			return fmt.Errorf("indexes.%d names no field", i)
		}
		d.Indexes = append(d.Indexes, spec)
	}
	return nil
}

func (d *Definition) readRefreshEvery() error {
	v, present := d.field("refreshEvery")
	if !present {
		return nil
	}
	var every time.Duration
	if text, ok := v.StringValueOK(); ok {
		every, _ = time.ParseDuration(text) // Zero on failure, which is refused below.
	} else if ms, ok := integer(v); ok && ms > 0 && ms < 1<<40 {
		every = time.Duration(ms) * time.Millisecond
	}
	if every < MinRefreshEvery {
		return fmt.Errorf(`refreshEvery must be milliseconds or a duration such as "30s" or "24h", of at least %s, not %s`, MinRefreshEvery, scalarOf(v))
	}
	d.RefreshEvery = every
	return nil
}

func (d *Definition) readFlag(name string, flag *bool) error {
	v, present := d.field(name)
	set, ok := v.BooleanOK()
	if present && !ok {
		return fmt.Errorf("%s must be true or false, not the %s %s", name, v.Type, scalarOf(v))
	}
	*flag = set
	return nil
}

func stringList(v bson.RawValue) ([]string, bool) {
	var list []string
	for _, elem := range raw.Children(v) {
		text, ok := elem.StringValueOK()
		if !ok {
			return nil, false
		}
		list = append(list, text)
	}
	return list, v.Type == bson.TypeArray
}
