package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
)

const (
	ordersCollection = "orders"
	partitionField   = "_part"
	pastOrders       = 10_000 // of each shop

	statusPaid     = "paid"
	statusRefunded = "refunded"
)

// A shop is one tenant. Its name is its partition.
type shop struct {
	name     string
	products []product
	paid     []order // the orders that can still change
}

type product struct {
	name  string
	cents int64
}

type order struct {
	ID       bson.ObjectID `bson:"_id"`
	Shop     string        `bson:"_part"`
	Product  string        `bson:"product"`
	Quantity int64         `bson:"quantity"`
	Cents    int64         `bson:"cents"` // for one unit
	Status   string        `bson:"status"`
}

func newShops() []*shop {
	return []*shop{
		{name: "bakery", products: []product{{"bagel", 180}, {"baguette", 320}, {"brownie", 275}, {"scone", 240}}},
		{name: "cycles", products: []product{{"bell", 950}, {"chain", 2190}, {"lamp", 1475}, {"pump", 1820}}},
		{name: "garden", products: []product{{"fern", 1250}, {"gloves", 690}, {"seeds", 215}, {"trowel", 880}}},
	}
}

func (s *shop) newOrder() order {
	bought := s.products[rand.N(len(s.products))]
	return order{
		ID: bson.NewObjectID(), Shop: s.name, Status: statusPaid,
		Product: bought.name, Cents: bought.cents, Quantity: 1 + rand.N[int64](5),
	}
}

func (s *shop) storePastOrders(ctx context.Context, orders *mongo.Collection) error {
	for range pastOrders {
		s.paid = append(s.paid, s.newOrder())
	}
	_, err := orders.InsertMany(ctx, s.paid)
	return err
}

// A change is one write to the orders. Each alters the units sold of its product.
type change struct {
	verb    string
	detail  string
	product string
	write   mongo.WriteModel
}

// nextChange makes up what a customer does next.
func (s *shop) nextChange() change {
	roll := rand.N(10)
	if roll < 6 || len(s.paid) == 0 {
		placed := s.newOrder()
		s.paid = append(s.paid, placed)
		return change{"order", describe(placed), placed.Product, mongo.NewInsertOneModel().SetDocument(placed)}
	}

	i := rand.N(len(s.paid))
	picked := s.paid[i]
	byID := raw.D("_id", picked.ID)
	if roll < 8 {
		s.paid[i].Quantity++
		return change{"amend", "+1 " + picked.Product, picked.Product,
			mongo.NewUpdateOneModel().SetFilter(byID).SetUpdate(raw.D("$inc", raw.D("quantity", 1)))}
	}

	s.paid = slices.Delete(s.paid, i, i+1)
	if roll < 9 {
		return change{"refund", describe(picked), picked.Product,
			mongo.NewUpdateOneModel().SetFilter(byID).SetUpdate(raw.D("$set", raw.D("status", statusRefunded)))}
	}
	return change{"delete", describe(picked), picked.Product, mongo.NewDeleteOneModel().SetFilter(byID)}
}

func describe(o order) string { return fmt.Sprintf("%d × %s", o.Quantity, o.Product) }
