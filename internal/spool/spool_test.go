package spool

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

func sized(size int) bson.Raw { return raw.Doc("text", strings.Repeat("x", size)) }

func TestDocumentsComeBackInOrderAndLeaveNoFile(t *testing.T) {
	for name, sizes := range map[string][]int{
		"none":                {},
		"in memory":           {0, 10, 3},
		"in the file":         {memoryLimit},
		"in both":             {5, memoryLimit / 2, memoryLimit / 2, 7},
		"larger than buffers": {3 * memoryLimit, 1, 2 * memoryLimit, 2},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			t.Setenv("TMPDIR", dir)
			var s Spool
			var want []bson.Raw
			for _, size := range sizes {
				doc := sized(size)
				want = append(want, slices.Clone(doc))
				require.NoError(t, s.Add(doc))
				clear(doc)
				require.Less(t, len(s.tail), memoryLimit)
			}
			require.Equal(t, len(want), s.Len())
			for range 2 {
				var got []bson.Raw
				require.NoError(t, s.Each(func(doc bson.Raw) error {
					got = append(got, slices.Clone(doc))
					return nil
				}))
				require.Equal(t, want, got)
			}
			s.Close()
			require.Zero(t, s)
			left, err := os.ReadDir(dir)
			require.NoError(t, err)
			require.Empty(t, left)
		})
	}
}

func TestAVisitsErrorEndsTheVisits(t *testing.T) {
	for _, size := range []int{1, memoryLimit} {
		var s Spool
		require.NoError(t, errors.Join(s.Add(sized(size)), s.Add(sized(size))))
		visits := 0
		require.ErrorIs(t, s.Each(func(bson.Raw) error { visits++; return os.ErrClosed }), os.ErrClosed)
		require.Equal(t, 1, visits)
		s.Close()
	}
}

func TestOnlyALongSpoolNeedsTheTemporaryDirectory(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	var s Spool
	defer s.Close()
	require.NoError(t, s.Add(sized(1)))
	require.ErrorIs(t, s.Add(sized(memoryLimit)), os.ErrNotExist)
}
