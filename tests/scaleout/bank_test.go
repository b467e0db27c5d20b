//go:build unix

package scaleout

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

const (
	accountsEach   = 20
	openingBalance = 1000
)

// bankFlags make a transfer among all of a partition's accounts write a new generation.
var bankFlags = []string{"--max-transaction-rows=15", "--generation-grace=2s"}

// bank moves money within partitions, writes notes at random, and checks what readers see meanwhile.
type bank struct {
	*site
	partitions []string
	// totals has the sum of the field "sum" over all rows, for the views where that never changes.
	totals map[string]int64
	// direct are the views that read no other view.
	direct []view.ID

	transfers, reads, comparisons, commits atomic.Int64
}

func openBank(s *site, partitions int) *bank {
	b := &bank{site: s, partitions: names(partitions), totals: map[string]int64{}}
	define := func(name, place, sources, target, pipeline string) {
		s.Insert(rig.Views, fmt.Sprintf(`{"_id": %q, %s, "collections": [%s], "targetCollection": %q, "pipeline": %s}`, name, place, sources, target, pipeline))
	}
	for _, partition := range b.partitions {
		var accounts []string
		for i := range accountsEach {
			accounts = append(accounts, fmt.Sprintf(`{"_id": "%s-%d", "_part": %[1]q, "branch": %[3]d, "sum": %d}`, partition, i, i%4, openingBalance))
		}
		s.Insert("accounts", accounts...)
		place := fmt.Sprintf(`"_part": %q`, partition)
		for _, v := range []struct{ target, sources, pipeline string }{
			{"balances", `"accounts"`, `[{"$project": {"sum": 1}}]`},
			{"branches", `"accounts"`, `[{"$group": {"_id": "$branch", "sum": {"$sum": "$sum"}, "most": {"$max": "$sum"}}}]`},
			{"noted", `"accounts", "notes"`, `[{"$lookup": {"from": "notes", "localField": "branch", "foreignField": "branch", "as": "notes"}},
				{"$group": {"_id": "$branch", "sum": {"$sum": "$sum"}, "notes": {"$sum": {"$size": "$notes"}}}}]`},
			{"parities", `"branches"`, `[{"$group": {"_id": {"$mod": ["$_id.id", 2]}, "sum": {"$sum": "$sum"}}}]`},
		} {
			name := v.target + "-" + partition
			define(name, place, v.sources, v.target, v.pipeline)
			if b.totals[name] = accountsEach * openingBalance; v.target != "parities" {
				b.direct = append(b.direct, view.Named(name))
			}
		}
	}
	byBranch := `[{"$group": {"_id": "$branch", "sum": {"$sum": "$sum"}}}]`
	define("everyone", `"partitioning": "none"`, `"accounts"`, "everyone", byBranch)
	b.totals["everyone"], b.direct = int64(partitions)*accountsEach*openingBalance, append(b.direct, view.Named("everyone"))
	define("across", `"partitioning": "none"`, `"branches"`, "across", `[{"$group": {"_id": "$_id.id", "sum": {"$sum": "$sum"}}}]`)
	define("tallies", `"partitioning": "each"`, `"notes"`, "tallies", byBranch)
	s.Command(`{"create": "notes"}`)
	return b
}

// load writes and reads until the returned function is called. Faults make requests fail, which is no finding.
func (b *bank) load(seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(b.T.Context())
	var loops sync.WaitGroup
	for i, loop := range []struct {
		pause time.Duration
		step  func(context.Context, *rand.Rand)
	}{{40 * time.Millisecond, b.transfer}, {40 * time.Millisecond, b.note}, {20 * time.Millisecond, b.readTotal}, {250 * time.Millisecond, b.compare}} {
		random := rand.New(rand.NewPCG(seed, uint64(i+1)))
		loops.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(loop.pause) {
				// A step is not cut off by the end of the load, so no write lands after it.
				limited, cancel := context.WithTimeout(b.T.Context(), 5*time.Second)
				loop.step(limited, random)
				cancel()
			}
		})
	}
	stop = func() { cancel(); loops.Wait() }
	b.T.Cleanup(stop)
	return stop
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }

func (b *bank) transfer(ctx context.Context, random *rand.Rand) {
	partition, amount := pick(random, b.partitions), 1+random.IntN(100)
	payer, payees := fmt.Sprint(partition, "-", random.IntN(accountsEach)), raw.D("_id", fmt.Sprint(partition, "-", random.IntN(accountsEach)))
	if random.IntN(20) == 0 {
		payees = raw.D("_part", partition)
	}
	accounts := b.DB.Collection("accounts")
	err := b.DB.Client().UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
			paid, err := accounts.UpdateMany(ctx, payees, raw.D("$inc", raw.D("sum", amount)))
			if err != nil {
				return nil, err
			}
			return accounts.UpdateByID(ctx, payer, raw.D("$inc", raw.D("sum", -amount*int(paid.MatchedCount))))
		})
		return err
	})
	if err == nil {
		b.transfers.Add(1)
	}
}

