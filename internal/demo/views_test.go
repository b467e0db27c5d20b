package demo

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
)

func TestMain(m *testing.M) { mongotest.Main(m) }

func TestVerifyNoticesAStaleView(t *testing.T) {
	db := mongotest.Database(t)
	require.NoError(t, Run(t.Context(), db, Options{Duration: time.Millisecond, Out: io.Discard}))
	bakerySales := shopView{report: sales, shop: "bakery", db: db}
	require.NoError(t, bakerySales.verify(t.Context()))

	_, err := db.Collection(ordersCollection).DeleteOne(t.Context(), raw.D(partitionField, "bakery", "status", statusPaid))
	require.NoError(t, err)

	require.ErrorContains(t, bakerySales.verify(t.Context()), "view bakery/sales holds")
}
