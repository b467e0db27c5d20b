package demo

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// A report is a pipeline that every shop keeps as a view. Its name is also its target.
type report struct {
	name     string
	source   string
	summary  string
	pipeline []bson.D
}

var sales = report{
	name:    "sales",
	source:  ordersCollection,
	summary: "units and revenue of each product, over the paid orders",
	pipeline: []bson.D{
		raw.D("$match", raw.D("status", statusPaid)),
		raw.D("$group", raw.D(
			"_id", "$product",
			"units", raw.D("$sum", "$quantity"),
			"cents", raw.D("$sum", raw.D("$multiply", bson.A{"$quantity", "$cents"})),
		)),
	},
}

// totalsKey is the key of the one row of totals.
const totalsKey = "all"

var totals = report{
	name:    "totals",
	source:  sales.name,
	summary: "the shop's units and revenue, over the rows of sales",
	pipeline: []bson.D{
		raw.D("$group", raw.D("_id", totalsKey, "units", raw.D("$sum", "$units"), "cents", raw.D("$sum", "$cents"))),
	},
}

var reports = []report{sales, totals}

// A row is one result of either report.
type row struct {
	Key   string `bson:"_id"`
	Units int64  `bson:"units"`
	Cents int64  `bson:"cents"`
}

// A shopView is one report of one shop.
type shopView struct {
	report
	shop string
	db   *mongo.Database
}

func (v shopView) id() view.ID { return view.Named(v.shop + "/" + v.name) }

func (v shopView) define(ctx context.Context) error {
	_, err := v.db.Collection(view.Layout{}.WithDefaults().ViewsCollection).InsertOne(ctx, raw.D(
		"_id", v.id().Value(),
		partitionField, v.shop,
		"collections", bson.A{v.source},
		"pipeline", v.pipeline,
		"targetCollection", v.name,
	))
	return err
}

// read returns the view's rows in the order of their keys, as an application would read them.
func (v shopView) read(ctx context.Context) ([]row, error) {
	stored, err := view.Reader{Database: v.db}.Read(ctx, v.id(), view.Query{Sort: raw.D("_id.id", 1)})
	if err != nil {
		return nil, err
	}
	defer stored.Close(ctx)
	if stored.Status.State == view.StateErrored {
		return nil, fmt.Errorf("view %s is errored: %s", v.id(), stored.Status.LastError)
	}
	var rows []row
	for stored.Next(ctx) {
		var r row
		if err := stored.Decode(&r); err != nil {
			return nil, err
		}
		rows = append(rows, r)
	}
	return rows, stored.Err()
}

// verify compares the view with the server's own result of its pipeline.
func (v shopView) verify(ctx context.Context) error {
	pipeline := slices.Concat(
		[]bson.D{raw.D("$match", raw.D(partitionField, v.shop))},
		v.pipeline,
		[]bson.D{raw.D("$sort", raw.D("_id", 1))},
	)
	cursor, err := v.db.Collection(v.source).Aggregate(ctx, pipeline)
	if err != nil {
		return err
	}
	var want []row
	if err := cursor.All(ctx, &want); err != nil {
		return err
	}
	got, err := v.read(ctx)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("view %s holds %v, but its pipeline gives %v", v.id(), got, want)
	}
	return err
}
