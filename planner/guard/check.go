package guard

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

var errTooNested = fmt.Errorf("sub-pipelines nest more than %d deep; move the inner part to a view of its own", MaxNesting)

// Check decides whether a pipeline can be scoped, and expands the MongoDB views
// that it reads. The pipeline runs on the first of collections and may read only
// those; a MongoDB view among them brings its own sources. Every error is a
// *[Refusal].
func Check(collections []string, pipeline []bson.Raw, catalog Catalog) (Query, error) {
	if len(collections) == 0 {
		return Query{}, &Refusal{Path: "collections", Reason: "it is empty; list the collection that the pipeline runs on first"}
	}
	c := checker{
		listed:    collections,
		catalog:   catalog,
		collation: catalog[collections[0]].Collation,
		sources:   map[string]bool{},
	}
	for _, name := range collections {
		if err := view.CheckCollectionName(name); err != nil {
			return Query{}, refusal("collections", "", err)
		}
	}
	root, err := c.resolve(collections[0], place{})
	if err != nil {
		return Query{}, refusal("collections", "", err)
	}
	stages, err := c.pipeline(pipeline, place{path: "pipeline"})
	if err != nil {
		return Query{}, err
	}
	if stages, err = root.followedBy(stages); err != nil {
		return Query{}, refusal("pipeline", "", err)
	}
	for _, stage := range stages {
		if err := checkEncoding(stage, 1); err != nil {
			return Query{}, refusal("pipeline", "", fmt.Errorf("with its MongoDB views expanded, %w", err))
		}
	}
	return Query{
		Collection: root.collection,
		Pipeline:   stages,
		Collation:  c.collation,
		Sources:    slices.Sorted(maps.Keys(c.sources)),
	}, nil
}

type checker struct {
	listed    []string
	catalog   Catalog
	collation bson.Raw

	sources map[string]bool
	stages  int
	bytes   int
}

// A place is where in the pipeline the checker is.
type place struct {
	path    string
	nesting int
	// inView is set in a MongoDB view's definition, whose sources need no listing.
	inView bool
	// counted is set inside a stage whose size and encoding are already checked.
	counted bool
	// sourceless is set in a sub-pipeline that names no collection.
	sourceless bool
}

func (p place) inside(stage, option string) place {
	return place{path: p.path + "." + stage + "." + option, nesting: p.nesting + 1, inView: p.inView, counted: true}
}

// refusal places an error, unless a stage further in already has.
func refusal(path, stage string, err error) error {
	if placed := (*Refusal)(nil); errors.As(err, &placed) {
		return placed
	}
	return &Refusal{Path: path, Stage: stage, Reason: err.Error()}
}

func (c *checker) pipeline(stages []bson.Raw, at place) ([]bson.Raw, error) {
	if at.nesting > MaxNesting {
		return nil, errTooNested
	}
	checked := make([]bson.Raw, 0, len(stages))
	for i, stage := range stages {
		here := at
		here.path = fmt.Sprintf("%s[%d]", at.path, i)
		here.sourceless = at.sourceless && i == 0
		if err := c.count(stage, at); err != nil {
			return nil, refusal(here.path, "", err)
		}
		expanded, err := c.stage(stage, here)
		if err != nil {
			name, _ := raw.First(stage)
			return nil, refusal(here.path, name, err)
		}
		checked = append(checked, expanded)
	}
	return checked, nil
}

// count holds a stage against the limits, before any other work is spent on it.
func (c *checker) count(stage bson.Raw, at place) error {
	if c.stages++; c.stages > MaxStages {
		return fmt.Errorf("the pipeline has more than %d stages; split it into a chain of views", MaxStages)
	}
	if at.counted {
		return nil
	}
	if c.bytes += len(stage); c.bytes > MaxBytes {
		return fmt.Errorf("the pipeline is larger than %d MiB; move its data into a collection", MaxBytes>>20)
	}
	return checkEncoding(stage, 1)
}

