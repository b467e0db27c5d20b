// Command bench measures actorview beside its baselines, on a mongod of its own,
// and prints a table of ratios. docs/performance.md has the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/mongod"
)

// A work measures one kind of load, and reports to its bench.
type work struct {
	name string
	run  func(*bench)
}

var works = []work{
	{"single", singleWrites},
	{"growth", growth},
	{"tenants", manyTenants},
	{"startup", startup},
	{"bulk", bulkUpdates},
	{"isolation", isolation},
	{"build", firstBuild},
	{"chain", chain},
	{"shapes", otherShapes},
	{"churn", churn},
	{"live", liveSubscriptions},
	{"tracing", tracing},
}

// bench is one work in progress, in a database of its own.
type bench struct {
	ctx context.Context // A work is one long call.
	uri string
	db  *mongo.Database
	// interfaces are the ways in which to run the engine.
	interfaces []via
	table      *table
	// profile, if set, is a file for the CPU profile of the last embedded engine.
	profile string
}

func main() {
	only := flag.String("only", "", "run only the works whose name matches this pattern")
	through := flag.String("via", "both", "run the engine through the `interface` api, binary or both")
	plot := flag.String("plot", "", "write the plot of lag against data size to this SVG `file`")
	profile := flag.String("cpuprofile", "", "write a CPU profile of the last embedded engine to this `file`")
	flag.Parse()
	if err := run(*only, *through, *plot, *profile); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// failure carries an error up from a work, which would otherwise be all error handling.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func run(only, through, plot, profile string) (err error) {
	defer func() {
		pprof.StopCPUProfile()
		if reason := recover(); reason != nil {
			f, ok := reason.(failure)
			if !ok {
				panic(reason)
			}
			err = f.error
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pattern := must(regexp.Compile(only))
	scratch := must(os.MkdirTemp("", "actorview-bench-"))
	defer os.RemoveAll(scratch)
	interfaces := chooseInterfaces(ctx, through, scratch)
	// The classic engine runs $group at its best, so the baselines are not handicapped.
	server := must(mongod.Start(ctx, mongod.Options{ClassicEngine: true, CacheGB: 4, Progress: os.Stderr}))
	defer server.Stop() //nolint:errcheck // The results are already out.
	client := must(mongo.Connect(options.Client().ApplyURI(server.URI())))
	results := &table{}
	for _, w := range works {
		if pattern.MatchString(w.name) {
			b := &bench{ctx: ctx, uri: server.URI(), db: client.Database(w.name), interfaces: interfaces, table: results, profile: profile}
			w.run(b)
			check(b.db.Drop(ctx))
		}
	}
	results.print(os.Stdout)
	if plot != "" {
		return os.WriteFile(plot, results.plot(), 0o644)
	}
	return nil
}
