package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/suggest"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

var errCycle = errors.New("it reads its own target, directly or through other views")

// check finds the mistakes of a proposal: in its own documents, and in the views that they would break.
func (a *Admin) check(ctx context.Context, s *Survey, p *Proposal) (mistakes []error, err error) {
	collections, err := a.db.ListCollectionNames(ctx, bson.D{})
	if err != nil {
		return nil, err
	}
	future := s.after(p.Changes)
	for _, v := range future.Views {
		collections = append(collections, v.Target)
	}
	collections = slices.Compact(slices.Sorted(slices.Values(collections)))
	parsed, proposed := map[*planner.Plan]error{}, map[*View]bool{}
	for i := range p.Changes {
		c := &p.Changes[i]
		var fault error
		switch {
		case c.Action == Skip:
		case c.Subscribable:
			sub, err := a.subscribable(ctx, future, c.After)
			if err != nil {
				return nil, err
			}
			fault = sub.Fault
			for _, via := range sub.vias {
				p.warnIfMissing(*c, "via collection", via.Collection, collections)
			}
		default:
			c.View = future.View(c.ID)
			proposed[c.View] = true
			if fault = firstFault(c.View); fault == nil && c.Action != Unchanged {
				fault = a.tryOnServer(ctx, *c, s.View(c.ID), parsed)
			}
			if isInconclusive(ctx, fault) {
				return nil, fault
			}
			p.warn(*c, collections)
		}
		if fault != nil {
			mistakes = append(mistakes, c.mistake(fault))
		}
	}
	for _, v := range future.Views {
		if was := s.View(v.ID); was != nil && !proposed[cmp.Or(v.Of, v)] && faultOf(was) == nil && faultOf(v) != nil {
			mistakes = append(mistakes, fmt.Errorf("the stored view %s would break: %w", v.Label(), faultOf(v)))
			proposed[cmp.Or(v.Of, v)] = true // One instance speaks for all.
		}
	}
	return mistakes, nil
}

// after returns the graph as the changes would leave it. Every template gets an
// instance in each partition that has a view, as it will once that has documents.
func (g *Graph) after(changes []Change) *Graph {
	layout := g.options.Layout
	changed := map[view.ID]bool{}
	var docs []bson.Raw
	for _, c := range changes {
		if c.Subscribable || c.Action == Skip {
			continue
		}
		doc := c.After
		if now, _ := layout.ParseDefinition(doc); g.byID[c.ID] != nil && (g.byID[c.ID].Target != now.Target || !g.byID[c.ID].Partition.Equal(now.Partition)) {
			doc = raw.Without(doc, layout.StatusField) // It comes last to its new place.
		}
		changed[c.ID], docs = true, append(docs, doc)
	}
	var kept []bson.Raw
	for _, v := range g.Views {
		if !changed[v.ID] && !v.IsInstance() {
			kept = append(kept, v.Document)
		}
	}
	docs = append(kept, docs...)
	own := newGraph(docs, g.catalog, g.options)
	// A partition with nothing but instances is like the templates among themselves.
	partitions := map[string]view.Partition{}
	for _, v := range own.Views {
		if !v.Partition.IsNone() {
			partitions[v.partition] = v.Partition
		}
	}
	var instances []bson.Raw
	for _, template := range own.Views {
		if !template.Template {
			continue
		}
		for _, partition := range partitions {
			if id := view.InstanceID(template.ID, partition); own.View(id) == nil {
				instances = append(instances, g.instance(template, id, partition))
			}
		}
	}
	return newGraph(append(docs, instances...), g.catalog, g.options)
}

func (g *Graph) instance(template *View, id view.ID, partition view.Partition) bson.Raw {
	doc := raw.D("_id", id.Value())
	for name, v := range raw.Fields(g.options.Layout.InstanceFields(template.Definition, partition)) {
		doc = append(doc, bson.E{Key: name, Value: v})
	}
	if stored := g.byID[id]; stored != nil && stored.Target == template.Target {
		doc = append(doc, bson.E{Key: g.options.Layout.StatusField, Value: stored.Status})
	}
	return raw.Encode(doc)
}

