//go:build unix

package scaleout

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/rig"
)

func TestRestartRunsOnlyWhatWasReached(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(20)
	p := s.run("first")
	s.rest()

	p.Kill()
	s.order("p3")
	s.Update("orders", `{"_part": "p4"}`, `{"$set": {"_part": "p5"}}`)
	s.Update("orders", `{"_part": "p6"}`, `{"$set": {"note": "no view reads this"}}`)
	s.Update(rig.Views, `{"_id": "p7"}`, `{"$set": {"pipeline": [{"$count": "sum"}]}}`)
	p = s.run("second")
	s.requireExact()
	require.Equal(t, []string{"p3", "p4", "p5", "p7"}, distinct(runs(p, 0)))

	stop(t, p)
	p = s.run("third")
	s.rest()
	require.Empty(t, runs(p, 0))
}

func TestViewOverTargetsFollowsADeletionWhileDown(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(3)
	s.Insert(rig.Views, grandTotal)
	p := s.run("first")
	s.rest()
	p.Kill()
	s.Delete(rig.Views, `{"_id": "p1"}`)
	s.run("second")
	s.requireExact()
	require.EqualValues(t, 2, s.sum("grand"))
}

func TestKillInsideATransaction(t *testing.T) {
	t.Parallel()
	s := dedicatedSite(t)
	s.defineTotals(1)
	s.Delete("orders", `{}`)
	p := s.run("first")
	s.rest()
	s.stall("first", rowWrites, time.Second, func() { s.order("p0") })
	p.Kill()
	killed := time.Now()
	s.awaitOpenTransaction()
	s.run("second")
	s.until("the view has the order", func() bool { return s.sum("p0") == 1 })
	require.Less(t, time.Since(killed), takeoverLimit)
}

func TestKillInsideANewGeneration(t *testing.T) {
	t.Parallel()
	s := dedicatedSite(t)
	flags := []string{"--max-transaction-rows=5", "--generation-grace=100ms", "--pass-lease=1h"}
	for range 30 {
		s.order("p0")
	}
	s.Insert(rig.Views, `{"_id": "copy", "_part": "p0", "collections": ["orders"], "targetCollection": "copies", "pipeline": []}`)
	p := s.run("first", flags...)
	s.rest()
	s.stall("first", `"insert"`, time.Second, func() {
		s.Update(rig.Views, `{}`, `{"$set": {"pipeline": [{"$set": {"edited": true}}]}}`)
	})
	rows := func() int64 {
		count, err := s.DB.Collection("copies").CountDocuments(s.Context(), raw.D())
		require.NoError(t, err)
		return count
	}
	p.Kill()
	require.NotNil(t, s.Status("copy").Lease)
	// The stalled insert outlasts this test's grace time, and must not land after the sweep.
	s.until("its last insert has ended", func() bool {
		return !s.hasOperation(`{"appName": "first", "type": "op", "active": true}`) && rows() > 30
	})

	s.run("second", flags...)
	s.requireExact()
	s.until("the old and the unfinished generation are gone", func() bool { return rows() == 30 })
}

func TestKillAtAnyMoment(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b := openBank(s, 4)
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	stopLoad := b.load(*soakSeed)
	for i := range 12 {
		p := s.launch(fmt.Sprint("process", i), bankFlags...)
		time.Sleep(time.Duration(random.Int64N(int64(1500 * time.Millisecond))))
		p.Kill()
	}
	stopLoad()
	s.run("last", bankFlags...)
	b.requireExact()
}

func TestBookkeepingIsOneWriteASecond(t *testing.T) {
	t.Parallel()
	s := dedicatedSite(t)
	s.defineTotals(50)
	s.run("keeper")
	s.run("standby")
	s.rest()

	began := time.Now()
	from, err := s.ledger.Mark(s.Context())
	require.NoError(t, err)
	time.Sleep(2 * time.Second) // Idle.
	for i := 0; time.Since(began) < 5*time.Second; i++ {
		s.Update("orders", fmt.Sprintf(`{"_part": "p%d"}`, i%50), `{"$inc": {"unread": 1}}`)
	}
	filter := append(raw.D("ts", raw.D("$gt", from)), raw.D("$nor", mongotest.Pipeline(t,
		`[{"op": "n"}, {"ns": "shop.orders"}, {"ns": {"$regex": "^config"}}]`))...)
	entries, err := s.DB.Client().Database("local").Collection("oplog.rs").CountDocuments(s.Context(), filter)
	require.NoError(t, err)
	require.Positive(t, entries)
	require.LessOrEqual(t, float64(entries), time.Since(began).Seconds()+2)
}

func TestEngineCollectionIsDropped(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags   []string
		keepers int
	}{"alone": {nil, 1}, "cluster": {[]string{"--cluster"}, 2}} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.defineTotals(10)
			s.run("a", c.flags...)
			s.run("b", c.flags...)
			s.awaitMembers(c.keepers)
			s.rest()
			require.NoError(t, s.DB.Collection(s.ledger.Name()).Drop(s.Context()))
			s.order(names(10)...)
			s.awaitMembers(c.keepers)
			s.requireExact()
			generations, err := s.ledger.Generations(s.Context(), nil)
			require.NoError(t, err)
			require.Len(t, generations, 10, "each generation is on record again")
		})
	}
}
