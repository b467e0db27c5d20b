package admin

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner"
)

// Advice is an index that would help a view.
type Advice struct {
	planner.Index
	// Exists means that an index begins with its fields.
	Exists bool
}

// Call is the mongosh call that makes the index.
func (a Advice) Call() string {
	keys := make([]string, len(a.Fields))
	for i, field := range a.Fields {
		keys[i] = strconv.Quote(field) + ": 1"
	}
	return fmt.Sprintf("db.getCollection(%q).createIndex({%s})", a.Collection, strings.Join(keys, ", "))
}

// Explain returns a view's plan, and the indexes that it wants.
func (a *Admin) Explain(ctx context.Context, v *View) (planner.Explanation, []Advice, error) {
	if v.Plan == nil {
		return planner.Explanation{}, nil, refuse("%s: %w", v.Label(), faultOf(v))
	}
	advice, err := a.advise(ctx, []*View{v})
	return a.explain(v), advice, err
}

func (a *Admin) explain(v *View) planner.Explanation {
	if !v.isPartitioned() {
		return v.Plan.Explain("")
	}
	return v.Plan.Explain(a.layout.PartitionField)
}

func (v *View) isPartitioned() bool { return v.Template || !v.Partition.IsNone() }

// advise leaves out an index that a longer one makes needless.
func (a *Admin) advise(ctx context.Context, views []*View) (advice []Advice, err error) {
	var wanted []planner.Index
	explained := map[*planner.Plan]bool{}
	for _, v := range views {
		if v.Plan == nil || explained[v.Plan] {
			continue
		}
		explained[v.Plan] = true
		wanted = append(wanted, a.explain(v).Indexes...)
		source := v.Plan.Query.Collection
		isTarget := slices.ContainsFunc(v.Reads, func(upstream *View) bool { return upstream.Target == source })
		if v.isPartitioned() && !isTarget && !slices.Contains(a.shared, source) {
			wanted = append(wanted, planner.Index{Collection: source, Fields: []string{a.layout.PartitionField}, Reason: "to read one partition in a full run"})
		}
	}
	slices.SortStableFunc(wanted, func(x, y planner.Index) int { return len(y.Fields) - len(x.Fields) })
	existing := map[string][][]string{}
	for _, index := range wanted {
		serves := func(fields []string) bool {
			return len(fields) >= len(index.Fields) && slices.Equal(fields[:len(index.Fields)], index.Fields)
		}
		if slices.ContainsFunc(advice, func(other Advice) bool { return other.Collection == index.Collection && serves(other.Fields) }) {
			continue
		}
		if _, listed := existing[index.Collection]; !listed {
			if existing[index.Collection], err = a.indexes(ctx, index.Collection); err != nil {
				return nil, fmt.Errorf("list the indexes of %s: %w", index.Collection, err)
			}
		}
		advice = append(advice, Advice{index, slices.ContainsFunc(existing[index.Collection], serves)})
	}
	return advice, nil
}

// indexes returns the leading ordered fields of each index that covers the whole collection.
func (a *Admin) indexes(ctx context.Context, collection string) (all [][]string, err error) {
	var specs []struct {
		Key            bson.Raw
		Hidden, Sparse bool
		Partial        bson.Raw `bson:"partialFilterExpression"`
	}
	cursor, err := a.db.Collection(collection).Indexes().List(ctx)
	if err == nil {
		err = cursor.All(ctx, &specs)
	}
	for _, spec := range specs {
		var fields []string
		for field, kind := range raw.Fields(spec.Key) {
			if !kind.IsNumber() || spec.Hidden || spec.Sparse || spec.Partial != nil {
				break
			}
			fields = append(fields, field)
		}
		all = append(all, fields)
	}
	return all, err
}

func (a *Admin) createIndex(ctx context.Context, index planner.Index) error {
	var keys bson.D
	for _, field := range index.Fields {
		keys = append(keys, bson.E{Key: field, Value: 1})
	}
	_, err := a.db.Collection(index.Collection).Indexes().CreateOne(ctx, mongo.IndexModel{Keys: keys})
	return err
}
