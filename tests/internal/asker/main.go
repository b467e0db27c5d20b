// Command asker joins a cluster, and waits for some views within one span, named
// request. It exports its spans as the OTEL_* variables say.
//
//	asker URI DATABASE VIEW...
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/cluster"
	"github.com/actorview/actorview/internal/telemetry"
	"github.com/actorview/actorview/view"
)

func main() {
	if err := ask(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

func ask(uri, database string, views []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		return err
	}
	provider, err := telemetry.NewTracing(ctx, "", nil)
	if err != nil {
		return err
	}
	engine, err := cluster.Start(ctx, actors.Config{Database: client.Database(database), TracerProvider: provider}, cluster.Config{})
	if err != nil {
		return err
	}
	traced, request := provider.Tracer("asker").Start(ctx, "request")
	for _, name := range views {
		err = errors.Join(err, engine.CatchUp(traced, view.Named(name)))
	}
	request.End()
	return errors.Join(err, engine.Stop(ctx), provider.Shutdown(ctx))
}
