//go:build unix

package scaleout

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongod"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
)

var (
	soakFaults = flag.Int("faults", 16, "the number of faults in TestSoak")
	soakSeed   = flag.Uint64("seed", 1, "the seed of the faults and the writes")
)

// failures are what the server is made to do to the members' next few commands.
var failures = []string{
	`"failCommands": ["commitTransaction"], "closeConnection": true`,
	`"failCommands": ["commitTransaction"], "writeConcernError": {"code": 91, "errmsg": "shutting down"}`,
	`"failCommands": ["commitTransaction"], "blockConnection": true, "blockTimeMS": 3000`,
	`"failCommands": ["update", "insert", "bulkWrite", "delete"], "errorCode": 112`,
	`"failCommands": ["update", "insert", "bulkWrite", "findAndModify"], "closeConnection": true`,
	`"failCommands": ["aggregate", "find", "getMore"], "closeConnection": true`,
	`"failCommands": ["aggregate"], "errorCode": 239`,
	`"failCommands": ["getMore"], "errorCode": 286`,
}

// soak does harm to three members and three nodes. The seed decides each
// fault, and after how many more it is mended.
type soak struct {
	*bank
	t       *testing.T
	random  *rand.Rand
	set     *mongod.ReplicaSet
	admins  []*mongo.Database
	members [3]*binary.Process
	// leaving are members that were told to stop.
	leaving []*binary.Process
	// harmed has the victims, as an index of members or as aNode.
	harmed map[int]harm
	step   int
	counts map[string]int
}

// aNode is one victim for all nodes, so that the set keeps its majority.
const aNode = -1

type harm struct {
	until int
	mend  func()
}

func TestSoak(t *testing.T) {
	set := mongotest.ReplicaSet(t, mongod.Options{})
	s := &soak{
		bank: openBank(siteOn(t, set.URI(), mongotest.Connect(t, set.URI()).Database("bank")), 9),
		t:    t, random: rand.New(rand.NewPCG(*soakSeed, 0)), set: set, harmed: map[int]harm{}, counts: map[string]int{},
	}
	checkStatuses := s.followStatuses()
	for i, node := range set.Nodes {
		s.admins = append(s.admins, mongotest.Connect(t, node.URI()).Database("admin"))
		s.startMember(i)
	}
	s.awaitMembers(3)
	stopLoad := s.load(*soakSeed)

	for ; s.step < *soakFaults && !t.Failed(); s.step++ {
		time.Sleep(time.Duration(500+s.random.IntN(1500)) * time.Millisecond)
		s.mend(s.step)
		s.counts[s.inflict()]++
	}
	s.mend(2**soakFaults + longestHarm)
	s.configureFailPoint(`"mode": "off"`)
	stopLoad()
	s.until("the set takes writes", func() bool { _, err := s.ledger.Mark(s.Context()); return err == nil })
	s.awaitMembers(3)
	s.requireExact()
	checkStatuses()

	for _, p := range s.leaving {
		require.Zero(t, p.Wait())
		s.requireNoPanic(p)
	}
	for _, p := range s.members {
		s.requireHealthy(p)
	}
	t.Logf("seed %d, faults %v, %d tenures: %d transfers, %d commits, %d totals read, %d views compared at their asOf",
		*soakSeed, s.counts, s.roster().Joins, s.transfers.Load(), s.commits.Load(), s.reads.Load(), s.comparisons.Load())
	require.Positive(t, min(s.commits.Load(), s.reads.Load(), s.comparisons.Load()))
}

func (s *soak) startMember(i int) {
	s.members[i] = s.launch("member", slices.Concat(bankFlags, []string{"--cluster", "--startup-wait=5m"})...)
	// Until then a signal finds no handler.
	s.members[i].Await(0, func(binary.Line) bool { return true })
}

func (s *soak) requireHealthy(p *binary.Process) {
	select {
	case <-p.Exited():
		s.t.Fatalf("the member %d ended by itself", p.PID())
	default:
	}
	s.requireNoPanic(p)
}

func (s *soak) requireNoPanic(p *binary.Process) {
	for _, line := range p.Log() {
		require.NotContains(s.t, line.Text, "panic")
	}
}

func (s *soak) mend(step int) {
	for _, victim := range slices.Sorted(maps.Keys(s.harmed)) {
		if h := s.harmed[victim]; h.until <= step {
			h.mend()
			delete(s.harmed, victim)
		}
	}
}

// longestHarm, in faults, is long enough for a frozen member to be evicted.
const longestHarm = 7

// inflict does one fault, and names it.
func (s *soak) inflict() string {
	for {
		kind, member := s.random.IntN(10), s.random.IntN(len(s.members))
		_, memberIsHarmed := s.harmed[member]
		_, nodeIsHarmed := s.harmed[aNode]
		switch {
		case kind < 4 && !memberIsHarmed:
			return s.harmMember(member)
		case kind == 4 && !nodeIsHarmed:
			return s.harmNode()
		case kind == 5 && !nodeIsHarmed:
			s.until("the primary steps down", func() bool { return s.set.StepDown(s.Context()) == nil })
			return "step-down"
		case kind > 6:
			s.configureFailPoint(fmt.Sprintf(`"mode": {"times": %d}, "data": {"appName": "member", %s}`, 1+s.random.IntN(8), pick(s.random, failures)))
			return "fail point"
		}
	}
}

func (s *soak) harmMember(i int) string {
	p, restart := s.members[i], func() { s.startMember(i) }
	s.requireHealthy(p)
	switch s.random.IntN(5) {
	case 0:
		p.Signal(syscall.SIGTERM)
		s.leaving, s.harmed[i] = append(s.leaving, p), harm{s.step + 1, restart}
		return "stop member"
	case 1, 2:
		p.Kill()
		s.harmed[i] = harm{s.step + 1 + s.random.IntN(longestHarm), restart}
		return "kill member"
	}
	p.Signal(syscall.SIGSTOP)
	s.harmed[i] = harm{s.step + 1 + s.random.IntN(longestHarm), func() { p.Signal(syscall.SIGCONT) }}
	return "freeze member"
}

func (s *soak) harmNode() string {
	node, until := pick(s.random, s.set.Nodes), s.step+1+s.random.IntN(4)
	if s.random.IntN(2) == 0 {
		primary, err := s.set.Primary(s.Context())
		require.NoError(s.t, err)
		node = primary
	}
	if s.random.IntN(2) == 0 {
		node.Kill()
		s.harmed[aNode] = harm{until, func() { require.NoError(s.t, node.Restart(s.Context())) }}
		return "kill node"
	}
	require.NoError(s.t, node.Freeze())
	s.harmed[aNode] = harm{until, func() { require.NoError(s.t, node.Thaw()) }}
	return "freeze node"
}

// configureFailPoint sets failCommand on the nodes that answer. Any of them can be the next primary.
func (s *soak) configureFailPoint(settings string) {
	command := mongotest.Doc(s.t, `{"configureFailPoint": "failCommand", `+settings+`}`)
	_, mayBeDown := s.harmed[aNode]

	s.until("the fail point is set", func() bool {
		answered := 0
		for _, admin := range s.admins {
			ctx, cancel := context.WithTimeout(s.t.Context(), 300*time.Millisecond)
			if admin.RunCommand(ctx, command).Err() == nil {
				answered++
			}
			cancel()
		}
		return answered == len(s.admins) || mayBeDown && answered == len(s.admins)-1
	})
}
