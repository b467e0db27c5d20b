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
}

// Subscribables returns them all, by name.
func (a *Admin) Subscribables(ctx context.Context, g *Graph) (all []Subscribable, err error) {
	docs, err := server.Read{Collection: live.SubscribablesCollection, Pipeline: []bson.Raw{raw.Doc("$sort", raw.D("_id", 1))}}.All(ctx, a.db)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", live.SubscribablesCollection, err)
	}
	for _, doc := range docs {
		all = append(all, g.subscribable(doc))
	}
	return all, nil
}

func (g *Graph) subscribable(doc bson.Raw) Subscribable {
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
	if _, sub.Fault = live.ParseSubscribable(doc); sub.Fault == nil && len(sub.Views) == 0 {
		sub.Fault = fmt.Errorf("no view writes its targetCollection %q%s", sub.Target, suggest.Hint(sub.Target, targets))
	}
	return sub
}
