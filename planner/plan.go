// Package planner decides how a view is kept: what it reads, in which order
// views run, and which of its stages follow a change without a full run. It
// does no I/O.
package planner

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/fields"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// DefaultRefreshEvery is how often a view runs whose result changes without an event.
const DefaultRefreshEvery = time.Minute

// CustomScope replaces the scope guard. It returns the pipeline to run on the
// view's first collection, and alone answers for keeping partitions apart.
type CustomScope func(view.Definition) ([]bson.Raw, error)

// Options are the engine's settings that bear on plans.
type Options struct {
	Layout view.Layout
	// Shared are the sources that every partition reads whole.
	Shared []string
	Scope  CustomScope
	// CustomIDs is set when the caller makes the stored _id of rows.
	CustomIDs bool
	// Sharded is set when the database is behind mongos.
	Sharded bool
}

// Plan says how to keep a pipeline's result. Unless it is Prescoped, it does
// not depend on the partition, so views can share it. It is never changed.
type Plan struct {
	// Query is the whole pipeline, for a full run.
	Query guard.Query
	// Prescoped means that a CustomScope made Query, which then runs as it is.
	Prescoped bool
	Mode      view.Mode
	// Flow gives the rows of an incremental plan. In a partial plan it gives one
	// document, whose Bag holds the input of Tail. A full plan has none.
	Flow Flow
	Tail []bson.Raw
	// UniqueIDs means that every row has an _id, and no two have the same.
	UniqueIDs bool
	// Watches has an entry for each collection that the pipeline reads.
	Watches map[string]Watch
	// Clocked means that the result can change without an event.
	Clocked bool
	// Capped means that a source is capped, which MongoDB 6.0 cannot read at a snapshot.
	Capped bool
	// Steps gives the reason for the plan, stage by stage.
	Steps []Step
	// Hash covers everything that decides the rows, but for the partition.
	Hash [sha256.Size]byte
}

// Watch tells which updates of a source matter.
type Watch struct {
	// Reads are the fields on which the result or the plan's state depends.
	Reads fields.Set
	// Wakes are those of them whose updates start a pass. The others count in the next one.
	Wakes fields.Set
	// Shared means that the documents of every partition are read.
	Shared bool
}

// New plans a well-formed definition. The error is the guard's refusal, or
// names a target that the view may not have.
func New(definition view.Definition, catalog guard.Catalog, options Options) (*Plan, error) {
	options.Layout = options.Layout.WithDefaults()
	if err := checkTarget(definition.Target, catalog, options); err != nil {
		return nil, err
	}
	query, err := checkQuery(definition, catalog, options.Scope)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Query: query, Prescoped: options.Scope != nil, Clocked: readsClock(query.Pipeline)}
	for _, source := range query.Sources {
		plan.Clocked = plan.Clocked || catalog[source].TimeSeries
		plan.Capped = plan.Capped || catalog[source].Capped
	}
	plan.watch(definition.SourceFields, options)
	if reason := plan.whyFull(catalog, options); reason != "" {
		plan.runInFull(reason)
	} else {
		plan.chooseStrategies()
	}
	if plan.Mode == view.ModeIncremental && options.CustomIDs && !plan.UniqueIDs {
		plan.runInFull("rows with a missing or repeated _id cannot be found under a custom TargetID")
	}
	plan.watchHeld()
	plan.hash(options)
	return plan, nil
}

func checkTarget(target string, catalog guard.Catalog, options Options) error {
	var why string
	switch c := catalog[target]; {
	case slices.Contains(options.Shared, target):
		why = "is a shared source"
	case c.ViewOn != "":
		why = "is a MongoDB view"
	case c.TimeSeries:
		why = "is a time series collection"
	case c.Capped:
		why = "is capped"
	case c.Collation != nil:
		why = "has a collation, under which different ids and partitions would collide"
	default:
		return nil
	}
	return fmt.Errorf("targetCollection %q %s; choose an ordinary collection", target, why)
}

func checkQuery(definition view.Definition, catalog guard.Catalog, scope CustomScope) (guard.Query, error) {
	if scope == nil {
		return guard.Check(definition.Collections, definition.Pipeline, catalog)
	}
	pipeline, err := scope(definition)
	if err != nil {
		return guard.Query{}, fmt.Errorf("scope: %w", err)
	}
	first := definition.Collections[0]
	sources := slices.Compact(slices.Sorted(slices.Values(definition.Collections)))
	return guard.Query{Collection: first, Pipeline: pipeline, Collation: catalog[first].Collation, Sources: sources}, nil
}

// whyFull gives a reason that holds for the whole pipeline, whatever its stages.
func (p *Plan) whyFull(catalog guard.Catalog, options Options) string {
	switch {
	case p.Prescoped:
		return "a custom Scope replaces the guard"
	case options.Sharded:
		return "on a sharded cluster, a snapshot can show a transaction before its events"
	case p.Query.Collation != nil:
		return "the pipeline runs under a collation"
	case holdsNUL(raw.Value(p.Query.Pipeline)):
		return "a string in the pipeline holds a NUL, which no field name can"
	}
	for _, source := range p.Query.Sources {
		switch c := catalog[source]; {
		case c.TimeSeries:
			return fmt.Sprintf("%q is a time series collection, which gives no events", source)
		case c.Capped:
			return fmt.Sprintf("%q is capped", source)
		case c.Collation != nil:
			return fmt.Sprintf("%q has a collation", source)
		}
	}
	return ""
}

func (p *Plan) watch(listed map[string][]string, options Options) {
	read := fields.Read(p.Query.Collection, p.Query.Pipeline)
	p.Watches = make(map[string]Watch, len(p.Query.Sources))
	for _, source := range p.Query.Sources {
		reads, seen := read[source]
		if !seen {
			reads = fields.Read(source, nil)[source]
		}
		paths, narrowed := listed[source]
		reads = reads.With(options.Layout.PartitionField, "_tomb").With(paths...)
		watch := Watch{Reads: reads, Wakes: reads, Shared: slices.Contains(options.Shared, source)}
		if narrowed {
			watch.Wakes = reads.Named()
		}
		p.Watches[source] = watch
	}
}

func (p *Plan) hash(options Options) {
	var shared []string
	for _, source := range p.Query.Sources {
		if p.Watches[source].Shared {
			shared = append(shared, source)
		}
	}
	p.Hash = sha256.Sum256(raw.Doc(
		"collection", p.Query.Collection, "pipeline", p.Query.Pipeline, "collation", []byte(p.Query.Collation),
		"shared", shared, "partitionField", options.Layout.PartitionField,
		"prescoped", p.Prescoped, "customIDs", options.CustomIDs, "mode", p.Mode,
	))
}
