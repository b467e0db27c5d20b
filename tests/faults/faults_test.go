//go:build unix

// Package faults provokes each fault of docs/guarantees.md on real processes.
package faults

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func TestMain(m *testing.M) {
	defer binary.Remove()
	mongotest.Main(m)
}

// poll is how often a test looks at views that another process keeps.
const poll = 25 * time.Millisecond

// The pipelines of a bank's views. total reads the target of byBranch.
const (
	byBranch = `[{"$group": {"_id": "$branch", "balance": {"$sum": "$balance"}}}]`
	total    = `[{"$group": {"_id": null, "balance": {"$sum": "$balance"}}}]`
	copied   = `[{"$project": {"balance": 1}}]`
)

const (
	accountsEach   = 10
	openingBalance = 100
)

var tenants = []string{"a", "b"}

// A bank is a database of accounts, and the binary that keeps its views.
type bank struct {
	*rig.Rig
	uri     string
	process *binary.Process
}

// newBank has nothing in it yet. It is on the shared server unless uri names another.
func newBank(t *testing.T, uri string) *bank {
	if uri == "" {
		return &bank{Rig: rig.New(t), uri: mongotest.URI(t)}
	}
	name := "bank_" + bson.NewObjectID().Hex()
	return &bank{Rig: rig.On(t, mongotest.Connect(t, uri).Database(name)), uri: uri}
}

// openBank has accounts and views, and returns once the binary has built those.
func openBank(t *testing.T, uri string, flags ...string) *bank {
	b := newBank(t, uri)
	b.addAccounts("accounts")
	b.addViews()
	b.run(flags...)
	return b
}

func (b *bank) addAccounts(collection string) {
	var accounts []string
	for _, tenant := range tenants {
		for i := range accountsEach {
			accounts = append(accounts, fmt.Sprintf(`{"_id": "%s%d", "_part": %[1]q, "branch": %[3]d, "balance": %d}`, tenant, i, i%3, openingBalance))
		}
	}
	b.Insert(collection, accounts...)
}

func (b *bank) addViews() {
	for _, tenant := range tenants {
		b.addView("branches", tenant, "accounts", byBranch)
		b.addView("total", tenant, "branches", total)
	}
}

// addView defines the view "target/tenant".
func (b *bank) addView(target, tenant, source, pipeline string) {
	b.Insert(rig.Views, fmt.Sprintf(`{"_id": "%s/%s", "_part": %[2]q, "targetCollection": %[1]q, "collections": [%[3]q], "pipeline": %s}`,
		target, tenant, source, pipeline))
}

func (b *bank) run(flags ...string) {
	b.T.Helper()
	b.process = binary.Run(b.T, b.uri, b.DB.Name(), flags...)
	b.awaitExact()
}

// await returns once check passes.
func (b *bank) await(check func(ctx context.Context) error) {
	b.T.Helper()
	// Each check has its own time limit, so that the last error is the cause and no timeout.
	deadline := time.Now().Add(rig.Patience)
	for err := check(b.Context()); err != nil; err = check(b.Context()) {
		if time.Now().After(deadline) {
			require.NoError(b.T, err)
		}
		time.Sleep(poll)
	}
}

// awaitExact returns once all views equal their pipelines, with no help from the engine.
func (b *bank) awaitExact() {
	b.T.Helper()
	ids := b.IDs()
	require.NotEmpty(b.T, ids)
	b.await(func(ctx context.Context) error {
		for _, id := range ids {
			if err := b.Oracle.Check(ctx, id); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b *bank) awaitErrored(name, cause string) {
	b.T.Helper()
	b.await(func(context.Context) error {
		if status := b.Status(name); status.State != view.StateErrored || !strings.Contains(status.LastError, cause) {
			return fmt.Errorf("%s is %q with the error %q", name, status.State, status.LastError)
		}
		return nil
	})
}

// deposit changes every view, and awaits that.
func (b *bank) deposit() {
	b.T.Helper()
	b.Update("accounts", `{"_id": {"$in": ["a0", "b0"]}}`, `{"$inc": {"balance": 1}}`)
	b.awaitExact()
}

// requireIncremental shows that the fault has left no lasting cost. A view
// whose state was lost runs in full first.
func (b *bank) requireIncremental() {
	b.T.Helper()
	from := len(b.process.Log())
	b.await(func(context.Context) error {
		b.deposit()
		if !slices.ContainsFunc(b.process.Log()[from:], func(line binary.Line) bool { return isRun(line, "branches/a", "done", view.ModeIncremental) }) {
			return errors.New("every run is a full one")
		}
		return nil
	})
}

func isRun(line binary.Line, name, outcome string, mode view.Mode) bool {
	return line.Message() == "run "+outcome && strings.Contains(line.Field("view"), name) && line.Field("mode") == string(mode)
}

func (b *bank) awaitRun(from int, name, outcome string, mode view.Mode) binary.Line {
	b.T.Helper()
	return b.process.Await(from, func(line binary.Line) bool { return isRun(line, name, outcome, mode) })
}

func (b *bank) awaitLog(text string) {
	b.T.Helper()
	b.process.Await(0, func(line binary.Line) bool { return strings.Contains(line.Text, text) })
}

func (b *bank) admin(command string, args ...any) bson.Raw {
	b.T.Helper()
	reply, err := b.DB.Client().Database("admin").RunCommand(b.Context(), mongotest.Doc(b.T, fmt.Sprintf(command, args...))).Raw()
	require.NoError(b.T, err)
	return reply
}

// failPoint turns one on, and returns a function that waits until it has struck that many times.
func (b *bank) failPoint(name, mode, data string) (awaitStrikes func(times int64)) {
	b.T.Helper()
	before := b.admin(`{"configureFailPoint": %q, "mode": %s, "data": %s}`, name, mode, data).Lookup("count").AsInt64()
	return func(times int64) {
		b.T.Helper()
		b.admin(`{"waitForFailPoint": %q, "timesEntered": %d}`, name, before+times) // The driver adds the time limit that this needs.
	}
}

// failCommands has the server fail commands of the binary alone.
func (b *bank) failCommands(mode, data string) (awaitStrikes func(times int64)) {
	b.T.Helper()
	b.T.Cleanup(func() {
		off := raw.D("configureFailPoint", "failCommand", "mode", "off")
		require.NoError(b.T, b.DB.Client().Database("admin").RunCommand(context.WithoutCancel(b.T.Context()), off).Err())
	})
	return b.failPoint("failCommand", mode, `{"appName": "actorview", `+data+`}`)
}

func (b *bank) stopFailing() { b.failPoint("failCommand", `"off"`, `{}`) }

func (b *bank) transact(ctx context.Context, work func(ctx context.Context) error) error {
	return b.DB.Client().UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, work(ctx) })
		return err
	})
}

