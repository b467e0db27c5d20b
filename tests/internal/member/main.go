// Command member is a host that embeds a member of a cluster. For each view's
// _id on its input, as {"_id": ...}, it catches up and prints the outcome.
//
// It is a process of its own since Proto.Actor's cluster has data races.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/cluster"
	"github.com/actorview/actorview/view"
)

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		log.Fatal(err)
	}
}

// run takes the files of the CA, the certificate and the key, or none.
func run(uri, database string, pem []string) (err error) {
	var config cluster.Config
	if len(pem) == 3 {
		if config.TLS, err = cluster.LoadTLS(pem[0], pem[1], pem[2]); err != nil {
			return err
		}
	}
	client, err := mongo.Connect(options.Client().ApplyURI(uri))
	if err != nil {
		return err
	}
	ctx := context.Background()
	engine, err := cluster.Start(ctx, actors.Config{Database: client.Database(database)}, config)
	if err != nil {
		return err
	}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var doc bson.Raw
		if err := bson.UnmarshalExtJSON(input.Bytes(), false, &doc); err != nil {
			return err
		}
		limited, cancel := context.WithTimeout(ctx, time.Minute)
		fmt.Printf("%q\n", fmt.Sprint(engine.CatchUp(limited, view.IDOf(doc.Lookup("_id")))))
		cancel()
	}
	if err := engine.Stop(ctx); err != nil {
		return err
	}
	if err := client.Disconnect(ctx); err != nil {
		return err
	}
	// Proto.Actor sleeps for two seconds after it has failed to connect.
	deadline := time.Now().Add(10 * time.Second)
	for err = goleak.Find(); err != nil && time.Now().Before(deadline); {
		err = goleak.Find()
	}
	return err
}
