package planner

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func planWindow(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	key := field(spec, "partitionBy")
	if key.IsZero() {
		key = raw.Null
	}
	next, err := d.rescan(key, stage)
	return next, "the server evaluates the changed window partitions again", err
}
