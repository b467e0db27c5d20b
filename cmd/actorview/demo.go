package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/demo"
	"github.com/actorview/actorview/internal/mongod"
)

const (
	defaultDemoDuration = 10 * time.Second
	demoDropTimeout     = 30 * time.Second
)

type demoCommand struct {
	uri         string
	duration    time.Duration
	page        string
	observation observation
}

func newDemoCommand() *cobra.Command {
	d := &demoCommand{duration: defaultDemoDuration}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch views follow the orders of a few shops",
		Long: `Start a throwaway MongoDB, fill it with the orders of a few shops, and show
their chained views changing as more orders arrive. Nothing is left behind.

The server is the mongod that ` + mongod.BinaryVariable + ` names, or the one on PATH.
Without either, one is installed into the user's cache with micromamba, mamba
or conda. The demo ignores ACTORVIEW_URI: it writes only where --uri says.`,
		Example: `  actorview demo
  actorview demo --uri mongodb://localhost --duration 1m
  actorview demo --http localhost:8080 --duration 10m`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A closed terminal or pipe would otherwise end the process before it cleans up.
			ctx, stop := signal.NotifyContext(untilSignal(cmd.Context()), syscall.SIGHUP, syscall.SIGPIPE)
			defer stop()
			return d.run(ctx)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&d.uri, "uri", "", "`URI` of a replica set to use, in a new database that is dropped at the end")
	flags.Var(durationValue(&d.duration, d.duration), "duration", "how long orders arrive")
	flags.StringVar(&d.page, "live", demo.DefaultPageAddress, "`address` of the page that follows the views")
	flags.StringVar(&d.observation.access.Address, "http", "", "serve the inspector at this loopback `address`, such as localhost:8080")
	return cmd
}

func (d *demoCommand) run(ctx context.Context) error {
	if access := d.observation.access; access.Address != "" {
		if access.Validate() != nil {
			return errors.New("the demo's --http must be HOST:PORT on loopback, such as localhost:8080")
		}
		if err := d.observation.open(ctx); err != nil {
			return err
		}
		defer d.observation.close()
	}
	var err error
	if d.uri == "" {
		err = d.onThrowawayServer(ctx)
	} else {
		err = d.inNewDatabase(ctx, d.uri)
	}
	if err == nil || errors.Is(err, errInvalidURI) {
		return err
	}
	return failure{error: err}
}

func (d *demoCommand) onThrowawayServer(ctx context.Context) error {
	fmt.Println("Starting a throwaway MongoDB.")
	server, err := mongod.Start(ctx, mongod.Options{ClassicEngine: true, Progress: os.Stderr})
	if err != nil {
		return unlessInterrupted(ctx, err)
	}
	err = d.inNewDatabase(ctx, server.URI())
	if stopErr := server.Stop(); stopErr != nil {
		return errors.Join(err, fmt.Errorf("remove the throwaway server's data: %w", stopErr))
	}
	fmt.Println("Stopped the server and removed its data.")
	return err
}

func (d *demoCommand) inNewDatabase(ctx context.Context, uri string) error {
	conn, err := newConnection(uri, d.observation.clientOptions())
	if err != nil {
		return err
	}
	defer conn.close()
	if err := conn.reach(ctx, defaultConnectTimeout); err != nil {
		return unlessInterrupted(ctx, err)
	}

	db := conn.client.Database("actorview_demo_" + bson.NewObjectID().Hex())
	fmt.Printf("Using the new database %s at %s.\n", db.Name(), conn.hosts())
	err = demo.Run(ctx, db, demo.Options{Start: d.start, Duration: d.duration, Out: os.Stdout, Color: takesColor(os.Stdout), PageAddress: d.page})
	if isUnauthorized(err) { // it could write nothing, and can drop nothing
		return errors.New("the demo needs a database of its own: put a user with the readWriteAnyDatabase role in the URI, or leave out --uri")
	}
	err = unlessInterrupted(ctx, conn.withRemedy(err, db.Name()))

	cleanup, cancel := context.WithTimeout(context.WithoutCancel(ctx), demoDropTimeout)
	defer cancel()
	if dropErr := dropDatabase(cleanup, db); dropErr != nil {
		return errors.Join(err, fmt.Errorf("the database %s is left, so drop it by hand: %w", db.Name(), dropErr))
	}
	fmt.Println("Dropped the database.")
	return err
}

// start shows the demo's engine in the inspector, if that is asked for.
func (d *demoCommand) start(ctx context.Context, config actors.Config) (*actors.Engine, error) {
	if err := d.observation.attach(&config); err != nil {
		return nil, err
	}
	if server := d.observation.server; server != nil {
		fmt.Printf("The inspector is at %s while the demo lasts (--duration).\n", server.URL())
	}
	return d.observation.watching(actors.Start)(ctx, config)
}

// dropDatabase falls back on dropping each collection, which needs only the
// readWrite role. A database with no collection is gone.
func dropDatabase(ctx context.Context, db *mongo.Database) error {
	if err := db.Drop(ctx); !isUnauthorized(err) {
		return err
	}
	names, err := db.ListCollectionNames(ctx, bson.D{})
	for _, name := range names {
		err = errors.Join(err, db.Collection(name).Drop(ctx))
	}
	return err
}

// unlessInterrupted drops an error that only says that the user ended the demo.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}
