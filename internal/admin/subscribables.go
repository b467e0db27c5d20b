package admin

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/suggest"
	"github.com/actorview/actorview/live"
	"github.com/actorview/actorview/view"
)

var subscribableFields = []string{"targetCollection", "params", "allow"}

// Subscribable is a stored subscribable.
type Subscribable struct {
	ID       view.ID
	Document bson.Raw
	Target   string
	// Views write the target. A template stands for its instances.
	Views []*View
	// Fault is why it serves nothing.
	Fault error

	vias []*live.Via
}

// Subscribables returns them all, by name.
func (a *Admin) Subscribables(ctx context.Context, g *Graph) (all []Subscribable, err error) {
	docs, err := server.Read{Collection: view.SubscribablesCollection, Pipeline: []bson.Raw{raw.Doc("$sort", raw.D("_id", 1))}}.All(ctx, a.db)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", view.SubscribablesCollection, err)
	}
	for _, doc := range docs {
		sub, err := a.subscribable(ctx, g, doc)
		if err != nil {
			return nil, err
		}
		all = append(all, sub)
	}
	return all, nil
}

// subscribable gives an error only if it cannot tell whether the document has a fault.
func (a *Admin) subscribable(ctx context.Context, g *Graph, doc bson.Raw) (Subscribable, error) {
	sub := Subscribable{ID: view.IDOf(doc.Lookup("_id")), Document: doc}
	sub.Target, _ = doc.Lookup("targetCollection").StringValueOK()
	var targets []string
	for _, v := range g.Views {
		if v.Of == nil {
			if targets = append(targets, v.Target); v.Target == sub.Target && v.Target != "" {
				sub.Views = append(sub.Views, v)
			}
		}
	}
	var parsed live.Subscribable
	if parsed, sub.Fault = live.ParseSubscribable(a.layout, doc); sub.Fault == nil && len(sub.Views) == 0 {
		sub.Fault = fmt.Errorf("no view writes its targetCollection %q%s", sub.Target, suggest.Hint(sub.Target, targets))
	}
	if sub.Fault == nil {
		sub.Fault = parsed.CheckChurn(heldPaths(sub.Views))
	}
	for i, rule := range parsed.Allow {
		if rule.Via == nil || sub.Fault != nil {
			continue
		}
		sub.vias = append(sub.vias, rule.Via)
		if err := a.tryVia(ctx, g, rule.Via); isInconclusive(ctx, err) {
			return sub, err
		} else if err != nil {
			sub.Fault = fmt.Errorf("allow.%d.via: %w", i, err)
		}
	}
	return sub, nil
}

func heldPaths(views []*View) (paths []string) {
	for _, v := range views {
		for _, churn := range v.Churn {
			paths = append(paths, churn.Path)
		}
	}
	return paths
}

func (a *Admin) tryVia(ctx context.Context, g *Graph, via *live.Via) error {
	if c := g.catalog[via.Collection]; c.ViewOn != "" || c.TimeSeries || c.Capped {
		return fmt.Errorf("%q is a MongoDB view, a time series or capped, so its changes cannot be followed; name a plain collection", via.Collection)
	}
	return a.parseOnServer(ctx, "match", server.Read{Collection: via.Collection, Pipeline: []bson.Raw{raw.Doc("$match", via.Match)}})
}
