package planner_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
)

// examples has a specification for each stage that the guard accepts.
var examples = map[string]string{
	"$addFields":       `{"a": 1}`,
	"$bucket":          `{"groupBy": "$a", "boundaries": [0, 1]}`,
	"$bucketAuto":      `{"groupBy": "$a", "buckets": 2}`,
	"$count":           `"n"`,
	"$densify":         `{"field": "a", "range": {"step": 1, "bounds": "full"}}`,
	"$documents":       `[{}]`,
	"$facet":           `{"f": [{"$count": "n"}]}`,
	"$fill":            `{"output": {"a": {"value": 0}}}`,
	"$geoNear":         `{"near": [0, 0], "distanceField": "d"}`,
	"$graphLookup":     `{"from": "customers", "startWith": "$a", "connectFromField": "a", "connectToField": "_id", "as": "j"}`,
	"$group":           `{"_id": "$a"}`,
	"$limit":           `1`,
	"$lookup":          `{"from": "customers", "localField": "a", "foreignField": "_id", "as": "j"}`,
	"$match":           `{"a": 1}`,
	"$project":         `{"a": 1}`,
	"$redact":          `"$$KEEP"`,
	"$replaceRoot":     `{"newRoot": "$a"}`,
	"$replaceWith":     `"$a"`,
	"$sample":          `{"size": 1}`,
	"$set":             `{"a": 1}`,
	"$setWindowFields": `{"partitionBy": "$a", "output": {"n": {"$count": {}}}}`,
	"$skip":            `1`,
	"$sort":            `{"a": 1}`,
	"$sortByCount":     `"$a"`,
	"$unionWith":       `"customers"`,
	"$unset":           `"a"`,
	"$unwind":          `"$a"`,
}

var (
	tableRow  = regexp.MustCompile("(?m)^\\| (`\\$.*?) \\| (incremental|partial|full|refused) \\| .+ \\|$")
	stageName = regexp.MustCompile(`\$\w+`)
)

func TestManualListsEveryStage(t *testing.T) {
	page, err := os.ReadFile("../docs/pipelines.md")
	require.NoError(t, err)
	listed := map[string]string{}
	for _, row := range tableRow.FindAllStringSubmatch(string(page), -1) {
		for _, name := range stageName.FindAllString(row[1], -1) {
			assert.NotContains(t, listed, name)
			listed[name] = row[2]
		}
	}
	planned := map[string]string{}
	for _, stage := range guard.Stages() {
		planned[stage.Name] = bestMode(t, stage)
	}
	require.Equal(t, planned, listed)
}

// bestMode plans a stage after a group, or where it must stand if it cannot stand there.
func bestMode(t *testing.T, stage guard.Stage) string {
	if stage.Refused != "" {
		_, err := plan(t, fmt.Sprintf(`[{%q: {}}]`, stage.Name), planner.Options{})
		require.ErrorContains(t, err, stage.Refused)
		return "refused"
	}
	require.Contains(t, examples, stage.Name)
	stages := []string{fmt.Sprintf(`{%q: %s}`, stage.Name, examples[stage.Name])}
	switch stage.Name {
	case "$geoNear":
	case "$documents":
		stages[0] = `{"$unionWith": {"pipeline": [` + stages[0] + `]}}`
		fallthrough
	default:
		stages = slices.Insert(stages, 0, `{"$group": {"_id": "$k", "a": {"$sum": 1}}}`)
	}
	p, err := plan(t, "["+strings.Join(stages, ", ")+"]", planner.Options{})
	require.NoError(t, err, stage.Name)
	return string(p.Mode)
}