func (c *checker) stage(stage bson.Raw, at place) (bson.Raw, error) {
	if fields := len(parseSpec(raw.Embed(stage))); fields != 1 {
		return nil, fmt.Errorf("a stage has exactly one field, and this has %d", fields)
	}
	name, value := raw.First(stage)
	switch reason, known := verdicts[name]; {
	case !known:
		return nil, errors.New("the guard does not know this stage, so it cannot tell what it reads; check the spelling")
	case reason != accepted:
		return nil, errors.New(reason)
	case name == "$documents" && !at.sourceless:
		return nil, errors.New("it can only begin the pipeline of a $lookup or $unionWith that names no collection")
	}

	reads := options[name] != nil
	short := name == "$unionWith" && value.Type == bson.TypeString
	if (reads || name == "$facet" || name == "$match") && !short && value.Type != bson.TypeEmbeddedDocument {
		return nil, errors.New("its value must be a document")
	}
	if !reads && name != "$facet" {
		return stage, checkOperators(value)
	}
	if err := checkUniqueNames(value); err != nil {
		return nil, err
	}
	_, s := parseStage(stage)
	if name == "$facet" {
		return c.facet(s, at)
	}
	if err := checkOptions(name, s); err != nil {
		return nil, err
	}
	switch name {
	case "$lookup", "$unionWith":
		return c.subquery(name, stage, s, at)
	case "$graphLookup":
		return c.graphLookup(s, at)
	default:
		return stage, nil
	}
}

func (c *checker) facet(branches spec, at place) (bson.Raw, error) {
	for i, branch := range branches {
		stages, ok := raw.Documents(branch.value)
		if !ok || len(stages) == 0 {
			return nil, fmt.Errorf("%q must be %s, with at least one", branch.name, aPipeline)
		}
		stages, err := c.pipeline(stages, at.inside("$facet", branch.name))
		if err != nil {
			return nil, err
		}
		branches[i].value = raw.Value(stages)
	}
	return branches.stage("$facet"), nil
}

// subquery checks a $lookup or a $unionWith.
func (c *checker) subquery(name string, stage bson.Raw, s spec, at place) (bson.Raw, error) {
	option := sourceOption(name)
	inside := at.inside(name, "pipeline")
	inside.sourceless = !s.has(option)
	switch {
	case inside.sourceless && firstStageName(s.stages()) != "$documents":
		return nil, fmt.Errorf("it needs %q, or a pipeline that begins with $documents", option)
	case s.has("localField") != s.has("foreignField"):
		return nil, errors.New(`"localField" and "foreignField" go together; give both or neither`)
	case name == "$lookup" && !s.has("localField") && !s.has("pipeline"):
		return nil, errors.New(`it needs "localField" and "foreignField", or "pipeline"`)
	}

	stages, err := c.pipeline(s.stages(), inside)
	if err != nil {
		return nil, err
	}
	if inside.sourceless {
		return s.withStages(stages).stage(name), nil
	}
	from, err := c.resolve(s.text(option), inside)
	if err != nil {
		return nil, err
	}
	if from.collection == s.text(option) && len(stages) == 0 {
		return stage, nil
	}
	s = s.with(option, from.collection)
	if s.has("foreignField") && !keepsField(from.stages, topField(s.text("foreignField"))) {
		if !canCorrelate(s) {
			return nil, fmt.Errorf("it joins a MongoDB view that computes its rows or keys by a path with an array position "+
				`or more than %d parts; use "let" and "pipeline"`, maxKeyParts)
		}
		s, stages = correlate(s, stages)
	}
	if stages, err = from.followedBy(stages); err != nil {
		return nil, err
	}
	return s.withStages(stages).stage(name), nil
}

func (c *checker) graphLookup(s spec, at place) (bson.Raw, error) {
	for _, option := range []string{"from", "as"} {
		if !s.has(option) {
			return nil, fmt.Errorf("it needs %q", option)
		}
	}
	from, err := c.resolve(s.text("from"), at.inside("$graphLookup", "from"))
	if err != nil {
		return nil, err
	}
	// $graphLookup takes a filter but no pipeline, and its result has no order.
	for _, stage := range from.stages {
		switch name, v := raw.First(stage); name {
		case "$sort":
		case "$match":
			s = s.restricted("restrictSearchWithMatch", v.Value)
		default:
			return nil, fmt.Errorf("the MongoDB view %q has a %s stage, and only $match and $sort can be scoped here; "+
				"search the collection %q instead", s.text("from"), name, from.collection)
		}
	}
	return s.with("from", from.collection).stage("$graphLookup"), nil
}
