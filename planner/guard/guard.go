// Package guard confines an aggregation pipeline to one partition.
//
// [Check] refuses what cannot be confined and replaces MongoDB views by their
// definitions. [Scope.Apply] then filters every read of the checked pipeline, so
// that it gives what the original would give on a database that held only the
// partition. One checked pipeline serves any number of partitions. Neither step
// changes its arguments or does I/O.
package guard

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Limits on a pipeline, counted after MongoDB views are expanded. They leave
// room for scoping below the server's 1,000 stages, 20 levels of sub-pipelines,
// 200 levels of BSON and 16 MiB.
const (
	MaxStages  = 300     // stages, those of sub-pipelines included
	MaxNesting = 16      // sub-pipelines inside one another
	MaxDepth   = 150     // documents and arrays inside one another
	MaxBytes   = 4 << 20 // encoded size
)

// Catalog describes a database's collections by name. A name that is absent is
// a plain collection, or one that does not exist yet.
type Catalog map[string]Collection

// Collection is what sets a collection apart from a plain one.
type Collection struct {
	TimeSeries bool
	Capped     bool
	PreImages  bool
	// Collation is the default collation, or nil if that is the simple one.
	Collation bson.Raw
	// ViewOn and Pipeline define a MongoDB view.
	ViewOn   string
	Pipeline []bson.Raw
}

// Query is a pipeline that passed [Check]. It is not scoped yet.
type Query struct {
	// Collection is the real collection that the pipeline runs on.
	Collection string
	// Pipeline names no MongoDB view, at any depth.
	Pipeline []bson.Raw
	// Collation is the one that the original would run under, or nil for the
	// simple one. Always pass it to the server, as {locale: "simple"} when nil:
	// the default of Collection may differ from that of a view on it.
	Collation bson.Raw
	// Sources lists every real collection that is read, sorted.
	Sources []string
}

// Refusal is the error of [Check].
type Refusal struct { //nolint:errname // A refusal is the word used in the manual and in messages.
	// Path locates the stage, counting from 0, as in
	// "pipeline[2].$lookup.pipeline[0]". It is "collections" for a fault there.
	Path string
	// Stage is the stage's name, if it has one.
	Stage string
	// Reason says what is wrong and, where there is one, the remedy.
	Reason string
}

func (r *Refusal) Error() string {
	if r.Stage == "" {
		return fmt.Sprintf("%s is refused: %s", r.Path, r.Reason)
	}
	return fmt.Sprintf("%s at %s is refused: %s", r.Stage, r.Path, r.Reason)
}
