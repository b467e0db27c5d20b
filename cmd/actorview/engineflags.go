package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// engineFlags are the options of actors.Config that need no Go code. Each flag
// is named after its field: --max-delay sets MaxDelay.
type engineFlags struct {
	given          actors.Config
	storageSources collectionNames
	sharedSources  collectionNames
}

func (e *engineFlags) register(flags *pflag.FlagSet) {
	c, layout := &e.given, view.Layout{}.WithDefaults()

	flags.StringVar(&c.Layout.ViewsCollection, "views-collection", layout.ViewsCollection,
		"`name` of the collection that holds the views")
	flags.StringVar(&c.Layout.PartitionField, "partition-field", layout.PartitionField,
		"`name` of the field that gives a document's partition")
	flags.StringVar(&c.Layout.StatusField, "status-field", layout.StatusField,
		"`name` of the field of a view that holds its status")
	flags.Var(&e.storageSources, "storage-sources",
		"sources whose ids are the partition, U+001F and the item's id")
	flags.Var(&e.sharedSources, "shared-sources",
		"sources that every partition reads whole")

	flags.Var(durationValue(&c.Debounce, actors.DefaultDebounce), "debounce",
		"pause that ends a burst of changes")
	flags.Var(durationValue(&c.MaxDelay, actors.DefaultMaxDelay), "max-delay",
		"longest that a steady flow of changes postpones a pass")
	flags.Var(countValue(&c.MaxTransactionRows, actors.DefaultMaxTransactionRows), "max-transaction-rows",
		"most rows changed in place; more make a new generation")
	flags.Var(countValue(&c.MaxConcurrentRuns, actors.DefaultMaxConcurrentRuns), "max-concurrent-runs",
		"full runs at once")
	flags.Var(durationValue(&c.GenerationGrace, actors.DefaultGenerationGrace), "generation-grace",
		"how long replaced rows stay for readers")
	flags.Var(durationValue(&c.PassLease, actors.DefaultPassLease), "pass-lease",
		"how long a dead process can hold a view")
	flags.Var(countValue(&c.MaxRows, actors.DefaultMaxRows), "max-rows",
		"most rows of one view")
	flags.Var(durationValue(&c.MaxTime, actors.DefaultMaxTime), "max-time",
		"most time that one run may spend reading its result")
	flags.Var(durationValue(&c.Rewatch, actors.DefaultRewatch), "rewatch",
		"first wait before a failed change stream opens again")
	flags.Var(sizeValue(&c.StateBudget, actors.DefaultStateBudget), "state-budget",
		"memory for the group state of all views")
}

// config returns a valid config for db, or an error in the words of the command line.
func (e *engineFlags) config(db *mongo.Database) (actors.Config, error) {
	config := e.given
	config.Database = db
	config.SharedSources = e.sharedSources
	config.StorageSources = map[string]router.StorageMapping{}
	for _, name := range e.storageSources {
		config.StorageSources[name] = router.SamePartition
	}
	if err := config.Validate(); err != nil {
		return actors.Config{}, namingFlags(err)
	}
	return config, nil
}

// namingFlags rewords an error of Config.Validate that starts with an option,
// as "MaxDelay" or as "partition field", to name its flag and its variable.
func namingFlags(invalid error) error {
	message := strings.TrimPrefix(invalid.Error(), "config: ")
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(engineFlags).register(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, separator := range []string{"", " "} {
			option := strings.ReplaceAll(flag.Name, "-", separator)
			if strings.HasPrefix(strings.ToLower(message), option) {
				message = fmt.Sprintf("--%s (%s)%s", flag.Name, variableFor(flag.Name), message[len(option):])
			}
		}
	})
	return errors.New(message)
}
