package adhoc

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
)

// LoadCatalog describes a database's collections for [guard.Check], with one
// listCollections command. Plain collections are left out.
func LoadCatalog(ctx context.Context, db *mongo.Database) (guard.Catalog, error) {
	special := raw.D(
		"name", raw.D("$not", bson.Regex{Pattern: `^system\.`}),
		"$or", bson.A{
			raw.D("type", raw.D("$ne", "collection")),
			raw.D("options.capped", true),
			raw.D("options.changeStreamPreAndPostImages.enabled", true),
			raw.D("options.collation", raw.D("$exists", true)),
		},
	)
	var listed []struct {
		Name    string `bson:"name"`
		Type    string `bson:"type"`
		Options struct {
			Capped    bool                   `bson:"capped"`
			Collation bson.Raw               `bson:"collation"`
			ViewOn    string                 `bson:"viewOn"`
			Pipeline  []bson.Raw             `bson:"pipeline"`
			Images    struct{ Enabled bool } `bson:"changeStreamPreAndPostImages"`
		} `bson:"options"`
	}
	cursor, err := db.ListCollections(ctx, special)
	if err == nil {
		err = cursor.All(ctx, &listed)
	}
	if err != nil {
		return nil, fmt.Errorf("list the collections of %s: %w", db.Name(), err)
	}

	catalog := make(guard.Catalog, len(listed))
	for _, c := range listed {
		catalog[c.Name] = guard.Collection{
			TimeSeries: c.Type == "timeseries",
			Capped:     c.Options.Capped,
			PreImages:  c.Options.Images.Enabled,
			Collation:  c.Options.Collation,
			ViewOn:     c.Options.ViewOn,
			Pipeline:   c.Options.Pipeline,
		}
	}
	return catalog, nil
}
