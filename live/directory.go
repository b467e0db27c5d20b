package live

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// partitionKey is the same for partitions that the server takes as equal.
type partitionKey string

func keyOfPartition(v bson.RawValue) partitionKey { return partitionKey(value.Key(v)) }

func keyOf(p view.Partition) partitionKey { return keyOfPartition(p.Value()) }

// shelf says where the current rows of a view are. The zero generation has none.
type shelf struct {
	view       view.ID
	target     string
	partition  view.Partition
	generation bson.ObjectID
}

// viewState is what subscriptions need to know of a view. It is the zero value
// for one that does not exist.
type viewState struct {
	shelf
	regime
	seq      int64
	template bool
	// instancesTarget is the target of a template's instances.
	instancesTarget string
}

// regime is how a view is kept. When it changes, the writer may forget the values that it held.
type regime struct {
	state view.State
	// toPause is what the definition asks for, and paused what the engine has done.
	toPause, paused bool
	// definition is the hash of the one that gave the rows.
	definition string
	sources    names
	// churn are the fields of coalesce and volatile, and hold is the interval of the latter.
	churn names
	hold  time.Duration
}

// isHalted reports whether the rows may lag behind the sources without bound.
func (r regime) isHalted() bool {
	return r.toPause || r.paused || r.state == view.StateErrored || r.state == view.StateCycle
}

// names is a list in a comparable form.
type names string

func (n names) with(name string) names { return n + names(name) + "\x00" }

func (n names) list() []string {
	return strings.FieldsFunc(string(n), func(r rune) bool { return r == 0 })
}

func (v viewState) exists() bool { return v.state != "" }

// isPlaced is false for a template, and for a view with no valid partition or target.
func (v viewState) isPlaced() bool { return v.target != "" }

func parseViewState(layout view.Layout, doc bson.Raw) viewState {
	d, _ := layout.ParseDefinition(doc) // A malformed view keeps its last good rows.
	v := viewState{shelf: shelf{view: d.ID}, template: d.Template}
	if d.Template {
		v.instancesTarget = d.Target
	} else {
		v.target, v.partition = d.Target, d.Partition
	}
	v.toPause, v.hold = d.Paused, view.DefaultHold
	for _, source := range d.Collections {
		v.sources = v.sources.with(source)
	}
	for _, c := range d.Churn {
		if v.churn = v.churn.with(c.Path); c.Volatile {
			v.hold = c.Hold
		}
	}
	return v.with(layout.ParseStatus(doc))
}

func (v viewState) with(status view.Status) viewState {
	v.state, v.seq = cmp.Or(status.State, StatePending), status.Seq
	v.paused, v.definition = status.Paused, status.Definition
	if v.isPlaced() {
		v.generation = status.Generation
	}
	return v
}

// scopeKey names a scope: that of one view, for subscribers in Go, or that of a
// partition, for the clients of subscribables.
type scopeKey struct {
	view      view.ID
	partition partitionKey
	// global adds the views with no partition.
	global bool
}

func (k scopeKey) isView() bool { return k.partition == "" }

type set[T comparable] map[T]struct{}

// multimap has no empty set.
type multimap[K, V comparable] map[K]set[V]

func (m multimap[K, V]) add(key K, v V) {
	if m[key] == nil {
		m[key] = set[V]{}
	}
	m[key][v] = struct{}{}
}

func (m multimap[K, V]) remove(key K, v V) {
	if delete(m[key], v); len(m[key]) == 0 {
		delete(m, key)
	}
}

// directory knows every view as of the follower's frontier, and which scopes it concerns.
type directory struct {
	views       map[view.ID]viewState
	byPartition multimap[partitionKey, view.ID]
	scopes      map[scopeKey]*scope
	// audience lists the scopes that want the rows of a partition.
	audience multimap[partitionKey, *scope]
	// wanted counts the subscriptions of each name. That includes a name with no
	// subscribable, since one may appear before the scope gets to refuse it.
	wanted map[string]int
	// templated counts the templates of each target. Scopes share it, so it is replaced and never changed.
	templated map[string]int
}

func newDirectory() directory {
	return directory{
		views: map[view.ID]viewState{}, byPartition: multimap[partitionKey, view.ID]{},
		scopes: map[scopeKey]*scope{}, audience: multimap[partitionKey, *scope]{}, wanted: map[string]int{},
		templated: map[string]int{},
	}
}

// put records a view's new state, which is the zero value if it was deleted.
func (d *directory) put(id view.ID, now viewState) {
	before := d.views[id]
	if d.views[id] = now; !now.exists() {
		delete(d.views, id)
	}
	if before.instancesTarget != now.instancesTarget {
		d.templated = maps.Clone(d.templated)
		d.templated[before.instancesTarget]--
		d.templated[now.instancesTarget]++
		maps.DeleteFunc(d.templated, func(target string, count int) bool { return target == "" || count == 0 })
	}
	if before.isPlaced() == now.isPlaced() && before.partition == now.partition {
		return
	}
	own := d.scopes[scopeKey{view: id}]
	if before.isPlaced() {
		d.byPartition.remove(keyOf(before.partition), id)
		d.audience.remove(keyOf(before.partition), own)
	}
	if now.isPlaced() {
		if d.byPartition.add(keyOf(now.partition), id); own != nil {
			d.audience.add(keyOf(now.partition), own)
		}
	}
}

// partitionsOf lists the partitions whose rows a scope wants.
func (d *directory) partitionsOf(key scopeKey) []partitionKey {
	switch v := d.views[key.view]; {
	case key.global:
		return slices.Compact([]partitionKey{key.partition, keyOf(view.NoPartition)})
	case !key.isView():
		return []partitionKey{key.partition}
	case v.isPlaced():
		return []partitionKey{keyOf(v.partition)}
	}
	return nil
}

// viewsOf returns all the views that concern a scope.
func (d *directory) viewsOf(key scopeKey) map[view.ID]viewState {
	if key.isView() {
		return map[view.ID]viewState{key.view: d.views[key.view]}
	}
	views := map[view.ID]viewState{}
	for _, partition := range d.partitionsOf(key) {
		for id := range d.byPartition[partition] {
			views[id] = d.views[id]
		}
	}
	return views
}

// watchers visits the scopes that a view concerns while it is in that state.
func (d *directory) watchers(v viewState, visit func(*scope)) {
	if own := d.scopes[scopeKey{view: v.view}]; own != nil && v.exists() {
		visit(own)
	}
	if !v.isPlaced() {
		return
	}
	for s := range d.audience[keyOf(v.partition)] {
		if !s.key.isView() {
			visit(s)
		}
	}
}

func (d *directory) add(s *scope) {
	d.scopes[s.key] = s
	for _, partition := range d.partitionsOf(s.key) {
		d.audience.add(partition, s)
	}
}

func (d *directory) admit(sub *Subscription, s *scope) {
	sub.scope = s
	s.admitted++
	d.wanted[sub.demand.name]++
}

// release counts a subscription out of its scope. The last one ends the scope.
func (d *directory) release(sub *Subscription) {
	s, name := sub.scope, sub.demand.name
	if d.wanted[name]--; d.wanted[name] == 0 {
		delete(d.wanted, name)
	}
	if s.admitted--; s.admitted > 0 {
		return
	}
	s.stop()
	delete(d.scopes, s.key)
	for _, partition := range d.partitionsOf(s.key) {
		d.audience.remove(partition, s)
	}
}