func faultOf(v *View) error {
	refusal, refused := errors.AsType[*guard.Refusal](v.Fault)
	switch {
	case v.Fault == nil && v.Cyclic:
		return errCycle
	case !refused || refusal.Stage == "":
		return v.Fault
	}
	var accepted []string
	for _, stage := range guard.Stages() {
		if stage.Name == refusal.Stage {
			return v.Fault
		} else if stage.Refused == "" {
			accepted = append(accepted, stage.Name)
		}
	}
	return fmt.Errorf("%w%s", v.Fault, suggest.Hint(refusal.Stage, accepted))
}

// firstFault is that of a view, or of one of its instances.
func firstFault(v *View) error {
	if fault := faultOf(v); fault != nil {
		return fault
	}
	for _, instance := range v.Instances {
		if fault := faultOf(instance); fault != nil {
			return fmt.Errorf("in the partition %s: %w", PartitionText(instance.Partition), fault)
		}
	}
	return nil
}

// tryOnServer has the server parse the pipeline, and looks whether the target is free. was is nil for a new view.
func (a *Admin) tryOnServer(ctx context.Context, c Change, was *View, parsed map[*planner.Plan]error) error {
	v := c.View
	fault, known := parsed[v.Plan]
	if !known {
		fault = a.parseOnServer(ctx, "pipeline", a.plain(v, nil))
		parsed[v.Plan] = fault
	}
	if fault != nil || v.AdoptTarget || was != nil && was.Target == v.Target && was.Partition.Equal(v.Partition) {
		return fault
	}
	partition := raw.D("$eq", v.Partition.Value(), "$not", raw.D("$type", "array"))
	if v.Template {
		partition = raw.D("$type", bson.A{"string", "objectId", "number", "binData"})
	}
	strays, err := server.Read{Collection: v.Target, Pipeline: []bson.Raw{
		raw.Doc("$match", raw.D(a.layout.PartitionField, partition, view.GenerationField, raw.D("$exists", false))),
		raw.Doc("$limit", 1), raw.Doc("$project", raw.D("_id", true)),
	}}.All(ctx, a.db)
	if len(strays) > 0 {
		return fmt.Errorf("%q holds documents that no view wrote; choose another targetCollection, or set adoptTarget: true to replace them", v.Target)
	}
	return err
}

// parseOnServer words the server's refusal of a read, in which the user wrote the named part.
func (a *Admin) parseOnServer(ctx context.Context, part string, read server.Read) error {
	err := read.Validate(ctx, a.db)
	if refusal, ok := errors.AsType[mongo.CommandError](err); ok && !isInconclusive(ctx, err) {
		return fmt.Errorf("the server refuses the %s: %s", part, refusal.Message)
	}
	return err
}

// isInconclusive reports whether a check failed for a reason other than what it checked.
func isInconclusive(ctx context.Context, err error) bool {
	return err != nil && (server.IsPassing(err) || server.HasCode(err, server.Unauthorized) || ctx.Err() != nil)
}

// plain is the view's whole pipeline, scoped.
func (a *Admin) plain(v *View, generations map[string][]bson.ObjectID) server.Read {
	query := v.Plan.Query
	scope := guard.Scope{
		PartitionField: a.layout.PartitionField, Partition: v.Partition, Shared: a.shared, Generations: generations, Collated: query.Collation != nil,
	}
	return server.Read{Collection: query.Collection, Pipeline: scope.Apply(query.Collection, query.Pipeline), Collation: query.Collation}
}

// warn takes the sorted names of the collections that exist or will.
func (p *Proposal) warn(c Change, collections []string) {
	if c.Action == Unchanged {
		return
	}
	for _, source := range c.View.Collections {
		p.warnIfMissing(c, "source", source, collections)
	}
	for _, name := range []string{c.View.Name, PartitionText(c.View.Partition), c.View.Target} {
		if name != strings.TrimSpace(name) {
			p.Warnings = append(p.Warnings, c.mistake(fmt.Errorf("the spaces around %q are part of the name", name)).Error())
		}
	}
	if c.View.Paused && !c.Source.Has("paused") {
		p.Warnings = append(p.Warnings, c.mistake(errors.New("it stays paused until it is resumed")).Error())
	}
}

func (p *Proposal) warnIfMissing(c Change, role, name string, collections []string) {
	if _, exists := slices.BinarySearch(collections, name); !exists && c.Action != Unchanged {
		p.Warnings = append(p.Warnings, c.mistake(fmt.Errorf("the %s %q does not exist yet%s", role, name, suggest.Hint(name, collections))).Error())
	}
}
