package planner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/fold"
	"github.com/actorview/actorview/internal/raw"
)

// MaxLeaders is the largest $skip plus $limit that is kept incrementally.
const MaxLeaders = 10_000

func planSort(d draft, stage bson.Raw) (draft, string, error) {
	next := d.then(stage)
	for i := range next {
		next[i].rank = 0
	}
	return next, "costs nothing by itself: only a later stage can depend on the order", nil
}

// planLimit keeps the leaders as one group, whose bag it spreads again.
func planLimit(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	n, ok := count(spec)
	if !ok || n == 0 || n > MaxLeaders {
		return nil, "", fmt.Errorf("only a limit of up to %d documents is kept in memory", MaxLeaders)
	}
	group, err := d.fold(raw.Null, accumulated{name: Bag, spec: fold.Spec{Op: "$firstN", N: n}, argument: wholeDocument})
	if err != nil {
		return nil, "", err
	}
	group.Leading, group.Always = n, true
	next := draft{{group: group, spread: true, uniqueIDs: d.hasUniqueIDs()}}
	return next, "keeps the leaders and a reserve, and refills when that runs out", nil
}

func planSkip(d draft, stage bson.Raw) (draft, string, error) {
	_, spec := raw.First(stage)
	n, ok := count(spec)
	switch {
	case ok && n == 0:
		return d, "skips nothing", nil
	case !ok || len(d) != 1 || !d[0].spread || len(d[0].stages) > 0:
		return nil, "", errors.New("it has no $limit beside it")
	}
	next := slices.Clone(d)
	next[0].skip += n
	return next, "drops the first of the kept leaders", nil
}

// limitBeforeSkip turns [$skip s, $limit n] into [$limit s+n, $skip s], so that
// a $skip always works on kept leaders. written gives each stage's former position.
func limitBeforeSkip(pipeline []bson.Raw) (stages []bson.Raw, written []int) {
	stages = slices.Clone(pipeline)
	for i := range stages {
		written = append(written, i)
	}
	for i := len(stages) - 2; i >= 0; i-- {
		skip, isSkip := count(stages[i].Lookup("$skip"))
		limit, isLimit := count(stages[i+1].Lookup("$limit"))
		if isSkip && isLimit && limit > 0 {
			stages[i], stages[i+1] = raw.Doc("$limit", skip+limit), stages[i]
			written[i], written[i+1] = written[i+1], written[i]
		}
	}
	return stages, written
}

// parseSort also returns an expression for the top-level fields that the sort reads.
func parseSort(spec bson.RawValue) (sort []SortField, inputs bson.D, err error) {
	for path, v := range raw.Children(spec) {
		direction, ok := v.AsFloat64OK()
		if !ok || !isPlainPath(path) {
			return nil, nil, fmt.Errorf("the order by %q cannot be followed", path)
		}
		sort = append(sort, SortField{Path: strings.Split(path, "."), Descending: direction < 0})
		if top := topField(path); !slices.ContainsFunc(inputs, func(e bson.E) bool { return e.Key == top }) {
			inputs = append(inputs, bson.E{Key: top, Value: "$" + top})
		}
	}
	if len(sort) == 0 {
		return nil, nil, errMalformed
	}
	return sort, inputs, nil
}

func (f SortField) dotted() string { return strings.Join(f.Path, ".") }

func (f SortField) direction() int {
	if f.Descending {
		return -1
	}
	return 1
}
