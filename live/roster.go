package live

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// rosterKey is a Via in a comparable form.
type rosterKey struct{ collection, on, user, match string }

// roster holds what one Via grants to the users who are subscribed.
type roster struct {
	key rosterKey
	via *Via
	// generation is the current one, if the collection is a view's target.
	generation bson.ObjectID
	// halted is the target of a view whose halt keeps the collection out of date, if any.
	halted string
	// pipeline gives the documents that count. It is nil until the first load.
	pipeline []bson.Raw

	users map[string]*grants
	// holders tells whose grant each document is, by its _id.
	holders  map[string]*grants
	unloaded []*grants
}

// grants is what a roster gives one user.
type grants struct {
	roster *roster
	user   bson.RawValue
	// values are the On of each document, by its _id.
	values  map[string]bson.RawValue
	members set[*member]
	// fault is why they could not be loaded.
	fault error
}

func (s *scope) rosterOf(via *Via) *roster {
	key := rosterKey{via.Collection, via.On, via.User, string(via.Match)}
	if s.rosters[key] == nil {
		s.rosters[key] = &roster{
			key: key, via: via, generation: s.viewOf(via.Collection).generation, halted: s.haltedBehind(via.Collection),
			users: map[string]*grants{}, holders: map[string]*grants{},
		}
	}
	return s.rosters[key]
}

// haltedBehind returns the target of a halted view that writes a collection, or
// that it is derived from. It is empty if there is none.
func (s *scope) haltedBehind(collection string) string {
	for found, i := []string{collection}, 0; i < len(found); i++ {
		v := s.viewOf(found[i])
		if v.isHalted() {
			return v.target
		}
		for _, source := range v.sources.list() {
			if !slices.Contains(found, source) {
				found = append(found, source)
			}
		}
	}
	return ""
}

// grantsOf returns a user's grants. New ones are empty until the next load.
func (r *roster) grantsOf(user bson.RawValue) *grants {
	key := value.Key(user)
	if r.users[key] == nil {
		r.users[key] = &grants{roster: r, user: user, values: map[string]bson.RawValue{}, members: set[*member]{}}
		r.unloaded = append(r.unloaded, r.users[key])
	}
	return r.users[key]
}

// namedIn returns the grants of the user that a document names, or nil.
func (r *roster) namedIn(doc bson.Raw) *grants {
	return r.users[value.Key(doc.Lookup(strings.Split(r.via.User, ".")...))]
}

func (r *roster) remove(g *grants) {
	if key := value.Key(g.user); r.users[key] == g {
		delete(r.users, key)
		for id := range g.values {
			delete(r.holders, id)
		}
	}
}

// noteMemberships forgets the grants of the users whose documents changed, so
// that settling reads them again. Only the server evaluates Match.
func (s *scope) noteMemberships(r *roster, events []event) {
	for _, e := range events {
		if e.collection != r.via.Collection {
			continue
		}
		s.forget(r.holders[value.Key(e.id)])
		if e.doc != nil && keyOfPartition(e.doc.Lookup(s.hub.config.Layout.PartitionField)) == s.key.partition {
			s.forget(r.namedIn(e.doc))
		}
	}
}

func (s *scope) forget(g *grants) {
	if g == nil {
		return
	}
	for m := range g.members {
		s.unsettle(m)
	}
	g.roster.remove(g)
}

func (s *scope) dropRoster(r *roster) {
	for _, g := range r.users {
		s.forget(g)
	}
	delete(s.rosters, r.key)
}

// loadGrants fills the new grants from the scope's snapshot. An error that will
// not pass becomes their fault.
func (s *scope) loadGrants(ctx context.Context, r *roster) error {
	unloaded := slices.DeleteFunc(r.unloaded, func(g *grants) bool { return len(g.members) == 0 })
	r.unloaded = nil
	for chunk := range slices.Chunk(unloaded, maxPerRead) {
		err := s.readGrants(ctx, r, chunk)
		if isPassing(err) {
			return err
		}
		for _, g := range chunk {
			g.fault = err
		}
	}
	return nil
}

func (s *scope) readGrants(ctx context.Context, r *roster, wanted []*grants) (err error) {
	if r.halted != "" {
		return fmt.Errorf("the via collection %s could miss a revocation, since the view of %s is errored, in a cycle or paused; see actorview status", r.via.Collection, r.halted)
	}
	if r.pipeline == nil {
		if r.pipeline, err = s.confine(ctx, r); err != nil {
			return err
		}
	}
	var users []bson.RawValue
	for _, g := range wanted {
		users = append(users, g.user)
	}
	ofUsers := raw.Doc("$match", raw.D(r.via.User, raw.D("$in", users)))
	read := server.Read{Collection: r.via.Collection, At: s.at, Pipeline: append([]bson.Raw{ofUsers}, r.pipeline...)}
	on := strings.Split(r.via.On, ".")
	return read.Each(ctx, s.hub.config.Database, func(doc bson.Raw) error {
		// The server also matches an array of users, which names nobody here.
		if g, v := r.namedIn(doc), doc.Lookup(on...); g != nil && isSelectable(v) {
			id := value.Key(doc.Lookup("_id"))
			g.values[id], r.holders[id] = bson.RawValue{Type: v.Type, Value: slices.Clone(v.Value)}, g
		}
		return nil
	})
}

// confine returns the stages that leave the documents which count: those of the
// partition that fit Match, and are neither tombstones nor rows of an old generation.
func (s *scope) confine(ctx context.Context, r *roster) ([]bson.Raw, error) {
	name, field := r.via.Collection, s.hub.config.Layout.PartitionField
	catalog, err := adhoc.LoadCatalog(ctx, s.hub.config.Database)
	if err != nil {
		return nil, err
	}
	if catalog[name].ViewOn != "" || catalog[name].TimeSeries || catalog[name].Capped {
		return nil, fmt.Errorf("the via collection %s is a MongoDB view, a time series or capped, so its changes cannot be followed; name a plain collection", name)
	}
	query, err := guard.Check([]string{name}, r.via.pipeline(), nil)
	if err != nil {
		return nil, err
	}
	current := raw.D(view.GenerationField, raw.D("$in", bson.A{nil, r.generation}))
	if s.partition.IsNone() { // The guard would let every partition through.
		current = append(current, bson.E{Key: field, Value: raw.D("$eq", nil, "$not", raw.D("$type", "array"))})
	}
	scoped := guard.Scope{PartitionField: field, Partition: s.partition}.Apply(name, query.Pipeline)
	return append([]bson.Raw{raw.Doc("$match", current)}, scoped...), nil
}
