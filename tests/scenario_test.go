package tests

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

var scenarioFiles = flag.String("scenarios", "testdata/*.json", "`pattern` of the scenario files to run")

// scenariosAtOnce is above the number of cores, since a scenario mostly waits for the engine's beat.
const scenariosAtOnce = 8

// scenario is a short history. testdata/README.md describes the fields.
type scenario struct {
	Name                string
	Setup, Views, Steps []bson.Raw
}

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob(*scenarioFiles)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	var running errgroup.Group
	running.SetLimit(scenariosAtOnce)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, doc := range mongotest.Pipeline(t, string(text)) {
			var s scenario
			require.NoError(t, bson.Unmarshal(doc, &s))
			running.Go(func() error {
				t.Run(s.Name, s.play)
				return nil
			})
		}
	}
	require.NoError(t, running.Wait())
}

// scenarioRun is a scenario being played.
type scenarioRun struct {
	*rig.Rig
	// process is nil while the engine is down.
	process *binary.Process
}

func (s scenario) play(t *testing.T) {
	r := &scenarioRun{Rig: rig.New(t)}
	for _, command := range s.Setup {
		r.execute(command)
	}
	_, err := r.DB.Collection(rig.Views).InsertMany(r.Context(), s.Views)
	require.NoError(t, err)
	for _, step := range slices.Concat([]bson.Raw{raw.Doc("engine", "start")}, s.Steps) {
		r.step(step)
	}
	require.NotNil(t, r.process, "a scenario must end with the engine running")
}

func (r *scenarioRun) step(step bson.Raw) {
	logged := 0
	if r.process != nil {
		logged = len(r.process.Log())
	}
	switch order, _ := step.Lookup("engine").StringValueOK(); order {
	case "start":
		r.process = binary.Run(r.T, mongotest.URI(r.T), r.DB.Name())
	case "kill":
		r.process.Kill()
		r.process = nil
	default:
		r.execute(step)
	}
	if r.process == nil {
		return
	}
	r.awaitPosition()
	for _, id := range r.IDs() {
		require.NoError(r.T, r.Oracle.Check(r.Context(), id), "after %s", step)
	}
	if incremental, _ := step.Lookup("incremental").BooleanOK(); incremental {
		isRun := func(line binary.Line) bool { return strings.HasPrefix(line.Message(), "run ") }
		r.process.Await(logged, isRun)
		for _, line := range r.process.Log()[logged:] {
			if isRun(line) {
				require.Equal(r.T, "run done, incremental", line.Message()+", "+line.Field("mode"), "%s\nafter %s", line.Text, step)
			}
		}
	}
}

func (r *scenarioRun) execute(step bson.Raw) {
	db := r.DB
	var command bson.D
	for name, v := range raw.Fields(step) {
		if name != "incremental" {
			command = append(command, bson.E{Key: name, Value: v})
		}
	}
	if from, ok := step.Lookup("renameCollection").StringValueOK(); ok {
		command = raw.D("renameCollection", db.Name()+"."+from, "to", db.Name()+"."+step.Lookup("to").StringValue(), "dropTarget", true)
		db = db.Client().Database("admin")
	}
	reply, err := db.RunCommand(r.Context(), command).Raw()
	require.NoError(r.T, err, "%s", step)
	require.Zero(r.T, reply.Lookup("writeErrors"), "%s", step)
}

// awaitPosition returns once the engine says that it has committed all writes so far.
func (r *scenarioRun) awaitPosition() {
	records := ledger.New(r.DB.Collection(view.Layout{}.EngineCollection()))
	ctx := r.Context()
	now, err := records.Mark(ctx)
	require.NoError(r.T, err)
	for poll := time.Tick(50 * time.Millisecond); ; <-poll {
		roster, err := records.Roster(ctx)
		require.NoError(r.T, err)
		if !roster.Position().Before(now) {
			return
		}
	}
}
