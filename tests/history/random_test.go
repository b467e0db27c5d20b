package history

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/rig"
)

// viewed are the partitions that have views.
var viewed = []string{`"east"`, `7`}

// values has, for each field of a source document, what it can hold. The
// fractions are exact in binary, so that no order of adding them changes a sum.
var values = map[string][]string{
	"_part": {`"east"`, `"east"`, `"east"`, `7`, `{"$numberLong": "7"}`, `7.0`, `"west"`, `["east", 7]`, `null`},
	"kind":  {`"x"`, `"y"`, `"z"`, `null`},
	"rank":  {`1`, `1.0`, `{"$numberLong": "1"}`, `2`, `2.5`},
	"amount": {`1`, `3`, `-4`, `2147483647`, `{"$numberLong": "5"}`, `{"$numberLong": "4000000000"}`, `2.0`, `0.25`,
		`{"$numberDecimal": "1.50"}`, `{"$numberDouble": "NaN"}`, `"9"`, `null`},
	"tags":  {`[]`, `["p"]`, `["p", "q"]`, `["q", "q", "p"]`, `"p"`},
	"parts": {`1`, `2`, `3`, `4`, `6`, `12`, `1.5`, `0`},
	"note":  {`"unread"`, `"ignored"`},
}

var fieldNames = []string{"_part", "amount", "kind", "rank", "tags", "parts", "note"}

func drawField(t *rapid.T, name string) string {
	return fmt.Sprintf("%q: %s", name, rapid.SampledFrom(values[name]).Draw(t, name))
}

// write draws one command on a source.
var write = rapid.Custom(func(t *rapid.T) string {
	source := rapid.SampledFrom([]string{"entries", "entries", "entries", "kinds"}).Draw(t, "source")
	one := fmt.Sprintf(`{"_id": %d}`, rapid.IntRange(0, 7).Draw(t, "id"))
	field := rapid.SampledFrom(fieldNames).Draw(t, "field")
	update := func(statement string, args ...any) string {
		return fmt.Sprintf(`{"update": %q, "updates": [{%s}]}`, source, fmt.Sprintf(statement, args...))
	}
	switch rapid.SampledFrom([]string{"put", "put", "put", "set", "set", "set", "unset", "set many", "delete", "delete many"}).Draw(t, "verb") {
	case "put":
		var fields []string
		for _, name := range fieldNames {
			if rapid.IntRange(0, 4).Draw(t, "omit") < 4 {
				fields = append(fields, drawField(t, name))
			}
		}
		return update(`"q": %s, "u": {%s}, "upsert": true`, one, strings.Join(fields, ", "))
	case "set":
		return update(`"q": %s, "u": {"$set": {%s}}`, one, drawField(t, field))
	case "unset":
		return update(`"q": %s, "u": {"$unset": {%q: true}}`, one, field)
	case "set many":
		return update(`"q": {%s}, "u": {"$set": {%s}}, "multi": true`, drawField(t, "kind"), drawField(t, field))
	case "delete":
		return fmt.Sprintf(`{"delete": %q, "deletes": [{"q": %s, "limit": 1}]}`, source, one)
	}
	return fmt.Sprintf(`{"delete": %q, "deletes": [{"q": {%s}, "limit": 0}]}`, source, drawField(t, "kind"))
})

// step is one write or a transaction of several, and what follows it.
type step struct {
	Writes []string
	Then   string
}

var steps = rapid.Custom(func(t *rapid.T) step {
	return step{
		Writes: rapid.OneOf(rapid.SliceOfN(write, 1, 1), rapid.SliceOfN(write, 2, 6)).Draw(t, "writes"),
		Then:   rapid.SampledFrom(append(slices.Repeat([]string{"go on", "go on", "go on", "settle"}, 6), "restart")).Draw(t, "then"),
	}
})

func (s step) apply(r *rig.Rig) {
	if len(s.Writes) == 1 {
		r.Command(s.Writes[0])
		return
	}
	transact(r, func(ctx context.Context) error {
		for _, command := range s.Writes {
			if err := r.DB.RunCommand(ctx, mongotest.Doc(r.T, command)).Err(); err != nil {
				return err
			}
		}
		return nil
	})
}

func transact(r *rig.Rig, writes func(context.Context) error) {
	require.NoError(r.T, r.DB.Client().UseSession(r.Context(), func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, writes(ctx) })
		return err
	}))
}

func TestEachCommitOfARandomHistoryIsExact(t *testing.T) {
	rapid.Check(t, func(check *rapid.T) {
		images := rapid.Bool().Draw(check, "images")
		// With the small limit, many runs write a new generation.
		config := actors.Config{MaxTransactionRows: rapid.SampledFrom([]int{0, 0, 2}).Draw(check, "maxTransactionRows")}
		before := rapid.SliceOfN(write, 8, 20).Draw(check, "before")
		history := rapid.SliceOfN(steps, 20, 40).Draw(check, "history")

		r := rig.New(trial{t, check})
		for _, source := range []string{"entries", "kinds"} {
			r.Command(fmt.Sprintf(`{"create": %q, "changeStreamPreAndPostImages": {"enabled": %t}}`, source, images))
		}
		for _, command := range before {
			r.Command(command)
		}
		audit := newAudit(r)
		for _, partition := range viewed {
			for _, s := range shapes {
				audit.add(s, partition)
			}
		}
		r.Start(config)
		r.Settle()
		for _, s := range history {
			s.apply(r)
			switch s.Then {
			case "settle":
				r.Settle()
			case "restart":
				r.Engine.Close()
				r.Start(config)
			}
		}
		r.Settle()
		r.Engine.Close()
		audit.requireEachCommitExact()
	})
}
