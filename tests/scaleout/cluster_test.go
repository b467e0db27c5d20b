//go:build unix

package scaleout

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/placement"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func (s *site) keeperOf(name string) ledger.Tenure {
	partition, err := view.NewPartition(name)
	require.NoError(s.T, err)
	roster := s.roster()
	id := placement.Keeper(roster.Among(), string(router.KeyOf(partition)))
	return roster.Tenures[slices.IndexFunc(roster.Tenures, func(t ledger.Tenure) bool { return t.ID == id })]
}

func (s *site) runMembers(names ...string) (members []*binary.Process) {
	for _, name := range names {
		members = append(members, s.run(name, "--cluster"))
	}
	return members
}

// runsDuring returns the views that each process ran for some writes.
func (s *site) runsDuring(processes []*binary.Process, write func()) (ran [][]string) {
	var marks []int
	for _, p := range processes {
		marks = append(marks, len(p.Log()))
	}
	write()
	s.rest()
	for i, p := range processes {
		ran = append(ran, runs(p, marks[i]))
	}
	return ran
}

func TestThreeMembersShareAThousandPartitions(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	members := s.runMembers("a", "b", "c")
	s.awaitMembers(3)
	s.defineTotals(1000)
	s.rest()

	ran := s.runsDuring(members, func() { s.order(names(1000)...) })
	require.Equal(t, slices.Sorted(slices.Values(names(1000))), slices.Sorted(slices.Values(slices.Concat(ran...))), "one pass for each partition")
	for _, share := range ran {
		t.Logf("a member did %d of the 1000 passes", len(share))
		require.GreaterOrEqual(t, len(share), 250)
		require.LessOrEqual(t, len(share), 450)
	}
	right, err := s.DB.Collection("totals").CountDocuments(s.Context(), raw.D("sum", 2))
	require.NoError(t, err)
	require.EqualValues(t, 1000, right)
}

func TestOnlyTheShareOfAJoinerOrALeaverMoves(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	all := names(60)
	s.defineTotals(len(all))
	members := s.runMembers("a", "b")
	s.awaitMembers(2)
	s.rest()
	touchAll := func() { s.order(all...) }
	two := s.runsDuring(members, touchAll)

	ran := s.runsDuring(members, func() {
		members = append(members, s.runMembers("c")...)
		s.awaitMembers(3)
	})
	require.Empty(t, slices.Concat(ran[0], ran[1], runs(members[2], 0)), "nothing reached the partitions that moved")
	marks := []int{len(members[0].Log()), len(members[1].Log())}
	three := s.runsDuring(members, touchAll)
	require.NotEmpty(t, three[2])
	require.Len(t, slices.Concat(three...), len(all))
	for i, mark := range marks {
		require.Subset(t, two[i], three[i])
		for _, line := range members[i].Log()[mark:] {
			require.NotEqual(t, "full", line.Field("mode"), "a partition that stayed kept its state")
		}
	}

	members[0].Kill()
	killed := time.Now()
	after := s.runsDuring(members[1:], func() {
		touchAll()
		s.until("the dead member's view has the order", func() bool { return s.sum(three[0][0]) == 4 })
		require.Less(t, time.Since(killed), takeoverLimit)
	})
	require.Len(t, slices.Concat(after...), len(all))
	require.Subset(t, after[0], three[1])
	require.Subset(t, after[1], three[2])

	stop(t, members[1])
	require.Len(t, s.runsDuring(members[2:], touchAll)[0], len(all))
	s.requireExact()
}

func TestRestartOfTheWholeClusterRunsOnlyWhatWasReached(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(60)
	members := s.runMembers("a", "b", "c")
	s.awaitMembers(3)
	s.rest()
	for _, p := range members {
		p.Kill()
	}
	s.order("p7")
	members = []*binary.Process{s.launch("d", "--cluster"), s.launch("e", "--cluster")}
	s.until("two new members keep views", func() bool { return s.roster().Joins == 5 })
	s.awaitMembers(2)
	s.requireExact()
	require.Equal(t, []string{"p7"}, distinct(slices.Concat(runs(members[0], 0), runs(members[1], 0))))
}

func TestMembersAndOtherProcessesStandByForEachOther(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(30)
	alone := s.run("alone")
	members := s.runMembers("a", "b")
	s.rest()
	touchAll := func() { s.order(names(30)...) }
	require.Empty(t, slices.Concat(s.runsDuring(members, touchAll)...))

	stop(t, alone)
	s.awaitMembers(2)
	alone = s.run("again")
	ran := s.runsDuring(append(members, alone), touchAll)
	require.Len(t, slices.Concat(ran[0], ran[1]), 30)
	require.Empty(t, ran[2])

	stop(t, members[0])
	stop(t, members[1])
	touchAll()
	s.requireExact()
}

func TestAMemberMakesNoQueryForAnothersCommit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(20)
	members := s.runMembers("a", "b")
	s.awaitMembers(2)
	s.rest()
	busy, idle := "a", "b"
	if s.keeperOf("p0").PID != members[0].PID() {
		busy, idle = idle, busy
	}
	s.Command(`{"profile": 2}`)
	s.order("p0")
	s.rest()
	s.Command(`{"profile": 0}`)
	queries := func(name string) int64 {
		filter := raw.D("appName", name, "op", raw.D("$ne", "getmore"), "ns", raw.D("$ne", s.DB.Name()+"."+s.ledger.Name()))
		count, err := s.DB.Collection("system.profile").CountDocuments(s.Context(), filter)
		require.NoError(t, err)
		return count
	}
	require.Positive(t, queries(busy))
	require.Zero(t, queries(idle))
}

