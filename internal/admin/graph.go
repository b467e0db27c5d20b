package admin

import (
	"cmp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// View is a stored view, planned and placed among the others as an engine would.
// A template has the plan of its instances, and is placed among the other templates.
type View struct {
	*planner.View
	Document bson.Raw
	Status   view.Status
	// Name is the _id as text. An instance has its template's.
	Name string
	// Of is the template of an instance, and Instances are those of a template.
	Of        *View
	Instances []*View
	// Reads are the views whose targets it reads, and ReadBy those that read its own.
	Reads, ReadBy []*View

	// partition is the value.Key of Partition.
	partition string
	// feeders are, for a template, the partitioned views that write its first source. Their rows bring it its partitions.
	feeders []*View
}

// Label names the view in a sentence.
func (v *View) Label() string {
	if v.IsInstance() {
		return v.Name + " in " + PartitionText(v.Partition)
	}
	return v.Name
}

// isBuilt reports whether the rows came from the present definition.
func (v *View) isBuilt() bool { return v.Plan != nil && v.Status.Definition == v.Hash() }

// isInStep reports whether the view reads only others, and has taken in their last commits.
func (v *View) isInStep() bool {
	return v.Follower && !slices.ContainsFunc(v.Reads, func(upstream *View) bool { return v.Status.AsOf.Before(upstream.Status.AsOf) })
}

// Graph is all the views of a database.
type Graph struct {
	// Views are sorted by name and partition, so a template's instances follow it.
	Views []*View
	byID  map[view.ID]*View

	catalog guard.Catalog
	options planner.Options
}

// View returns the view with an id, or nil.
func (g *Graph) View(id view.ID) *View { return g.byID[id] }

func newGraph(docs []bson.Raw, catalog guard.Catalog, options planner.Options) *Graph {
	g := &Graph{byID: make(map[view.ID]*View, len(docs)), catalog: catalog, options: options}
	plans := map[string]planned{}
	var arrivals [4][]*View
	for _, doc := range docs {
		v := g.parse(doc, plans)
		rank := v.Lateness(v.Status)
		arrivals[rank], g.byID[v.ID] = append(arrivals[rank], v), v
	}
	g.Views = slices.Concat(arrivals[:]...)
	g.arrange()
	slices.SortFunc(g.Views, func(a, b *View) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.partition, b.partition))
	})
	for _, v := range g.Views {
		if template, _, _ := v.ID.Template(); v.IsInstance() && g.byID[template] != nil && g.byID[template].Template {
			v.Of = g.byID[template]
			v.Of.Instances = append(v.Of.Instances, v)
		}
		for _, upstream := range v.Upstream {
			read := g.byID[upstream.ID]
			v.Reads, read.ReadBy = append(v.Reads, read), append(read.ReadBy, v)
		}
	}
	return g
}

type planned struct {
	plan  *planner.Plan
	fault error
}

// parse plans each pipeline once, however many partitions have it.
func (g *Graph) parse(doc bson.Raw, plans map[string]planned) *View {
	layout := g.options.Layout
	definition, malformed := layout.ParseDefinition(doc)
	v := &View{
		View: &planner.View{Definition: definition, Fault: malformed}, Document: doc, Status: layout.ParseStatus(doc),
		Name: definition.ID.String(), partition: value.Key(definition.Partition.Value()),
	}
	if definition.IsInstance() {
		template, _, _ := definition.ID.Template()
		v.Name = template.String()
	}
	if malformed != nil {
		return v
	}
	shape := string(raw.Without(definition.Fields, layout.PartitionField))
	p, known := plans[shape]
	if !known {
		p.plan, p.fault = planner.New(definition, g.catalog, g.options)
		plans[shape] = p
	}
	v.Plan, v.Fault = p.plan, p.fault
	return v
}

func (g *Graph) arrange() {
	var templates, unpartitioned []planner.View
	partitions, writers := map[string][]planner.View{}, map[string][]view.ID{}
	for _, v := range g.Views {
		switch {
		case v.Template:
			templates = append(templates, *v.View)
		case v.Partition.IsNone():
			unpartitioned = append(unpartitioned, *v.View)
		default:
			partitions[v.partition], writers[v.Target] = append(partitions[v.partition], *v.View), append(writers[v.Target], v.ID)
		}
	}
	place := func(views []planner.View, outside func(string) []view.ID) {
		for _, placed := range planner.Arrange(views, outside) {
			g.byID[placed.ID].View = placed
		}
	}
	place(templates, nil)
	for _, template := range templates {
		if template.Plan != nil {
			for _, id := range writers[template.Plan.Query.Collection] {
				g.byID[template.ID].feeders = append(g.byID[template.ID].feeders, g.byID[id])
			}
		}
	}
	place(unpartitioned, func(collection string) []view.ID { return writers[collection] })
	for _, views := range partitions {
		place(views, nil)
	}
}

// Dependants returns the other views that read any of these, directly or not.
// A template stands for its instances, on either side.
func (g *Graph) Dependants(views []*View) []*View {
	queue := withInstances(views)
	reached := map[*View]bool{}
	for _, v := range queue {
		reached[v] = true
	}
	given := len(queue)
	for i := 0; i < len(queue); i++ {
		for _, reader := range queue[i].ReadBy {
			if !reached[reader] {
				reached[reader], queue = true, append(queue, reader)
			}
		}
	}
	dependants := map[*View]bool{}
	for _, v := range queue[given:] {
		dependants[cmp.Or(v.Of, v)] = true
	}
	return slices.DeleteFunc(slices.Clone(g.Views), func(v *View) bool { return !dependants[v] || slices.Contains(views, v) })
}

// withInstances adds the instances of the templates among the views.
func withInstances(views []*View) (all []*View) {
	seen := map[*View]bool{}
	for _, v := range views {
		for _, member := range append([]*View{v}, v.Instances...) {
			if !seen[member] {
				seen[member], all = true, append(all, member)
			}
		}
	}
	return all
}
