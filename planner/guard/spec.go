package guard

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// A spec is a stage's options. Its methods return a changed copy.
type spec []specField

type specField struct {
	name  string
	value bson.RawValue
}

func parseSpec(v bson.RawValue) spec {
	var s spec
	for name, value := range raw.Children(v) {
		s = append(s, specField{name, value})
	}
	return s
}

// parseStage returns a stage's name and options, spelling out the short form of $unionWith.
func parseStage(stage bson.Raw) (string, spec) {
	name, v := raw.First(stage)
	if name == "$unionWith" && v.Type == bson.TypeString {
		return name, spec{{"coll", v}}
	}
	return name, parseSpec(v)
}

func (s spec) index(name string) int {
	return slices.IndexFunc(s, func(f specField) bool { return f.name == name })
}

func (s spec) has(name string) bool { return s.index(name) >= 0 }

func (s spec) get(name string) bson.RawValue {
	if i := s.index(name); i >= 0 {
		return s[i].value
	}
	return bson.RawValue{}
}

func (s spec) text(name string) string {
	text, _ := s.get(name).StringValueOK()
	return text
}

func (s spec) stages() []bson.Raw {
	stages, _ := raw.Documents(s.get("pipeline"))
	return stages
}

func (s spec) with(name string, value any) spec {
	field := specField{name, raw.Value(value)}
	changed := slices.Clone(s)
	if i := s.index(name); i >= 0 {
		changed[i] = field
		return changed
	}
	return append(changed, field)
}

func (s spec) withStages(stages []bson.Raw) spec { return s.with("pipeline", array(stages)) }

func (s spec) without(names ...string) spec {
	return slices.DeleteFunc(slices.Clone(s), func(f specField) bool { return slices.Contains(names, f.name) })
}

// restricted adds a filter to the one in an option.
func (s spec) restricted(name string, filter bson.Raw) spec {
	if own := s.get(name); !own.IsZero() {
		filter = raw.Doc("$and", bson.A{filter, own})
	}
	return s.with(name, filter)
}

func (s spec) document() bson.D {
	doc := make(bson.D, len(s))
	for i, f := range s {
		doc[i] = bson.E{Key: f.name, Value: f.value}
	}
	return doc
}

func (s spec) stage(name string) bson.Raw { return raw.Doc(name, s.document()) }

// array keeps a nil pipeline from being encoded as null.
func array(stages []bson.Raw) []bson.Raw {
	if stages == nil {
		return []bson.Raw{}
	}
	return stages
}

// sourceOption is the option in which a stage names the collection it reads.
func sourceOption(stage string) string {
	if stage == "$unionWith" {
		return "coll"
	}
	return "from"
}

func firstStageName(stages []bson.Raw) string {
	if len(stages) == 0 {
		return ""
	}
	name, _ := raw.First(stages[0])
	return name
}

// topField returns the first part of a dotted path.
func topField(path string) string {
	top, _, _ := strings.Cut(path, ".")
	return top
}
