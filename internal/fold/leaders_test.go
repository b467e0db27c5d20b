package fold

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"pgregory.net/rapid"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/internal/value/valuetest"
)

// numbered returns terms that sort by n, where each two share an order.
func numbered(n int) ([]byte, bson.RawValue) {
	return value.AppendKey(nil, raw.Value(n/2)), raw.Value(bson.ObjectID{byte(n >> 8), byte(n)})
}

func requireLeaders(t require.TestingT, l *Leaders, want []int) {
	values, err := l.Values()
	require.NoError(t, err)
	got := []int{}
	for _, v := range values {
		got = append(got, int(v.Value[0])<<8|int(v.Value[1]))
	}
	require.Equal(t, append([]int{}, want...), got)
}

func TestLeadersFollowASortedSlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		need := rapid.SampledFrom([]int{0, 1, 3, 40}).Draw(t, "need")
		numbers := rapid.IntRange(0, rapid.SampledFrom([]int{3, 50, 5000}).Draw(t, "greatest"))
		l := NewLeaders(need)
		var all []int
		for range 8 {
			for range rapid.IntRange(0, 200).Draw(t, "adds") {
				n := numbers.Draw(t, "added")
				l.Add(numbered(n))
				all = append(all, n)
			}
			slices.Sort(all)
			for range rapid.IntRange(0, len(all)).Draw(t, "removes") {
				i := rapid.IntRange(0, len(all)-1).Draw(t, "removed")
				require.NoError(t, l.Remove(numbered(all[i])))
				all = slices.Delete(all, i, i+1)
			}
			if _, err := l.Values(); err != nil {
				require.ErrorIs(t, err, ErrExhausted)
				require.Less(t, l.present, need)
				l = NewLeaders(need)
				for _, n := range all[:min(len(all), Kept(need)+1)] {
					l.Add(numbered(n))
				}
			}
			if need == 0 {
				requireLeaders(t, l, all)
			} else {
				requireLeaders(t, l, all[:min(len(all), need)])
			}
			requireBooksBalance(t, l)
		}
	})
}

func requireBooksBalance(t *rapid.T, l *Leaders) {
	var present, vacant, bytes int
	for _, e := range l.entries {
		present += int(e.count)
		bytes += cap(e.data)
		if e.count == 0 {
			vacant++
		}
	}
	require.Equal(t, []int{present, vacant, bytes}, []int{l.present, l.vacant, l.bytes})
	require.LessOrEqual(t, present, Kept(l.need))
}

func TestLeadersNeverPromoteOverADroppedEntry(t *testing.T) {
	l, kept := NewLeaders(1), Kept(1)
	for n := kept; n >= 0; n-- {
		l.Add(numbered(n))
	}
	for n := range kept {
		requireLeaders(t, l, []int{n})
		require.NoError(t, l.Remove(numbered(n)))
	}
	l.Add(numbered(kept + 1))
	_, err := l.Values()
	require.ErrorIs(t, err, ErrExhausted)
	require.NoError(t, l.Remove(numbered(kept+2)), "it may be one of those dropped")
	require.ErrorIs(t, l.Remove(numbered(0)), ErrUnknownTerm)

	l.Add(numbered(5))
	requireLeaders(t, l, []int{5})
}

func TestLeadersOutlastUpdatesAmongEqualEntries(t *testing.T) {
	l := NewLeaders(1)
	for range 1000 {
		l.Add(numbered(7))
	}
	for range 1000 {
		l.Add(numbered(7))
		require.NoError(t, l.Remove(numbered(7)))
	}
	requireLeaders(t, l, []int{7})
}

func TestKeptDoesNotOverflow(t *testing.T) {
	require.Equal(t, 74, Kept(10))
	require.Equal(t, 1250, Kept(1000))
	require.Equal(t, math.MaxInt-1, Kept(math.MaxInt))
	require.Equal(t, math.MaxInt-1, Kept(0))
}

func TestSpellingsShowOneThatIsPresent(t *testing.T) {
	inOrder := valuetest.Pool(1.0, 1, int64(1), valuetest.Decimal("1"), valuetest.Decimal("1.0"))
	rapid.Check(t, func(t *rapid.T) {
		var s Spellings
		counts := make([]int, len(inOrder))
		for range 40 {
			switch i := rapid.IntRange(0, len(inOrder)-1).Draw(t, "spelling"); {
			case rapid.IntRange(0, 2).Draw(t, "step") == 2:
				s.Add(inOrder[i])
				counts[i]++
			case counts[i] == 0:
				require.ErrorIs(t, s.Remove(inOrder[i]), ErrUnknownTerm)
			default:
				require.NoError(t, s.Remove(inOrder[i]))
				counts[i]--
			}
			least := slices.IndexFunc(counts, func(n int) bool { return n > 0 })
			require.Equal(t, least < 0, s.Empty())
			if least < 0 {
				require.Zero(t, s.Value())
			} else {
				require.True(t, inOrder[least].Equal(s.Value()))
			}
		}
	})
}
