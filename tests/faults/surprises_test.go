//go:build unix

package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

func (b *bank) rename(from, to string) {
	b.T.Helper()
	b.admin(`{"renameCollection": "%s.%s", "to": "%[1]s.%[3]s", "dropTarget": true}`, b.DB.Name(), from, to)
}

// out replaces a collection with the result of stages on another, or on itself.
func (b *bank) out(from, stages, to string) {
	b.T.Helper()
	b.Command(fmt.Sprintf(`{"aggregate": %q, "pipeline": [%s, {"$out": %q}], "cursor": {}}`, from, stages, to))
}

const doubled = `{"$set": {"balance": {"$multiply": ["$balance", 2]}}}`

// Each surprise leaves views to check. It may be followed by another once they are exact.
var surprises = map[string][]func(*bank){
	"source dropped": {
		func(b *bank) { b.Command(`{"drop": "accounts"}`) },
		func(b *bank) { b.addAccounts("accounts") },
	},
	"source renamed away and back": {
		func(b *bank) { b.rename("accounts", "old") },
		func(b *bank) { b.rename("old", "accounts") },
	},
	"source replaced":    {func(b *bank) { b.out("accounts", doubled, "accounts") }},
	"source made capped": {func(b *bank) { b.Command(`{"convertToCapped": "accounts", "size": 100000}`) }, (*bank).uncap},
	"source becomes a MongoDB view": {
		func(b *bank) {
			b.rename("accounts", "base")
			b.Command(`{"create": "accounts", "viewOn": "base", "pipeline": [` + doubled + `]}`)
		},
		func(b *bank) { b.Update("base", `{"_id": "a1"}`, `{"$inc": {"balance": 5}}`) },
		func(b *bank) {
			b.Command(`{"collMod": "accounts", "viewOn": "base", "pipeline": [{"$match": {"branch": 1}}]}`)
		},
		func(b *bank) { b.Command(`{"drop": "accounts"}`) },
		func(b *bank) { b.rename("base", "accounts") },
	},
	"target dropped":  {func(b *bank) { b.Command(`{"drop": "branches"}`) }},
	"target renamed":  {func(b *bank) { b.rename("branches", "old") }},
	"target replaced": {func(b *bank) { b.out("branches", doubled, "branches") }},
	"views dropped": {func(b *bank) {
		b.Command(`{"drop": "_aggregations"}`)
		b.out("accounts", doubled, "accounts")
		b.addViews()
	}},
	"views renamed away and back": {func(b *bank) {
		b.rename(rig.Views, "old")
		b.Update("accounts", `{}`, `{"$inc": {"balance": 5}}`)
		b.rename("old", rig.Views)
	}},
	"views replaced": {func(b *bank) {
		b.out(rig.Views, `{"$set": {"pipeline": {"$concatArrays": [[{"$literal": `+doubled+`}], "$pipeline"]}}}`, rig.Views)
	}},
	"engine's collection dropped": {func(b *bank) {
		b.Command(fmt.Sprintf(`{"drop": %q}`, view.Layout{}.WithDefaults().EngineCollection()))
		b.Update("accounts", `{}`, `{"$inc": {"balance": 5}}`)
	}},
	"database dropped": {func(b *bank) {
		b.Command(`{"dropDatabase": 1}`)
		b.addAccounts("accounts")
		b.addViews()
	}},
}

func (b *bank) uncap() {
	b.out("accounts", doubled, "plain")
	b.rename("plain", "accounts")
}

func TestSurprises(t *testing.T) {
	for name, steps := range surprises {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := openBank(t, "")
			for _, step := range steps {
				step(b)
				b.awaitExact()
			}
			b.requireIncremental()
		})
		t.Run(name+" while the engine is down", func(t *testing.T) {
			t.Parallel()
			b := openBank(t, "")
			b.stop()
			steps[0](b)
			b.run()
		})
	}
}

func TestLargeDocumentChanges(t *testing.T) {
	t.Parallel()
	b := newBank(t, "")
	b.Command(`{"create": "accounts", "changeStreamPreAndPostImages": {"enabled": true}}`)
	b.addAccounts("accounts")
	b.addViews()
	b.addView("copies", "a", "accounts", `[]`)
	b.run()

	accounts, from := b.DB.Collection("accounts"), len(b.process.Log())
	large := func(letter string, balance int) bson.D {
		return raw.D("_part", "a", "branch", 1, "balance", balance, "notes", strings.Repeat(letter, 9<<20))
	}
	_, err := accounts.UpdateByID(b.Context(), "a1", raw.D("$set", large("x", 1)))
	require.NoError(t, err)
	b.awaitExact()
	_, err = accounts.UpdateByID(b.Context(), "a1", raw.D("$set", large("y", 2)))
	require.NoError(t, err)
	_, err = accounts.ReplaceOne(b.Context(), raw.D("_id", "a1"), large("z", 3))
	require.NoError(t, err)
	b.awaitExact()
	b.Delete("accounts", `{"_id": "a1"}`)
	b.awaitExact()

	for _, line := range b.process.Log()[from:] {
		require.NotEqual(t, "warn", line.Field("level"), line.Text)
		require.False(t, isRun(line, "branches/a", "done", view.ModeFull), line.Text)
	}
}

