package admin

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/suggest"
	"github.com/actorview/actorview/view"
)

// updateEach needs no transaction, and so cannot lose to the commits of a busy engine.
func (a *Admin) updateEach(ctx context.Context, views []*View, update bson.D) error {
	for _, chunk := range server.Chunks(views, func(v *View) int { return len(v.ID.Value().Value) }) {
		ids := make([]bson.RawValue, len(chunk))
		for i, v := range chunk {
			ids[i] = v.ID.Value()
		}
		if _, err := a.db.Collection(a.layout.ViewsCollection).UpdateMany(ctx, raw.D("_id", raw.D("$in", ids)), update); err != nil {
			return err
		}
	}
	return nil
}

// Refresh has the engine run the views and their instances in full: now, or when it starts.
//
// Any write to a status does that. The date makes sure that this is one, and
// without its mode the status is committed again even if no row changes, which
// drops the date and shows that the run is over.
func (a *Admin) Refresh(ctx context.Context, views []*View) error {
	for _, v := range views {
		if v.Paused {
			return refuse("%s is paused; resume it, which also runs it in full", v.Label())
		}
	}
	unrun := func(v *View) bool { return v.Status.State == "" }
	return a.updateEach(ctx, slices.DeleteFunc(withInstances(views), unrun), raw.D(
		"$unset", raw.D(a.layout.StatusField+".mode", true),
		"$currentDate", raw.D(a.layout.StatusField+".refreshAskedAt", true)))
}

// SetPaused pauses or resumes views and templates. Instances follow their template.
func (a *Admin) SetPaused(ctx context.Context, views []*View, paused bool) error {
	update := raw.D("$unset", raw.D("paused", true))
	if paused {
		update = raw.D("$set", raw.D("paused", true))
	}
	return a.updateEach(ctx, slices.DeleteFunc(slices.Clone(views), func(v *View) bool { return v.Paused == paused }), update)
}

// Removal is views and subscribables to delete, and what depends on them.
type Removal struct {
	Views         []*View
	Subscribables []Subscribable
	// Dependants read the rows that would go, and Stranded would have no view left to serve.
	Dependants []*View
	Stranded   []Subscribable
}

// PlanRemoval finds the views with these names, and what depends on them.
func (a *Admin) PlanRemoval(ctx context.Context, s *Survey, names []string) (Removal, error) {
	views, err := s.Select(names, "")
	if err != nil {
		return Removal{}, err
	}
	subscribables, err := a.Subscribables(ctx, s.Graph)
	if err != nil {
		return Removal{}, err
	}
	removed := map[*View]bool{}
	for _, v := range views {
		removed[v] = true
	}
	stranded := slices.DeleteFunc(subscribables, func(sub Subscribable) bool {
		return len(sub.Views) == 0 || slices.ContainsFunc(sub.Views, func(v *View) bool { return !removed[v] })
	})
	return Removal{Views: views, Dependants: s.Dependants(views), Stranded: stranded}, nil
}

// PlanSubscribableRemoval finds the subscribables with these names.
func (a *Admin) PlanSubscribableRemoval(ctx context.Context, s *Survey, names []string) (Removal, error) {
	all, err := a.Subscribables(ctx, s.Graph)
	if err != nil {
		return Removal{}, err
	}
	var known []string
	for _, sub := range all {
		known = append(known, sub.ID.String())
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return Removal{}, refuse("no such subscribable: %q%s", name, suggest.Hint(name, known))
		}
	}
	return Removal{Subscribables: slices.DeleteFunc(all, func(sub Subscribable) bool { return !slices.Contains(names, sub.ID.String()) })}, nil
}

// Remove deletes all or none. The engine then removes a template's instances, and the rows after their grace time.
func (a *Admin) Remove(ctx context.Context, r Removal) error {
	var writes []server.Write
	for _, v := range r.Views {
		writes = append(writes, server.Write{Collection: a.layout.ViewsCollection, Filter: byID(v.ID)})
	}
	for _, sub := range r.Subscribables {
		writes = append(writes, server.Write{Collection: view.SubscribablesCollection, Filter: byID(sub.ID)})
	}
	return a.transact(ctx, writes)
}
