package rowdiff_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/rowdiff"
)

func compare(t *testing.T, pipeline, expected, stored string) rowdiff.Report {
	c := rowdiff.New()
	defer c.Close()
	for _, row := range mongotest.Pipeline(t, "["+expected+"]") {
		require.NoError(t, c.AddExpected(row))
	}
	for _, row := range mongotest.Pipeline(t, "["+stored+"]") {
		require.NoError(t, c.AddStored(row))
	}
	report, err := c.Report(rowdiff.LatitudeOf(mongotest.Pipeline(t, "["+pipeline+"]")), 10)
	require.NoError(t, err)
	return report
}

func TestOnlyWhatTheServerLeavesOpenMayDiffer(t *testing.T) {
	const (
		sum    = `{"$group": {"_id": "$k", "v": {"$sum": "$v"}}}`
		push   = `{"$group": {"_id": "$k", "v": {"$push": "$v"}}}`
		first  = `{"$group": {"_id": "$k", "v": {"$first": "$v"}, "n": {"$sum": 1}}}`
		byID   = `{"$sort": {"at": 1, "_id": 1}},`
		best   = `{"$sort": {"v": -1}}, {"$limit": 1}`
		joined = `{"$lookup": {"from": "b", "localField": "k", "foreignField": "k", "as": "v"}}`
	)
	for _, c := range []struct {
		pipeline, expected, stored string
		differences                int
	}{
		{``, `{"v": 1}, {"v": 1}, {"v": 2}`, `{"v": 2}, {"v": 1}, {"v": 1}`, 0},
		{``, `{"v": 1}, {"v": 1}`, `{"v": 1}`, 1},
		{``, `{"_id": 1, "v": 1}`, `{"_id": 1, "v": 1.0}`, 1},
		{``, `{"_id": 1, "v": 0.3}`, `{"_id": 1, "v": 0.30000000000000004}`, 1},
		{``, `{"_id": 1, "v": [1, 2]}`, `{"_id": 1, "v": [2, 1]}`, 1},
		{sum, `{"_id": 1, "v": 0.3}`, `{"_id": 1.0, "v": 0.30000000000000004}`, 0},
		{sum, `{"_id": 1, "v": 0.3}`, `{"_id": 1, "v": 0.300001}`, 1},
		{sum, `{"_id": 1, "v": 3}`, `{"_id": 1, "v": 3.0}`, 1},
		{sum, `{"_id": 1, "v": {"$numberDecimal": "1.000000000000000000000000000000001"}}`, `{"_id": 1, "v": {"$numberDecimal": "1.00"}}`, 0},
		{sum, `{"_id": 1, "v": {"$numberDecimal": "1000000000000.01"}}`, `{"_id": 1, "v": {"$numberDecimal": "1000000000000.02"}}`, 1},
		{sum + `, {"$project": {"_id": 0, "v": 1}}`, `{"v": 0.3}, {"v": 7.0}, {"v": 9.0}`, `{"v": 0.30000000000000004}, {"v": 9.0000000000001}, {"v": 7.0000000000001}`, 0},
		{sum + `, {"$project": {"_id": 0, "k": "$_id"}}`, `{"k": 1}`, `{"k": 1.0}`, 0},
		{push, `{"_id": 1, "v": [1, 2, 2]}`, `{"_id": 1, "v": [2, 1, 2]}`, 0},
		{push, `{"_id": 1, "v": [1, 2, 2]}`, `{"_id": 1, "v": [2, 1, 1]}`, 1},
		{byID + push, `{"_id": 1, "v": [1, 2]}`, `{"_id": 1, "v": [2, 1]}`, 1},
		{first, `{"_id": 1, "v": "a", "n": 2}`, `{"_id": 1, "v": "b", "n": 2}`, 0},
		{first, `{"_id": 1, "v": "a", "n": 2}`, `{"_id": 1, "v": "b", "n": 3}`, 1},
		{byID + first, `{"_id": 1, "v": "a", "n": 2}`, `{"_id": 1, "v": "b", "n": 2}`, 1},
		{best, `{"_id": 1, "v": 5}`, `{"_id": 2, "v": 5}`, 0},
		{best, `{"_id": 1, "v": 5}`, `{"_id": 2, "v": 4}`, 2},
		{best, `{"_id": 1, "v": 5, "x": 1}`, `{"_id": 1, "v": 5, "x": 2}`, 1},
		{best, `{"_id": 1, "v": 5}`, ``, 1},
		{byID + `{"$limit": 1}`, `{"_id": 1, "at": 5}`, `{"_id": 2, "at": 5}`, 2},
		{joined, `{"_id": 1, "v": [{"a": 1}, {"a": 2}]}`, `{"_id": 1, "v": [{"a": 2}, {"a": 1}]}`, 0},
		{joined + `, {"$set": {"v": {"$first": "$v"}}}`, `{"_id": 1, "v": {"a": 1}}`, `{"_id": 1, "v": {"a": 2}}`, 0},
		{`{"$set": {"r": {"$rand": {}}}}`, `{"_id": 1, "r": 0.1}`, `{"_id": 1, "r": 0.9}`, 0},
		{`{"$set": {"r": "$$NOW"}}`, `{"_id": 1, "r": 1, "v": 1}`, `{"_id": 1, "r": 2, "v": 2}`, 1},
		{`{"$set": {"r": {"$literal": "$$NOW"}}}`, `{"_id": 1, "r": 1}`, `{"_id": 1, "r": 2}`, 1},
		{`{"$sample": {"size": 1}}`, `{"_id": 1}`, `{"_id": 2}`, 0},
	} {
		require.Equal(t, c.differences, compare(t, c.pipeline, c.expected, c.stored).Differences(), "%+v", c)
	}
}

func TestReportListsEachKind(t *testing.T) {
	require.Equal(t, rowdiff.Report{Equal: 1, Missing: 1, Extra: 1, Changed: 1, Samples: []rowdiff.Difference{
		{Expected: raw.Doc("_id", 2, "v", 1), Stored: raw.Doc("_id", 2, "v", 2)}, {Expected: raw.Doc("v", 3)}, {Stored: raw.Doc("v", 4)},
	}}, compare(t, ``, `{"_id": 1}, {"v": 3}, {"_id": 2, "v": 1}`, `{"v": 4}, {"_id": 2, "v": 2}, {"_id": 1}`))
}

func TestResultsThatOutgrowMemory(t *testing.T) {
	const rows, wrong = 30_000, 1000
	c := rowdiff.New()
	defer c.Close()
	for i := range rows {
		require.NoError(t, c.AddExpected(raw.Doc("_id", i, "v", i%wrong, "padding", [64]byte{})))
		require.NoError(t, c.AddStored(raw.Doc("_id", i, "v", max(1, i%wrong), "padding", [64]byte{})))
	}
	report, err := c.Report(rowdiff.Latitude{}, 3)
	require.NoError(t, err)
	require.Equal(t, []int{rows - rows/wrong, rows / wrong, 3}, []int{report.Equal, report.Changed, len(report.Samples)})
}