// host is a program that embeds a member.
type host struct {
	t      *testing.T
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Scanner
	errors strings.Builder
}

func (s *site) runHost(t *testing.T, pem ...string) *host {
	path := filepath.Join(t.TempDir(), "member")
	built, err := exec.Command("go", "build", "-buildvcs=false", "-o", path, "../internal/member").CombinedOutput()
	require.NoError(t, err, "%s", built)
	h := &host{t: t, cmd: exec.CommandContext(t.Context(), path, append([]string{s.uri, s.DB.Name()}, pem...)...)}
	h.cmd.Stderr = &h.errors
	h.input, err = h.cmd.StdinPipe()
	require.NoError(t, err)
	output, err := h.cmd.StdoutPipe()
	require.NoError(t, err)
	h.output = bufio.NewScanner(output)
	require.NoError(t, h.cmd.Start())
	return h
}

// catchUp takes an _id as JSON, and returns the error's text or "<nil>".
func (h *host) catchUp(id string) string {
	_, err := fmt.Fprintf(h.input, "{\"_id\": %s}\n", id)
	require.NoError(h.t, err)
	require.True(h.t, h.output.Scan(), "the host has ended")
	outcome, err := strconv.Unquote(h.output.Text())
	require.NoError(h.t, err)
	return outcome
}

// stop requires the host to end with no goroutine left.
func (h *host) stop() {
	require.NoError(h.t, h.input.Close())
	require.NoError(h.t, h.cmd.Wait(), &h.errors)
}

// foreignTo returns a partition that a process does not keep.
func (s *site) foreignTo(pid int) string {
	all := names(100)
	return all[slices.IndexFunc(all, func(name string) bool { return s.keeperOf(name).PID != pid })]
}

// requireRemoting has a host wait for what stored positions cannot give: an
// update that starts no pass, in a view that another member keeps.
func (s *site) requireRemoting(h *host) {
	partition := s.foreignTo(h.cmd.Process.Pid)
	s.Insert("notes", fmt.Sprintf(`{"_part": %q, "sum": 1}`, partition))
	s.Insert(rig.Views, fmt.Sprintf(`{"_id": "quiet", "_part": %q, "collections": ["notes"], "targetCollection": "quiet",
		"pipeline": [], "sourceFields": {"notes": ["title"]}}`, partition))
	s.rest()
	s.Update("notes", `{}`, `{"$inc": {"sum": 1}}`)
	s.rest()
	require.EqualValues(s.T, 1, s.sum("quiet"))
	require.Equal(s.T, "<nil>", h.catchUp(`"quiet"`))
	require.EqualValues(s.T, 2, s.sum("quiet"))
}

func TestWaitForAViewThatAnotherMemberKeeps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.defineTotals(12)
	s.Insert(rig.Views, grandTotal,
		`{"_id": "each", "partitioning": "each", "collections": ["orders"], "targetCollection": "counts", "pipeline": [{"$count": "sum"}]}`)
	members := s.runMembers("a", "b")
	h := s.runHost(t)
	s.awaitMembers(3)
	s.requireRemoting(h)

	for i, name := range names(12) {
		s.order(name)
		require.Equal(t, "<nil>", h.catchUp(strconv.Quote(name)))
		require.EqualValues(t, 2, s.sum(name))
		s.order(name)
		require.Equal(t, "<nil>", h.catchUp(`"grand"`))
		require.EqualValues(t, 12+2*(i+1), s.sum("grand"))

		s.order("new" + name)
		require.Equal(t, "<nil>", h.catchUp(fmt.Sprintf(`{"template": "each", "partition": "new%s"}`, name)))
		count, err := s.DB.Collection("counts").CountDocuments(s.Context(), raw.D("_part", "new"+name, "sum", 1))
		require.NoError(t, err)
		require.EqualValues(t, 1, count)
	}

	foreign := s.foreignTo(h.cmd.Process.Pid)
	s.Insert(rig.Views,
		fmt.Sprintf(`{"_id": "broken", "_part": %q, "collections": ["orders"], "targetCollection": "broken", "pipeline": [{"$out": "x"}]}`, foreign),
		fmt.Sprintf(`{"_id": "paused", "_part": %q, "collections": ["orders"], "targetCollection": "held", "pipeline": [], "paused": true}`, foreign))
	require.Regexp(t, `is errored: .*\$out`, h.catchUp(`"broken"`))
	require.Contains(t, h.catchUp(`"paused"`), "the view is paused")
	require.Contains(t, h.catchUp(`"absent"`), "no such view")

	// A wait outlasts the view's keeper.
	members[0].Kill()
	members[1].Kill()
	s.order(names(12)...)
	require.Equal(t, "<nil>", h.catchUp(`"grand"`))
	require.EqualValues(t, 48, s.sum("grand"))
	h.stop()
}

func TestOnlyAClusterLinksGRPC(t *testing.T) {
	t.Parallel()
	linked := func(pkg string) []string {
		output, err := exec.Command("go", "list", "-deps", "github.com/actorview/actorview/"+pkg).Output()
		require.NoError(t, err)
		return strings.Fields(string(output))
	}
	require.Contains(t, linked("cluster"), "google.golang.org/grpc")
	require.NotContains(t, linked("actors"), "google.golang.org/grpc")
}