func TestOneTransactionChangesAHundredThousandDocuments(t *testing.T) {
	const count = 100_000
	b := openBank(t, "")
	before, _, err := b.money(b.Context(), "total/a")
	require.NoError(t, err)
	seqOfOther := b.Status("branches/b").Seq
	from := len(b.process.Log())

	accounts := make([]bson.Raw, count)
	for i := range accounts {
		accounts[i] = raw.Doc("_id", i, "_part", "a", "branch", i%3, "balance", 1)
	}
	require.NoError(t, b.transact(b.Context(), func(ctx context.Context) error {
		_, err := b.DB.Collection("accounts").InsertMany(ctx, accounts)
		return err
	}))

	b.await(func(ctx context.Context) error {
		money, _, err := b.money(ctx, "total/a")
		require.NoError(t, err)
		if money == before {
			return fmt.Errorf("the total is still %d", money)
		}
		require.Equal(t, before+count, money, "a part of the transaction shows")
		return nil
	})
	require.Equal(t, seqOfOther, b.Status("branches/b").Seq)
	for _, line := range b.process.Log()[from:] {
		require.NotEqual(t, "b", line.Field("partition"), "the other tenant ran: %s", line.Text)
	}
}

func TestTimeSeriesSourceIsRefreshed(t *testing.T) {
	t.Parallel()
	b := newBank(t, "")
	b.Insert(rig.Views, `{"_id": "branches/a", "_part": "a", "targetCollection": "branches", "collections": ["readings"],
		"refreshEvery": "1s", "pipeline": `+byBranch+`}`)
	b.run()

	b.Command(`{"create": "readings", "timeseries": {"timeField": "at", "metaField": "_part"}}`)
	for range 2 {
		b.Insert("readings",
			`{"at": {"$date": "2026-01-01T00:00:00Z"}, "_part": "a", "branch": 1, "balance": 5}`,
			`{"at": {"$date": "2026-01-01T00:00:00Z"}, "_part": "b", "branch": 1, "balance": 7}`)
		b.awaitExact()
	}
}

func TestSourceIsReplacedAgainAndAgain(t *testing.T) {
	t.Parallel()
	b := openBank(t, "")
	// The first account counts the rounds, and the second pays for that.
	round := raw.D("$set", raw.D("balance", raw.D("$add", bson.A{"$balance",
		raw.D("$switch", raw.D("default", 0, "branches", bson.A{
			raw.D("case", raw.D("$eq", bson.A{"$_id", "a0"}), "then", 1), raw.D("case", raw.D("$eq", bson.A{"$_id", "a1"}), "then", -1),
		}))})))
	stopReplacing := b.repeat(10*time.Millisecond, func(ctx context.Context) {
		_, err := b.DB.Collection("accounts").Aggregate(ctx, bson.A{round, raw.D("$out", "accounts")})
		assert.NoError(t, err)
	})
	stopReading := b.repeat(poll, func(ctx context.Context) {
		money, asOf, err := b.money(ctx, "branches/a")
		assert.NoError(t, err)
		assert.EqualValues(t, accountsEach*openingBalance, money, "as of %v", asOf)
	})
	for range 10 {
		b.awaitProgress("branches/a")
	}
	stopReplacing()
	b.awaitExact()
	stopReading()
	b.requireIncremental()
}

// MongoDB 6.0 reads such a source as empty, at any earlier time.
func TestSourceGoesWhileARunReadsIt(t *testing.T) {
	for name, away := range map[string]func(*bank){
		"dropped": func(b *bank) { b.Command(`{"drop": "accounts"}`) },
		"renamed": func(b *bank) { b.rename("accounts", "old") },
	} {
		t.Run(name, func(t *testing.T) {
			b := openBank(t, "")
			awaitStrikes := b.failCommands(`{"times": 1}`, fmt.Sprintf(
				`"failCommands": ["aggregate"], "namespace": "%s.accounts", "blockConnection": true, "blockTimeMS": 1000`, b.DB.Name()))
			statuses, err := b.DB.Collection(rig.Views).Watch(b.Context(), bson.A{raw.D("$match", raw.D("documentKey._id", "copies/a", "operationType", "update"))})
			require.NoError(t, err)
			defer statuses.Close(t.Context())
			b.addView("copies", "a", "accounts", copied)
			definition, err := b.Oracle.Stored(b.Context(), idOf("copies/a"), bson.Timestamp{})
			require.NoError(t, err)
			rowsBefore, err := b.Oracle.Expected(b.Context(), definition.Definition, bson.Timestamp{})
			require.NoError(t, err)
			awaitStrikes(1)
			before := b.now()
			away(b)

			require.True(t, statuses.Next(b.Context()), statuses.Err())
			var committedAt bson.Timestamp
			committedAt.T, committedAt.I = statuses.Current.Lookup("clusterTime").Timestamp()
			first, err := b.Oracle.Stored(b.Context(), idOf("copies/a"), committedAt)
			require.NoError(t, err)
			if first.Status.AsOf.After(before) {
				rowsBefore = nil
			}
			require.NoError(t, oracle.Compare(rowsBefore, first.Rows))
			b.awaitExact()
		})
	}
}
