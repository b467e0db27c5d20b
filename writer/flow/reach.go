package flow

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
)

var errReachesEverything = errors.New("a joined collection changed, and no key tells which documents join it")

// reach selects the inputs of a segment whose joins may have changed. It may select too many.
type reach struct {
	everything bool
	probes     []probe
	searches   []search
}

// probe selects the documents with one of the keys at a stored path.
type probe struct {
	path string
	keys *keySet
}

func (r reach) isEmpty() bool { return !r.everything && len(r.probes) == 0 && len(r.searches) == 0 }

func (r reach) meets(doc bson.Raw) bool {
	return r.everything || slices.ContainsFunc(r.probes, func(p probe) bool { return p.keys.meets(doc, p.path) })
}

// reach follows changed documents back through the joins, last to first, since
// a join's key can come from the documents of an earlier one.
func (s *step) reach(ctx context.Context, joins []planner.Join) (reach, error) {
	var reached reach
	hops := make([][]probe, len(joins))
	for i, join := range slices.Backward(joins) {
		inner, err := s.reach(ctx, join.Nested)
		if err != nil {
			return reach{}, err
		}
		inner.probes = append(inner.probes, hops[i]...)
		if inner.isEmpty() && len(s.changed.Sources[join.From]) == 0 {
			continue
		}
		if inner.everything || join.From == "" || join.ForeignPath == "" {
			return reach{everything: true}, nil
		}
		keys, err := s.foreignKeys(ctx, join, inner)
		if err != nil {
			return reach{}, err
		}
		origin := join.Origin
		stored := origin.Path != "" && (!origin.Indirect || !keys.null)
		switch {
		case keys.isEmpty():
		case stored && origin.Join == planner.FromInput:
			reached.probes = append(reached.probes, probe{origin.Path, keys})
		case stored:
			hops[origin.Join] = append(hops[origin.Join], probe{origin.Path, keys})
		case join.Search != nil:
			reached.searches = append(reached.searches, search{&joins[i], keys})
		default:
			return reach{everything: true}, nil
		}
	}
	return reached, nil
}

// foreignKeys returns the old and new keys of the join's changed documents,
// and the keys of those that its own joins reach.
func (s *step) foreignKeys(ctx context.Context, join planner.Join, inner reach) (*keySet, error) {
	keys := &keySet{}
	add := func(doc bson.Raw) error {
		if keys.add(doc, join.ForeignPath); len(keys.values) > s.limit {
			return ErrCostly
		}
		return nil
	}
	keyStages := join.ForeignStages
	if keyStages == nil {
		keyStages = projectTop(join.ForeignPath)
	}
	stages := s.scope.Apply(join.From, keyStages)
	changed, err := s.readChanged(ctx, join.From, stages, s.changed.Sources[join.From])
	if err != nil {
		return nil, err
	}
	for _, doc := range slices.Concat(changed.Removed, changed.Added) {
		if err := add(doc); err != nil {
			return nil, err
		}
	}
	var found []bson.RawValue
	err = s.search(ctx, join.From, inner.searches, func(id bson.RawValue) error {
		if found = append(found, bson.RawValue{Type: id.Type, Value: slices.Clone(id.Value)}); len(found) > s.limit {
			return ErrCostly
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if err := (server.Read{Collection: join.From, Pipeline: stages, At: s.to}).EachByID(ctx, s.db, found, add); err != nil {
		return nil, err
	}
	return keys, s.probe(ctx, join.From, inner.probes, keyStages, add)
}

// probe runs stages on the documents that any of the probes selects.
func (s *step) probe(ctx context.Context, collection string, probes []probe, stages []bson.Raw, visit func(bson.Raw) error) error {
	for _, p := range probes {
		pipeline := s.scope.Apply(collection, slices.Concat([]bson.Raw{p.keys.match(p.path)}, stages))
		if err := (server.Read{Collection: collection, Pipeline: pipeline, At: s.to}).Each(ctx, s.db, visit); err != nil {
			return err
		}
	}
	return nil
}

func projectTop(path string) []bson.Raw {
	top, _, _ := strings.Cut(path, ".")
	return []bson.Raw{raw.Doc("$project", raw.D(top, true))}
}
