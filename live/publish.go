package live

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/changes"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// step takes a scope to a later cluster time.
type step struct {
	at bson.Timestamp
	// reset means that events were lost. Then views has all that concern the scope.
	reset bool
	// offers is nil if the subscribables did not change.
	offers offers
	// templated is the directory's, or nil if that did not change.
	templated map[string]int
	views     map[view.ID]viewState
	rows      []rowChange
	// reread means that rows is not given, so the rows of a view that committed must be read.
	reread bool
	// memberships are the events of via collections, of any partition.
	memberships []event
}

// offers holds the subscribables by name. Once a scope has it, it is never changed.
type offers map[string]*offer

type offer struct {
	Subscribable
	fault error
}

func (o offers) put(layout view.Layout, id bson.RawValue, doc bson.Raw, log *zerolog.Logger) {
	name, ok := id.StringValueOK()
	if !ok {
		return
	}
	if delete(o, name); doc == nil {
		return
	}
	parsed, err := ParseSubscribable(layout, doc)
	if err != nil {
		log.Warn().Str("subscribable", name).Err(err).Msg("the subscribable is malformed, and serves no rows")
	}
	o[name] = &offer{Subscribable: parsed, fault: err}
}

// publishAll cuts events into steps. Each commit of a view ends one, and so does
// each edit of a subscribable; changes of permission between those are merged.
// It stops early if it has closed the stream.
func (f *follower) publishAll(ctx context.Context, batch []changes.Event) error {
	var events []event
	ends := false
	for i, next := range batch {
		e := parseEvent(next)
		if e.isOfCatalog() {
			return fmt.Errorf("%w: a collection in use had the event %q", changes.ErrCannotResume, e.operation)
		}
		if e.collection != f.layout.EngineCollection() || f.watched.vias.has(e.collection) {
			events = append(events, e)
		}
		ends = ends || e.collection == f.layout.ViewsCollection || e.collection == view.SubscribablesCollection
		if last := i+1 == len(batch); !last && (!ends || batch[i+1].Time.Equal(e.time)) {
			continue
		}
		if err := f.readUpdated(ctx, events, e.time); err != nil {
			return err
		}
		f.frontier = e.time
		if redefined := f.publish(events); redefined {
			if f.widen(ctx); f.stream == nil {
				return nil
			}
		}
		events, ends = nil, false
	}
	return nil
}

// readUpdated gives each update its document as of a time.
func (f *follower) readUpdated(ctx context.Context, events []event, at bson.Timestamp) error {
	ids := map[string][]bson.RawValue{}
	for _, e := range events {
		if e.needsRead() {
			ids[e.collection] = append(ids[e.collection], e.id)
		}
	}
	for collection := range ids {
		docs := map[string]bson.Raw{}
		err := server.Read{Collection: collection, At: at}.EachByID(ctx, f.db, ids[collection], func(doc bson.Raw) error {
			docs[value.Key(doc.Lookup("_id"))] = slices.Clone(doc)
			return nil
		})
		if err != nil {
			return fmt.Errorf("read the changed documents of %s: %w", collection, err)
		}
		for i, e := range events {
			if e.needsRead() && e.collection == collection {
				events[i].doc = docs[value.Key(e.id)]
			}
		}
	}
	return nil
}

// round is the steps of all scopes to one time.
type round struct {
	at     bson.Timestamp
	reread bool
	steps  map[*scope]*step
}

func (r round) of(s *scope) *step {
	if r.steps[s] == nil {
		r.steps[s] = &step{at: r.at, reread: r.reread}
	}
	return r.steps[s]
}

func (r round) tell(id view.ID, v viewState) func(*scope) {
	return func(s *scope) {
		st := r.of(s)
		if st.views == nil {
			st.views = map[view.ID]viewState{}
		}
		st.views[id] = v
	}
}

