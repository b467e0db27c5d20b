package admin

import (
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/suggest"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/view"
)

// PartitionText spells a partition as Select takes it: an ObjectId or a UUID as its bare digits.
func PartitionText(p view.Partition) string {
	v := p.Value()
	if id, ok := v.ObjectIDOK(); ok {
		return id.Hex()
	}
	if _, data, ok := v.BinaryOK(); ok {
		return uuid.UUID(data).String()
	}
	if v.IsNumber() {
		return strconv.FormatInt(v.AsInt64(), 10)
	}
	return p.String()
}

// Select returns the views with these names, or all if there are none. A
// template stands for its instances. With a partition, as PartitionText or
// mongosh spells it, it returns the views and instances of that partition.
func (g *Graph) Select(names []string, partition string) (selected []*View, err error) {
	isIn := func(v *View) bool { return v.Of == nil }
	if partition != "" {
		isIn = inPartition(partition)
	}
	named, found := map[string]bool{}, map[string]bool{}
	for _, name := range names {
		named[name] = true
	}
	for _, v := range g.Views {
		if (len(names) == 0 || named[v.Name]) && isIn(v) {
			selected, found[v.Name] = append(selected, v), true
		}
	}
	for _, name := range names {
		if !found[name] {
			return nil, g.notFound(name, partition)
		}
	}
	return selected, nil
}

func inPartition(text string) func(*View) bool {
	var typed view.Partition
	if v, err := viewfile.Value(text); err == nil && (v.Type == bson.TypeString || strings.ContainsAny(text, "({")) {
		typed, _ = view.PartitionOf(v) // None, if it is no partition.
	}
	return func(v *View) bool {
		return !v.Partition.IsNone() && (v.Partition.Equal(typed) || PartitionText(v.Partition) == text)
	}
}

func (g *Graph) notFound(name, partition string) error {
	var names []string
	for _, v := range g.Views {
		names = append(names, v.Name)
	}
	if names = slices.Compact(names); slices.Contains(names, name) {
		return refuse("%w: %q has none in the partition %s", view.ErrNotFound, name, partition)
	}
	return refuse("%w: %q%s", view.ErrNotFound, name, suggest.Hint(name, names))
}

// SelectOne is Select for a single view that has rows.
func (g *Graph) SelectOne(name, partition string) (*View, error) {
	views, err := g.Select([]string{name}, partition)
	switch {
	case err != nil:
		return nil, err
	case len(views) > 1:
		return nil, refuse("%q names both %s and %s; give the partition in quotes, or with its type, as in Int32(1)", name, views[0].ID, views[1].ID)
	case views[0].Template && len(views[0].Instances) == 0:
		return nil, refuse("%q is a template with no instance yet; the running engine makes one for each partition of its first source", name)
	case views[0].Template:
		return nil, refuse("%q is a template; name a partition, as in --partition %s", name, PartitionText(views[0].Instances[0].Partition))
	}
	return views[0], nil
}
