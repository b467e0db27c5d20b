package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

var layout = view.Layout{}.WithDefaults()

// via is a way to run the engine: the path of the binary, or "" for the Go API.
type via string

func (v via) String() string {
	if v == "" {
		return "API"
	}
	return "binary"
}

func chooseInterfaces(ctx context.Context, name, scratch string) (interfaces []via) {
	if name == "api" || name == "both" {
		interfaces = append(interfaces, "")
	}
	if name == "binary" || name == "both" {
		path := filepath.Join(scratch, "actorview")
		build := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/actorview/actorview/cmd/actorview")
		build.Stderr = os.Stderr
		check(build.Run())
		interfaces = append(interfaces, via(path))
	}
	if interfaces == nil {
		check(fmt.Errorf("-via must be api, binary or both, not %q", name))
	}
	return interfaces
}

// engine runs with default options.
type engine struct {
	stop func()
	// megabytes is the binary's peak resident memory, or what the Go heap has in use beyond its size at the start.
	megabytes func() float64
}

func (b *bench) start(through via) engine {
	if through != "" {
		return b.startBinary(string(through))
	}
	inUse := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapInuse+stats.StackInuse) / 1e6
	}
	before := inUse()
	if b.profile != "" {
		pprof.StopCPUProfile()
		check(pprof.StartCPUProfile(must(os.Create(b.profile))))
	}
	client := must(mongo.Connect(options.Client().ApplyURI(b.uri)))
	embedded := must(actors.Start(b.ctx, actors.Config{Database: client.Database(b.db.Name())}))
	return engine{
		stop: func() {
			check(embedded.Stop(b.ctx))
			check(client.Disconnect(b.ctx))
			pprof.StopCPUProfile()
		},
		megabytes: func() float64 { return inUse() - before },
	}
}

func (b *bench) startBinary(path string) engine {
	process := exec.CommandContext(b.ctx, path, "run", "--uri", b.uri, "--db", b.db.Name())
	log := must(os.Create(path + "." + b.db.Name() + ".log"))
	defer log.Close()
	process.Stderr = log
	check(process.Start())
	// That is when actors.Start returns to an embedder.
	b.await(func() bool { return bytes.Contains(must(os.ReadFile(log.Name())), []byte(`"message":"started"`)) })
	return engine{
		stop: func() {
			check(process.Process.Signal(os.Interrupt))
			check(process.Wait())
		},
		megabytes: func() float64 {
			_, peak, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Process.Pid)))), "VmHWM:")
			var kilobytes float64
			must(fmt.Sscan(peak, &kilobytes))
			return kilobytes / 1000
		},
	}
}

// await polls, ever less often, so that it takes little from what it waits for.
func (b *bench) await(done func() bool) {
	for started := time.Now(); !done(); {
		check(b.ctx.Err())
		waited := time.Since(started)
		if waited > 10*time.Minute {
			check(fmt.Errorf("%s: gave up after %s", b.db.Name(), waited))
		}
		time.Sleep(max(waited/30, 200*time.Microsecond))
	}
}

// awaitBuilt waits until that many views are ok.
func (b *bench) awaitBuilt(views int) {
	b.await(func() bool {
		built := raw.D(layout.StatusField+".state", view.StateOK, layout.PartitionField, raw.D("$exists", true))
		return int(must(b.db.Collection(layout.ViewsCollection).CountDocuments(b.ctx, built))) >= views
	})
}

// clear removes the views, their rows and the engine's records. No engine may be running.
func (b *bench) clear() {
	var targets []string
	check(b.db.Collection(layout.ViewsCollection).Distinct(b.ctx, "targetCollection", bson.D{}).Decode(&targets))
	for _, name := range append(targets, layout.ViewsCollection, layout.EngineCollection()) {
		check(b.db.Collection(name).Drop(b.ctx))
	}
}
