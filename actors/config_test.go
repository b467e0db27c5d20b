package actors_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

func TestValidateNamesTheFieldAndItsLimit(t *testing.T) {
	require.EqualError(t, actors.Config{}.Validate(), "config: Database is required")
	for want, config := range map[string]actors.Config{
		"Debounce is -1ns, and must be at least 0s":          {Debounce: -1},
		"MaxDelay is -1ns, and must be at least 2ms":         {MaxDelay: -1},
		"MaxTransactionRows is -1, and must be at least 1":   {MaxTransactionRows: -1},
		"MaxConcurrentRuns is -1, and must be at least 1":    {MaxConcurrentRuns: -1},
		"GenerationGrace is 60ns, and must be at least 1ms":  {GenerationGrace: 60},
		"PassLease is 99ms, and must be at least 100ms":      {PassLease: 99 * time.Millisecond},
		"MaxRows is -1, and must be at least 1":              {MaxRows: -1},
		"MaxTime is 600ns, and must be at least 1ms":         {MaxTime: 600},
		"Rewatch is -1s, and must be at least 1ms":           {Rewatch: -time.Second},
		"StateBudget is -1, and must be at least 1":          {StateBudget: -1},
		`StorageSources has no mapping for "items"`:          {StorageSources: map[string]router.StorageMapping{"items": nil}},
		"SharedSources: a collection's name cannot be empty": {SharedSources: []string{""}},
		`partition field: "org.id" must be a top-level`:      {Layout: view.Layout{PartitionField: "org.id"}},
	} {
		config.Database = &mongo.Database{}
		require.ErrorContains(t, config.Validate(), want)
		_, err := actors.Start(t.Context(), config)
		require.ErrorContains(t, err, want)
	}
}

func TestADefaultGivesWayToTheOtherDelay(t *testing.T) {
	for _, config := range []actors.Config{{}, {Debounce: time.Hour}, {MaxDelay: time.Microsecond}} {
		config.Database = &mongo.Database{}
		require.NoError(t, config.Validate())
	}
}
