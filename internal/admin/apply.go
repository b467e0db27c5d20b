package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/view"
)

// Action is what applying a document does.
type Action string

// The actions.
const (
	Create    Action = "create"
	Update    Action = "update"
	Unchanged Action = "unchanged"
	// Skip is for an instance, as an export of the views collection has them.
	Skip Action = "skip"
)

// Change is one document of a file against what is stored.
type Change struct {
	ID     view.ID
	Source viewfile.Document
	// Subscribable means that it is not a view.
	Subscribable bool
	Action       Action
	// Before is nil for a new document. After keeps the status and the application's other fields.
	Before, After bson.Raw
	// View is the view as it would be.
	View *View
}

// Proposal is changes that have passed every check.
type Proposal struct {
	Changes []Change
	// Warnings are of what is allowed, but seldom meant.
	Warnings []string
}

// synonyms are other tools' words for a view's required fields.
var synonyms = map[string]string{
	"id": "_id", "name": "_id", "source": "collections", "sources": "collections", "viewOn": "collections", "from": "collections",
	"target": "targetCollection", "into": "targetCollection", "stages": "pipeline",
}

// Propose checks documents together with the stored views. A RefusedError lists every mistake.
func (a *Admin) Propose(ctx context.Context, s *Survey, docs []viewfile.Document) (Proposal, error) {
	subscribables, err := a.Subscribables(ctx, s.Graph)
	if err != nil {
		return Proposal{}, err
	}
	type key struct {
		subscribable bool
		id           string
	}
	stored, first := map[key]bson.Raw{}, map[key]viewfile.Document{}
	for _, v := range s.Views {
		stored[key{false, value.Key(v.ID.Value())}] = v.Document
	}
	for _, sub := range subscribables {
		stored[key{true, value.Key(sub.ID.Value())}] = sub.Document
	}
	var p Proposal
	var mistakes []error
	for _, doc := range docs {
		c := Change{Source: doc.Without(a.layout.StatusField), Subscribable: !doc.Has("pipeline") && (doc.Has("allow") || doc.Has("params"))}
		if err := a.checkFields(c); err != nil {
			mistakes = append(mistakes, err)
			continue
		}
		k := key{c.Subscribable, value.Key(doc.Fields.Lookup("_id"))}
		a.compare(&c, stored[k])
		if other, repeated := first[k]; repeated {
			mistakes = append(mistakes, c.mistake(fmt.Errorf("it is also defined at %s; remove one", other.Where())))
			continue
		}
		first[k], p.Changes = doc, append(p.Changes, c)
	}
	faults, err := a.check(ctx, s, &p)
	if mistakes = append(mistakes, faults...); err == nil && len(mistakes) > 0 {
		err = RefusedError{errors.Join(mistakes...)}
	}
	return p, err
}

func (c Change) mistake(err error) error {
	return fmt.Errorf("%s: %s: %w", c.Source.Where(), c.ID, err)
}

// definingFields are those that the file alone decides.
func (a *Admin) definingFields(c Change) []string {
	if c.Subscribable {
		return subscribableFields
	}
	return a.layout.DefinitionFields()
}

func (a *Admin) checkFields(c Change) error {
	known, words := append([]string{"_id"}, a.definingFields(c)...), synonyms
	if !c.Source.Has("partitioning") {
		words = maps.Clone(synonyms)
		words["partition"] = a.layout.PartitionField
	}
	if err := c.Source.Misspellings(known, words); err != nil {
		return err
	}
	switch id := c.Source.Fields.Lookup("_id"); id.Type {
	case 0, bson.TypeNull, bson.TypeUndefined, bson.TypeArray, bson.TypeRegex:
		return fmt.Errorf("%s: the document has no name; give it one as _id", c.Source.Where())
	}
	return nil
}

// compare sets what the change does. A pause is an operator's doing, so it lasts unless the file speaks of it.
func (a *Admin) compare(c *Change, stored bson.Raw) {
	given := c.Source.Fields
	c.ID, c.Before, c.After, c.Action = view.IDOf(given.Lookup("_id")), stored, given, Create
	if stored != nil {
		defining := a.definingFields(*c)
		var after bson.D
		for name, v := range raw.Fields(stored) {
			if name != "_id" && c.Source.Has(name) {
				v = given.Lookup(name)
			} else if name != "paused" && slices.Contains(defining, name) {
				continue
			}
			after = append(after, bson.E{Key: name, Value: v})
		}
		for name, v := range raw.Fields(given) {
			if stored.Lookup(name).IsZero() {
				after = append(after, bson.E{Key: name, Value: v})
			}
		}
		if c.ID, c.After, c.Action = view.IDOf(stored.Lookup("_id")), raw.Encode(after), Update; slices.Equal(c.After, stored) {
			c.Action = Unchanged
		}
	}
	if _, _, isInstance := c.ID.Template(); isInstance && c.Source.Has("instanceOf") {
		c.Action = Skip
	}
}

// Apply stores all of the changes or none, provided that no one has redefined those views since the survey.
func (a *Admin) Apply(ctx context.Context, p Proposal) error {
	var writes []server.Write
	for _, c := range p.Changes {
		collection := a.layout.ViewsCollection
		if c.Subscribable {
			collection = view.SubscribablesCollection
		}
		switch c.Action {
		case Create:
			writes = append(writes, server.Write{Collection: collection, Document: c.After})
		case Update:
			writes = append(writes, server.Write{Collection: collection, Filter: a.asBefore(c), Document: c.update()})
		case Unchanged, Skip:
		}
	}
	return a.transact(ctx, writes)
}

func (a *Admin) asBefore(c Change) bson.Raw {
	var same bson.A
	for _, name := range a.definingFields(c) {
		was := c.Before.Lookup(name)
		if was.IsZero() || was.Type == bson.TypeUndefined {
			was = raw.Null
		}
		same = append(same, raw.D("$eq", bson.A{raw.D("$ifNull", bson.A{"$" + name, nil}), raw.Literal(was)}))
	}
	return raw.Doc("_id", raw.D("$eq", c.ID.Value()), "$expr", raw.D("$and", same))
}

// update touches only the fields that differ, so the status and the application's own writes are safe.
func (c Change) update() bson.Raw {
	set, unset := bson.D{}, bson.D{}
	for name, v := range raw.Fields(c.After) {
		if !v.Equal(c.Before.Lookup(name)) {
			set = append(set, bson.E{Key: name, Value: v})
		}
	}
	for name := range raw.Fields(c.Before) {
		if c.After.Lookup(name).IsZero() {
			unset = append(unset, bson.E{Key: name, Value: true})
		}
	}
	return raw.Doc("$set", set, "$unset", unset)
}
