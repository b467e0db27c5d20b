package actors

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/writer"
)

func TestTheLogNamesAnErrorAndQuotesNoDocument(t *testing.T) {
	db := mongotest.Database(t)
	_, err := db.Collection("orders").InsertOne(t.Context(), raw.D("n", "secret"))
	require.NoError(t, err)
	read := server.Read{Collection: "orders"}
	read.Pipeline = append(read.Pipeline, raw.Doc("$set", raw.D("n", raw.D("$toInt", "$n"))))
	_, err = read.All(t.Context(), db)
	require.ErrorContains(t, err, "secret")

	var log strings.Builder
	o := observer{logger: new(zerolog.New(&log))}
	o.log(&planner.View{}, writer.Result{Report: writer.Report{Outcome: writer.Errored, Err: fmt.Errorf("read: %w", err)}})
	require.Contains(t, log.String(), `server error [241] ConversionFailure","see":"actorview status"`)
	require.NotContains(t, log.String(), "secret")
}
