// Package oracle tells what a view should hold: the server's own result of its
// pipeline, unchanged, on a copy of its partition. It shares no logic with the engine.
package oracle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// ErrPipeline means that the server refuses the pipeline, or fails on the data.
var ErrPipeline = errors.New("the pipeline fails")

// Oracle answers for the views of one database with the default layout.
type Oracle struct {
	Database *mongo.Database
	// Scratch is a database for the copies, perhaps on another server. Calls must not overlap.
	Scratch *mongo.Database
	Shared  []string
}

var layout = view.Layout{}.WithDefaults()

// find reads at a cluster time, or now if that is zero.
func (o Oracle) find(ctx context.Context, collection string, filter bson.D, at bson.Timestamp) (docs []bson.Raw, err error) {
	command := raw.D("find", collection, "filter", filter, "collation", raw.D("locale", "simple"))
	if !at.IsZero() {
		command = append(command, raw.D("readConcern", raw.D("level", "snapshot", "atClusterTime", at))...)
	}
	cursor, err := o.Database.RunCommandCursor(ctx, command)
	if err != nil {
		return nil, err
	}
	return docs, cursor.All(ctx, &docs)
}

// Expected returns the view's result on its sources as they were at a cluster
// time, or as they are if that is zero. It sees other views' targets as stored.
func (o Oracle) Expected(ctx context.Context, definition view.Definition, at bson.Timestamp) (rows []bson.Raw, err error) {
	for _, source := range definition.Collections {
		docs, err := o.visible(ctx, definition.Partition, source, at)
		if err != nil {
			return nil, err
		}
		// Emptying is far quicker than dropping.
		if _, err := o.Scratch.Collection(source).DeleteMany(ctx, bson.D{}); err != nil {
			return nil, err
		}
		if len(docs) > 0 {
			if _, err := o.Scratch.Collection(source).InsertMany(ctx, docs); err != nil {
				return nil, err
			}
		}
	}
	cursor, err := o.Scratch.Collection(definition.Collections[0]).Aggregate(ctx, definition.Pipeline, options.Aggregate().SetAllowDiskUse(true))
	if err == nil {
		err = cursor.All(ctx, &rows)
	}
	if errors.As(err, &mongo.CommandError{}) && !mongo.IsNetworkError(err) {
		return nil, fmt.Errorf("%w: %w", ErrPipeline, err)
	}
	for i, row := range rows {
		rows[i] = without(row, layout.PartitionField, view.GenerationField, view.HashField)
	}
	return rows, err
}

func without(doc bson.Raw, names ...string) bson.Raw {
	var kept bson.D
	for name, v := range raw.Fields(doc) {
		if !slices.Contains(names, name) {
			kept = append(kept, bson.E{Key: name, Value: v})
		}
	}
	return raw.Encode(kept)
}

// visible returns the documents of a source that a partition sees.
func (o Oracle) visible(ctx context.Context, partition view.Partition, source string, at bson.Timestamp) (docs []bson.Raw, err error) {
	own := bson.D{}
	if !partition.IsNone() && !slices.Contains(o.Shared, source) {
		own = raw.D("$expr", raw.D("$eq", bson.A{"$" + layout.PartitionField, raw.Literal(partition.Value())}))
	}
	writers, err := o.find(ctx, layout.ViewsCollection, append(raw.D("targetCollection", source), own...), at)
	if err != nil {
		return nil, err
	}
	if len(writers) > 0 {
		generations := bson.A{}
		for _, writer := range writers {
			if partition.IsNone() && !writer.Lookup(layout.PartitionField).IsZero() {
				generations = append(generations, nil) // To other partitions it can be a plain source.
			}
			generations = append(generations, layout.ParseStatus(writer).Generation)
		}
		own = append(own, raw.D(view.GenerationField, raw.D("$in", generations))...)
	}
	all, err := o.find(ctx, source, own, at)
	for _, doc := range all {
		id, _ := doc.Lookup("_id").StringValueOK()
		if !slices.Contains([]byte(id), 0x1f) {
			docs = append(docs, doc)
		} else if deleted, _ := doc.Lookup("_tomb").BooleanOK(); !deleted {
			docs = append(docs, without(doc, "_seq", "_tomb"))
		}
	}
	return docs, err
}

// State is a view as it was stored at one time.
type State struct {
	Definition view.Definition
	Status     view.Status
	// Rows are as the pipeline gave them.
	Rows []bson.Raw
}

// Stored returns a view as it was at a cluster time. With a zero time it reads
// the status and then the rows, which is right only at rest.
func (o Oracle) Stored(ctx context.Context, id view.ID, at bson.Timestamp) (State, error) {
	docs, err := o.find(ctx, layout.ViewsCollection, raw.D("_id", raw.D("$eq", id.Value())), at)
	if err != nil {
		return State{}, err
	} else if len(docs) == 0 {
		return State{}, view.ErrNotFound
	}
	state := State{Status: layout.ParseStatus(docs[0])}
	if state.Definition, err = layout.ParseDefinition(docs[0]); err != nil {
		return state, err
	}
	filter := raw.D(layout.PartitionField, state.Definition.Partition.Value(), view.GenerationField, state.Status.Generation)
	state.Rows, err = o.find(ctx, state.Definition.Target, filter, at)
	for i, row := range state.Rows {
		state.Rows[i] = layout.Result(row)
	}
	return state, err
}

// Check returns nil if a view at rest equals its pipeline, or is errored where that fails.
func (o Oracle) Check(ctx context.Context, id view.ID) error {
	state, err := o.Stored(ctx, id, bson.Timestamp{})
	if err != nil {
		return err
	}
	want, err := o.Expected(ctx, state.Definition, bson.Timestamp{})
	switch {
	case errors.Is(err, ErrPipeline) && state.Status.State == view.StateErrored:
		return nil
	case err != nil:
		return fmt.Errorf("view %s is %q: %w", id, state.Status.State, err)
	case state.Status.State != view.StateOK:
		return fmt.Errorf("view %s is %q, but its pipeline works: %s", id, state.Status.State, state.Status.LastError)
	}
	if err := Compare(want, state.Rows); err != nil {
		return fmt.Errorf("view %s: %w", id, err)
	}
	return nil
}