// repeat calls step until the function that it returns is called.
func (b *bank) repeat(pause time.Duration, step func(ctx context.Context)) (stop func()) {
	stopped := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for {
			step(b.T.Context())
			select {
			case <-stopped:
				return
			case <-time.After(pause):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
	b.T.Cleanup(stop)
	return stop
}

// trade moves money between the accounts of tenant a, and requires of each read
// of its views that the money is all there and that asOf has not gone back.
// Transfers and reads may fail, as the server does.
func (b *bank) trade() (stop func()) {
	random := rand.New(rand.NewPCG(1, 2))
	stopTransfers := b.repeat(20*time.Millisecond, func(ctx context.Context) {
		amount := random.IntN(50) + 1
		_ = b.transact(ctx, func(ctx context.Context) error {
			for _, change := range []int{-amount, amount} {
				id := fmt.Sprint("a", random.IntN(accountsEach))
				if _, err := b.DB.Collection("accounts").UpdateOne(ctx, raw.D("_id", id), raw.D("$inc", raw.D("balance", change))); err != nil {
					return err
				}
			}
			return nil
		})
	})
	opening, _, err := b.money(b.Context(), "branches/a")
	require.NoError(b.T, err)
	latest := map[string]bson.Timestamp{}
	stopReads := b.repeat(poll, func(ctx context.Context) {
		for _, name := range []string{"branches/a", "total/a"} {
			if money, asOf, err := b.money(ctx, name); err == nil {
				assert.Equal(b.T, opening, money, "%s as of %v", name, asOf)
				assert.False(b.T, asOf.Before(latest[name]), "%s went back from %v to %v", name, latest[name], asOf)
				latest[name] = asOf
			}
		}
	})
	return func() {
		stopTransfers()
		stopReads()
		require.NotEmpty(b.T, latest)
	}
}

// money adds up the balances of a view, as an application reads it.
func (b *bank) money(ctx context.Context, name string) (sum int64, asOf bson.Timestamp, err error) {
	rows, err := view.Reader{Database: b.DB}.Read(ctx, idOf(name), view.Query{})
	if err != nil {
		return 0, asOf, err
	}
	defer rows.Close(ctx)
	for rows.Next(ctx) {
		sum += rows.Result().Lookup("balance").AsInt64()
	}
	return sum, rows.Status.AsOf, rows.Err()
}

func (b *bank) awaitMoney(name string, want int64) {
	b.T.Helper()
	b.await(func(ctx context.Context) error {
		money, _, err := b.money(ctx, name)
		if err == nil && money != want {
			err = fmt.Errorf("%s has %d, not %d", name, money, want)
		}
		return err
	})
}

func idOf(name string) view.ID { return view.IDOf(raw.Value(name)) }

// awaitProgress returns once a view holds writes that were made after the call.
func (b *bank) awaitProgress(name string) {
	b.T.Helper()
	now := b.now()
	b.await(func(ctx context.Context) error {
		_, asOf, err := b.money(ctx, name)
		if err == nil && !asOf.After(now) {
			err = fmt.Errorf("%s stays at %v", name, asOf)
		}
		return err
	})
}

// stop ends the binary as an operator does, so that it stores its position.
func (b *bank) stop() {
	b.T.Helper()
	b.process.Signal(os.Interrupt)
	require.Zero(b.T, b.process.Wait())
}