func (b *bank) note(ctx context.Context, random *rand.Rand) {
	notes, id := b.DB.Collection("notes"), raw.D("_id", random.IntN(200))
	partition := pick(random, b.partitions)
	if random.IntN(50) == 0 {
		partition = fmt.Sprint("guest", random.IntN(20))
	}
	switch random.IntN(5) {
	case 0:
		_, _ = notes.DeleteOne(ctx, id)
	case 1:
		_, _ = notes.UpdateOne(ctx, id, raw.D("$inc", raw.D("sum", 1)))
	case 2:
		_, _ = notes.UpdateOne(ctx, id, raw.D("$set", raw.D("_part", partition)))
	default:
		_, _ = notes.ReplaceOne(ctx, id, raw.D("_part", partition, "branch", random.IntN(4), "sum", random.IntN(9)), options.Replace().SetUpsert(true))
	}
}

func (b *bank) readTotal(ctx context.Context, random *rand.Rand) {
	name := pick(random, []string{"balances-", "branches-", "noted-", "parities-"}) + pick(random, b.partitions)
	if random.IntN(10) == 0 {
		name = "everyone"
	}
	rows, err := view.Reader{Database: b.DB}.Read(ctx, view.Named(name), view.Query{})
	if err != nil {
		return
	}
	defer rows.Close(ctx)
	var total int64
	for rows.Next(ctx) {
		total += rows.Result().Lookup("sum").AsInt64()
	}
	if rows.Err() == nil && !rows.Status.Generation.IsZero() {
		b.reads.Add(1)
		assert.Equal(b.T, b.totals[name], total, "the total of %s, with the status %+v", name, rows.Status)
	}
}

// compare holds a view against its pipeline's result at its asOf.
func (b *bank) compare(ctx context.Context, random *rand.Rand) {
	reply, err := b.DB.RunCommand(ctx, raw.D("ping", 1)).Raw()
	if err != nil {
		return
	}
	var now bson.Timestamp
	now.T, now.I = reply.Lookup("operationTime").Timestamp()
	state, err := b.Oracle.Stored(ctx, pick(random, b.direct), now)
	if err != nil || state.Status.AsOf.IsZero() {
		return
	}
	// An insert that was given up must not land in the next copy.
	if want, err := b.Oracle.Expected(context.WithoutCancel(ctx), state.Definition, state.Status.AsOf); err == nil {
		b.comparisons.Add(1)
		assert.NoError(b.T, oracle.Compare(want, state.Rows), "%s at %v", state.Definition.ID, state.Status.AsOf)
	}
}

// followStatuses checks every status that is committed from now on. The returned function waits for it to catch up.
func (b *bank) followStatuses() (catchUp func()) {
	from, err := b.ledger.Mark(b.Context())
	require.NoError(b.T, err)
	ctx, cancel := context.WithCancel(b.T.Context())
	resume := options.ChangeStream().SetStartAtOperationTime(&from)
	views := b.DB.Collection(rig.Views, options.Collection().SetReadConcern(readconcern.Majority()))
	var mu sync.Mutex
	last := map[view.ID]view.Status{}
	follow := func() {
		// A frozen primary would never answer.
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		defer cancel()
		stream, err := views.Watch(ctx, bson.A{raw.D("$match", raw.D("operationType", "update"))}, resume)
		if err != nil {
			return
		}
		defer stream.Close(ctx)
		for stream.Next(ctx) {
			resume = options.ChangeStream().SetResumeAfter(slices.Clone(stream.Current.Lookup("_id").Document()))
			id := view.IDOf(stream.Current.Lookup("documentKey", "_id"))
			status := view.Layout{}.ParseStatus(stream.Current.Lookup("updateDescription", "updatedFields").Document())
			mu.Lock()
			assert.False(b.T, status.AsOf.Before(last[id].AsOf) || status.Seq < last[id].Seq, "%s went back from %+v to %+v", id, last[id], status)
			last[id] = status
			mu.Unlock()
			b.commits.Add(1)
		}
	}
	var loop sync.WaitGroup
	loop.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			follow()
		}
	})
	b.T.Cleanup(func() { cancel(); loop.Wait() })
	return func() {
		for name := range b.totals {
			stored := b.Status(name)
			b.until("the last commit of "+name+" is checked", func() bool {
				mu.Lock()
				defer mu.Unlock()
				return last[view.Named(name)].Seq == stored.Seq
			})
		}
	}
}

// requireExact also requires an instance for each partition that has notes.
func (b *bank) requireExact() {
	b.site.requireExact()
	notes, err := server.Read{Collection: "notes"}.All(b.Context(), b.DB)
	require.NoError(b.T, err)
	require.NotEmpty(b.T, notes)
	ids := b.IDs()
	for _, note := range notes {
		partition, err := view.PartitionOf(note.Lookup("_part"))
		require.NoError(b.T, err)
		require.Contains(b.T, ids, view.InstanceID(view.Named("tallies"), partition))
	}
	require.Positive(b.T, b.transfers.Load())
}
