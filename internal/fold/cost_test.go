package fold

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value/valuetest"
)

var samples = map[string]func(n int) bson.RawValue{
	"ints":     func(n int) bson.RawValue { return raw.Value(n) },
	"prices":   func(n int) bson.RawValue { return raw.Value(float64(n) / 100) },
	"decimals": func(n int) bson.RawValue { return valuetest.Decimal(fmt.Sprintf("%dE-%d", n, n%3)) },
	"spread":   func(n int) bson.RawValue { return raw.Value(float64(n) * []float64{1e-90, 1e90}[n%2]) },
	"strings":  func(n int) bson.RawValue { return raw.Value(fmt.Sprintf("%*d", n%200, n)) },
}

func sampleTerms(kind string, count int) []Term {
	random := rand.New(rand.NewPCG(1, 2))
	terms := make([]Term, count)
	for i := range terms {
		terms[i] = Term{Order: binary.BigEndian.AppendUint64(nil, random.Uint64()), Value: samples[kind](random.IntN(1e6))}
	}
	return terms
}

func liveHeap() int {
	runtime.GC()
	runtime.GC() // pools survive one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestSizeIsCloseToTheHeapHeld(t *testing.T) {
	for _, c := range []struct {
		op, kind             string
		groups, adds, remove int
	}{
		{"$sum", "ints", 20000, 3, 0},
		{"$sum", "prices", 20000, 3, 0},
		{"$sum", "spread", 10000, 8, 0},
		{"$avg", "decimals", 5000, 8, 0},
		{"$stdDevPop", "prices", 10000, 8, 0},
		{"$first", "ints", 10000, 1, 0},
		{"$max", "prices", 300, 500, 10},
		{"$addToSet", "strings", 20, 2000, 0},
		{"$push", "strings", 100, 2000, 1900},
	} {
		terms := sampleTerms(c.kind, c.adds)
		groups := make([]Accumulator, c.groups)
		before, estimate := liveHeap(), 0
		for i := range groups {
			groups[i] = folded(Spec{Op: c.op}, terms)
			for _, term := range terms[:c.remove] {
				require.NoError(t, groups[i].Remove(term))
			}
			estimate += groups[i].Size()
		}
		require.InEpsilon(t, liveHeap()-before, estimate, 0.2, "%+v", c)
		runtime.KeepAlive(groups)
		runtime.KeepAlive(terms)
	}
}

func TestAddsThatKeepNothingDoNotAllocate(t *testing.T) {
	for _, op := range []string{"$sum", "$avg", "$min", "$max", "$first", "$bottomN"} {
		terms := sampleTerms("prices", 2000)
		acc := folded(Spec{Op: op, N: 3}, terms)
		middling := Term{Order: []byte{0x80}, Value: raw.Value(5000.01)}
		require.Zero(t, testing.AllocsPerRun(1, func() {
			acc.Add(middling)
			middling.Order[0]++
		}), op)
	}
}

func BenchmarkFold300k(b *testing.B) {
	for _, kind := range []string{"ints", "prices", "decimals"} {
		terms := sampleTerms(kind, 300_000)
		for _, op := range []string{"$sum", "$stdDevPop", "$max", "$push"} {
			b.Run(op+"/"+kind, func(b *testing.B) {
				for b.Loop() {
					_, err := folded(Spec{Op: op}, terms).Result()
					require.NoError(b, err)
				}
			})
		}
	}
}
