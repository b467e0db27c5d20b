package planner

import (
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// A strategy extends a draft by one stage, and says what a change will cost
// there. Its error is the reason why the stage cannot be incremental. It need
// not validate the stage: the server parses the original before each build.
type strategy func(d draft, stage bson.Raw) (next draft, how string, err error)

// treatsAlone reports whether a stage's output for a document depends on nothing else.
func treatsAlone(name string) bool {
	return slices.Contains([]string{"$match", "$project", "$set", "$addFields", "$unset", "$unwind", "$replaceRoot", "$replaceWith", "$redact"}, name)
}

func strategyFor(name string) strategy {
	if treatsAlone(name) {
		return planAlone
	}
	switch name {
	case "$lookup", "$graphLookup":
		return planJoin
	case "$sort":
		return planSort
	case "$limit":
		return planLimit
	case "$skip":
		return planSkip
	case "$group":
		return planGroup
	case "$count":
		return planCount
	case "$sortByCount":
		return planSortByCount
	case "$bucket":
		return planBucket
	case "$unionWith":
		return planUnion
	case "$facet":
		return planFacet
	case "$setWindowFields":
		return planWindow
	}
	return nil
}

var errMalformed = errors.New("the stage has a form that the planner does not know")

func planAlone(d draft, stage bson.Raw) (draft, string, error) {
	return d.then(stage), "evaluated for the changed documents", nil
}

// apply extends the draft by the first of the stages that are left.
func (d draft) apply(left []bson.Raw) (draft, string, error) {
	stage := left[0]
	name, _ := raw.First(stage)
	plan := strategyFor(name)
	if plan == nil {
		return nil, "", errors.New("its output depends on all of its input")
	}
	if operator := unrepeatable(stage); operator != "" {
		return nil, "", fmt.Errorf("%s does not follow from the changed documents", operator)
	}
	if holdsDocuments(stage) {
		d = d.narrowedFor(left)
	}
	return plan(d, stage)
}

// applyAll extends the draft by a whole sub-pipeline, or not at all.
func (d draft) applyAll(stages []bson.Raw) (_ draft, err error) {
	stages, _ = limitBeforeSkip(stages)
	for i, stage := range stages {
		if d, _, err = d.apply(stages[i:]); err != nil {
			name, _ := raw.First(stage)
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return d, nil
}

// chooseStrategies makes the longest prefix of the pipeline incremental.
func (p *Plan) chooseStrategies() {
	stages, written := limitBeforeSkip(p.Query.Pipeline)
	p.Steps = make([]Step, len(stages))
	d := draft{{source: p.Query.Collection, uniqueIDs: true}}
	for i, stage := range stages {
		name, _ := raw.First(stage)
		next, how, err := d.apply(stages[i:])
		if err != nil {
			p.stopAt(d, stages[i:], written[i:], fmt.Errorf("%s: %w", name, err))
			return
		}
		d, p.Steps[written[i]] = next, Step{Stage: name, Mode: view.ModeIncremental, Reason: how}
	}
	p.Mode, p.Flow, p.UniqueIDs = view.ModeIncremental, d.rows(), d.hasUniqueIDs()
}

// stopAt runs the tail in full. What comes before it stays incremental if that
// ends in groups, which are fewer than the documents that they came from.
func (p *Plan) stopAt(d draft, tail []bson.Raw, written []int, cause error) {
	var gathered *Group
	if d.isGrouped() {
		gathered, _ = d.narrowedFor(tail).gatherAll() // Nil if the order cannot be kept.
	}
	if gathered == nil {
		p.runInFull(cause.Error())
		return
	}
	p.Mode, p.Flow, p.Tail = view.ModePartial, Flow{{Group: gathered}}, tail
	for i, stage := range tail {
		name, _ := raw.First(stage)
		p.Steps[written[i]] = Step{Stage: name, Mode: view.ModePartial, Reason: "runs over all groups, because of " + cause.Error()}
	}
}

func (p *Plan) runInFull(reason string) {
	p.Mode, p.Flow, p.Tail, p.UniqueIDs, p.Steps = view.ModeFull, nil, nil, false, nil
	for _, stage := range p.Query.Pipeline {
		name, _ := raw.First(stage)
		p.Steps = append(p.Steps, Step{Stage: name, Mode: view.ModeFull, Reason: reason})
	}
}

var (
	clockReaders = []string{"$$NOW", "$$CLUSTER_TIME", "$currentDate"}
	// unrepeatables give another value each time, or one that only the original query has.
	unrepeatables = slices.Concat(clockReaders, []string{
		"$rand", "$sampleRate", "$sample", "$createUUID", "$createObjectId", "$$USER_ROLES", "$meta", "$text",
	})
)

func unrepeatable(stage bson.Raw) string { return mention(raw.Embed(stage), unrepeatables) }

func readsClock(stages []bson.Raw) bool {
	return slices.ContainsFunc(stages, func(stage bson.Raw) bool { return mention(raw.Embed(stage), clockReaders) != "" })
}

// mention returns the first of the operators and variables that v holds at any depth.
func mention(v bson.RawValue, words []string) string {
	if text, ok := v.StringValueOK(); ok && isVariable(text) && slices.Contains(words, topField(text)) {
		return topField(text)
	}
	for name, child := range raw.Children(v) {
		if slices.Contains(words, name) {
			return name
		}
		if name == "$literal" {
			continue
		}
		if word := mention(child, words); word != "" {
			return word
		}
	}
	return ""
}
