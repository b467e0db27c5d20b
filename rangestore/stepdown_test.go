package rangestore_test

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/rangestore"
)

// reserverVariable makes the test binary a process that reserves ranges at this URI.
const reserverVariable = "RANGESTORE_TEST_RESERVER"

func TestMain(m *testing.M) {
	if uri := os.Getenv(reserverVariable); uri != "" {
		reserveUntilInputEnds(uri)
		return
	}
	mongotest.Main(m)
}

func reserveUntilInputEnds(uri string) {
	client, err := mongo.Connect(options.Client().ApplyURI(uri).SetHeartbeatInterval(500 * time.Millisecond))
	if err != nil {
		panic(err)
	}
	store := rangestore.New(client.Database("test"), "ranges")
	for range 2 {
		go func() {
			for {
				// A failure is fine around an election. It costs only a gap.
				if reserved, err := store.Reserve(context.Background(), "k", 1+rand.Int64N(9), 0); err == nil {
					fmt.Println(reserved.Start, reserved.End)
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestProcessesNeverOverlapThroughFailovers(t *testing.T) {
	const processes = 3
	set := mongotest.ReplicaSet(t, mongod.Options{})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	var readers sync.WaitGroup
	defer func() { cancel(); readers.Wait() }()

	type report struct {
		process  int
		reserved rangestore.Range
	}
	reports := make(chan report)
	for process := range processes {
		child := exec.CommandContext(ctx, os.Args[0])
		child.Env, child.Stderr = append(os.Environ(), reserverVariable+"="+set.URI()), os.Stderr
		_, err := child.StdinPipe() // It ends with this process.
		require.NoError(t, err)
		output, err := child.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, child.Start())
		readers.Go(func() {
			for lines := bufio.NewScanner(output); lines.Scan(); {
				r := report{process: process}
				_, err := fmt.Sscan(lines.Text(), &r.reserved.Start, &r.reserved.End)
				assert.NoError(t, err)
				select {
				case reports <- r:
				case <-ctx.Done():
				}
			}
			_ = child.Wait() // It was killed.
		})
	}

	var all []rangestore.Range
	store := rangestore.New(mongotest.Connect(t, set.URI(), options.Client().SetHeartbeatInterval(500*time.Millisecond)).Database("test"), "ranges")
	// awaitEach returns once every process has had many ranges from the present primary.
	awaitEach := func() {
		own, err := store.Reserve(ctx, "k", 1, 0)
		for err != nil && ctx.Err() == nil {
			own, err = store.Reserve(ctx, "k", 1, 0)
		}
		require.NoError(t, err)
		all = append(all, own)
		for later := make([]int, processes); slices.Min(later) < 30; {
			select {
			case r := <-reports:
				if all = append(all, r.reserved); r.reserved.Start >= own.End {
					later[r.process]++
				}
			case <-ctx.Done():
				t.Fatalf("the processes got only %v further ranges", later)
			}
		}
	}
	awaitEach()
	require.NoError(t, set.StepDown(ctx))
	awaitEach()
	primary, err := set.Primary(ctx)
	require.NoError(t, err)
	primary.Kill()
	awaitEach()

	slices.SortFunc(all, func(a, b rangestore.Range) int { return cmp.Compare(a.Start, b.Start) })
	for i := 1; i < len(all); i++ {
		require.LessOrEqual(t, all[i-1].End, all[i].Start)
	}
}