// publish takes the scopes that the events concern to the frontier. It reports
// whether other collections may be in use now.
func (f *follower) publish(events []event) (redefined bool) {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	d, r := &f.hub.directory, round{at: f.frontier, reread: f.sharded, steps: map[*scope]*step{}}
	var memberships []event
	var edited offers
	for _, e := range events {
		switch e.collection {
		case f.layout.ViewsCollection:
			redefined = f.publishView(r, e) || redefined
		case view.SubscribablesCollection:
			if edited == nil {
				edited = maps.Clone(f.offers)
				f.offers, redefined = edited, true
			}
			edited.put(f.layout, e.id, e.doc, f.hub.config.Logger)
		}
		if f.watched.vias.has(e.collection) {
			memberships = append(memberships, e)
		}
	}
	for _, e := range events { // Only now is the audience of a moved view right.
		if f.watched.targets.has(e.collection) && !f.sharded {
			f.publishRow(r, parseRowChange(f.layout, e))
		}
	}
	if edited != nil || memberships != nil {
		for key, s := range d.scopes {
			if !key.isView() {
				r.of(s).offers, r.of(s).memberships = edited, memberships
			}
		}
	}
	for s, st := range r.steps {
		f.post(s, st)
	}
	return redefined
}

func (f *follower) publishView(r round, e event) (retargeted bool) {
	d, id := &f.hub.directory, view.IDOf(e.id)
	before, now := d.views[id], viewState{}
	if e.doc != nil {
		now = parseViewState(f.layout, e.doc)
	} else if e.status != nil && before.exists() {
		now = before.with(f.layout.ParseStatus(raw.Doc(f.layout.StatusField, e.status)))
	}
	if now == before { // A lease was renewed, or the pipeline edited.
		return false
	}
	d.watchers(before, r.tell(id, viewState{}))
	d.put(id, now)
	d.watchers(now, r.tell(id, now))
	if now.instancesTarget != before.instancesTarget {
		for _, s := range d.scopes {
			r.of(s).templated = d.templated
		}
	}
	return now.target != before.target && d.scopes[scopeKey{view: id}] != nil
}

func (f *follower) publishRow(r round, c rowChange) {
	if c.id.custom {
		for _, s := range f.hub.directory.scopes {
			r.of(s).rows = append(r.of(s).rows, c)
		}
		return
	}
	for s := range f.hub.directory.audience[c.id.partition] {
		r.of(s).rows = append(r.of(s).rows, c)
	}
}

// post never waits for a scope. One that is too far behind starts afresh.
func (f *follower) post(s *scope, st *step) {
	if s.mailbox.isFull() {
		f.reset(s)
	} else {
		s.mailbox.post(st)
	}
}

func (f *follower) reset(s *scope) {
	d := &f.hub.directory
	s.mailbox.restart(&step{at: f.frontier, reset: true, offers: f.offers, templated: d.templated, views: d.viewsOf(s.key)})
}

// publishReset replaces all that the directory knows.
func (f *follower) publishReset(views map[view.ID]viewState) {
	f.hub.mu.Lock()
	defer f.hub.mu.Unlock()
	d := &f.hub.directory
	for id := range d.views {
		d.put(id, viewState{})
	}
	for id, v := range views {
		d.put(id, v)
	}
	for _, s := range d.scopes {
		f.reset(s)
	}
}

// answer takes the scopes of the requests to the frontier, and admits the new subscriptions there.
func (f *follower) answer(requests []request) {
	h := f.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	joining := map[*scope][]*Subscription{}
	for _, r := range requests {
		sub := r.subscription
		if sub == nil {
			r.scope.mailbox.post(&step{at: f.frontier}, retryMessage{})
			continue
		}
		if sub.closed || h.ctx.Err() != nil {
			continue
		}
		s := h.directory.scopes[sub.key]
		if s == nil {
			s = startScope(h, sub.key, sub.demand.identity.Partition)
			h.directory.add(s)
			f.reset(s)
		}
		h.directory.admit(sub, s)
		joining[s] = append(joining[s], sub)
	}
	for s, subscriptions := range joining {
		s.mailbox.post(&step{at: f.frontier}, joinMessage(subscriptions))
	}
}
