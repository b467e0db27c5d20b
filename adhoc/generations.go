package adhoc

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

const targetField = "targetCollection"

// generations finds the sources that are targets of views whose rows the request
// can see, and those views' current generations. A view that has not run has none.
func (r Request) generations(ctx context.Context, db *mongo.Database, sources []string) (map[string][]bson.ObjectID, error) {
	filter := raw.D(targetField, raw.D("$in", sources))
	if !r.AllPartitions {
		filter = append(filter, bson.E{Key: "$or", Value: bson.A{
			raw.D(r.Layout.PartitionField, raw.D("$eq", r.Partition.Value())),
			raw.D(targetField, raw.D("$in", append([]string{}, r.Shared...))),
		}})
	}
	opts := options.Find().
		SetProjection(raw.D(targetField, 1, r.Layout.StatusField+".generation", 1)).
		SetCollation(&options.Collation{Locale: "simple"})

	var views []bson.Raw
	cursor, err := db.Collection(r.Layout.ViewsCollection).Find(ctx, filter, opts)
	if err == nil {
		err = cursor.All(ctx, &views)
	}
	if err != nil {
		return nil, fmt.Errorf("read the views in %s: %w", r.Layout.ViewsCollection, err)
	}

	generations := map[string][]bson.ObjectID{}
	for _, doc := range views {
		target, ok := doc.Lookup(targetField).StringValueOK()
		if !ok {
			continue
		}
		current := generations[target]
		if generation := r.Layout.ParseStatus(doc).Generation; !generation.IsZero() {
			current = append(current, generation)
		}
		generations[target] = current
	}
	return generations, nil
}
