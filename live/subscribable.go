package live

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
)

// Subscribable offers the rows of a target to clients, under a name.
type Subscribable struct {
	Name string
	// Target tells the view: the one that writes it in the caller's partition.
	Target string
	Params []Param
	// Allow grants a row when any one rule does.
	Allow []Rule
}

// Param is a value that a client must give. It selects the rows whose Field equals it.
type Param struct {
	Name  string
	Field string
	Type  ParamType
}

// Rule grants rows. Without Everyone or Via, it grants those whose Field is
// the user, or an array that holds the user.
type Rule struct {
	Everyone bool
	Field    string
	Via      *Via
}

// Via grants a row when Collection has a document of the partition whose On
// equals the rule's field, whose User is the user, and that fits Match.
type Via struct {
	Collection string
	On, User   string
	Match      bson.Raw
}

// ParseSubscribable reads a document of view.SubscribablesCollection. Its other
// top-level fields are the application's. Below those, an unknown field is an
// error, since a misspelt one could grant too much.
func ParseSubscribable(layout view.Layout, doc bson.Raw) (Subscribable, error) {
	var s Subscribable
	if s.Name, _ = doc.Lookup("_id").StringValueOK(); s.Name == "" {
		return s, errors.New("_id must be the subscribable's name")
	}
	s.Target, _ = doc.Lookup("targetCollection").StringValueOK()
	if err := view.CheckCollectionName(s.Target); err != nil {
		return s, fmt.Errorf("targetCollection must name the target of a view: %w", err)
	}
	for _, field := range []string{layout.WithDefaults().PartitionField, "partitioning"} {
		if isSet(doc.Lookup(field)) {
			return s, fmt.Errorf("a subscribable serves every partition, so it cannot have %s; remove that, and limit it with allow", field)
		}
	}
	if params := doc.Lookup("params"); isSet(params) {
		if params.Type != bson.TypeEmbeddedDocument {
			return s, errors.New(`params must map names to fields, as in {id: {field: "_id", type: "int"}}`)
		}
		for name, spec := range raw.Children(params) {
			param, err := parseParam(name, spec)
			if err != nil {
				return s, fmt.Errorf("params.%s: %w", name, err)
			}
			s.Params = append(s.Params, param)
		}
	}
	if allow := doc.Lookup("allow"); isSet(allow) {
		if allow.Type != bson.TypeArray {
			return s, errors.New(`allow must be an array of rules, as in [{field: "owner_id"}]`)
		}
		for i, spec := range raw.Children(allow) {
			rule, err := parseRule(spec)
			if err != nil {
				return s, fmt.Errorf("allow.%s: %w", i, err)
			}
			s.Allow = append(s.Allow, rule)
		}
	}
	return s, nil
}

// CheckChurn tells why a view with these coalesce and volatile fields cannot be
// served. Stored values decide who gets a row, so a held one would delay a revocation.
func (s *Subscribable) CheckChurn(paths []string) error {
	var deciding []string
	for _, param := range s.Params {
		deciding = append(deciding, param.Field)
	}
	for _, rule := range s.Allow {
		deciding = append(deciding, rule.Field)
	}
	for _, field := range deciding {
		if i := slices.IndexFunc(paths, func(path string) bool { return overlap(path, field) }); i >= 0 {
			return fmt.Errorf("the field %q decides who gets a row, but the view holds back changes of %q; take that out of coalesce and volatile", field, paths[i])
		}
	}
	return nil
}

// overlap reports whether two dotted paths are equal, or one is inside the other.
func overlap(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}

func parseParam(name string, v bson.RawValue) (Param, error) {
	if name == subscriptionIDField {
		return Param{}, errors.New("the protocol uses this name; choose another")
	}
	spec, err := documentOf(v, "field", "type")
	if err != nil {
		return Param{}, err
	}
	kind, _ := spec.Lookup("type").StringValueOK()
	if !slices.Contains(paramTypes, ParamType(kind)) {
		return Param{}, fmt.Errorf("type must be one of %v", paramTypes)
	}
	field, err := pathIn(spec, "field")
	return Param{Name: name, Field: field, Type: ParamType(kind)}, err
}

func parseRule(v bson.RawValue) (Rule, error) {
	spec, err := documentOf(v, "everyone", "field", "via")
	if err != nil {
		return Rule{}, err
	}
	if everyone := spec.Lookup("everyone"); !everyone.IsZero() {
		if !bytes.Equal(spec, raw.Doc("everyone", true)) {
			return Rule{}, errors.New("everyone must be true, and stand alone")
		}
		return Rule{Everyone: true}, nil
	}
	var rule Rule
	if rule.Field, err = pathIn(spec, "field"); err != nil {
		return Rule{}, err
	}
	if via := spec.Lookup("via"); !via.IsZero() {
		if rule.Via, err = parseVia(via); err != nil {
			return Rule{}, fmt.Errorf("via: %w", err)
		}
	}
	return rule, nil
}

func parseVia(v bson.RawValue) (*Via, error) {
	spec, err := documentOf(v, "collection", "on", "user", "match")
	if err != nil {
		return nil, err
	}
	via := &Via{Match: raw.Doc()}
	via.Collection, _ = spec.Lookup("collection").StringValueOK()
	if err := view.CheckCollectionName(via.Collection); err != nil {
		return nil, fmt.Errorf("collection: %w", err)
	}
	if via.On, err = pathIn(spec, "on"); err != nil {
		return nil, err
	}
	if via.User, err = pathIn(spec, "user"); err != nil {
		return nil, err
	}
	if match := spec.Lookup("match"); !match.IsZero() {
		if match.Type != bson.TypeEmbeddedDocument {
			return nil, errors.New("match must be a query")
		}
		via.Match = slices.Clone(match.Value)
	}
	if name := unsteadyPart(raw.Embed(via.Match)); name != "" {
		return nil, fmt.Errorf("match uses %s, so a grant could end with no change to tell of it; end it with a write or a TTL index", name)
	}
	if _, err := guard.Check([]string{via.Collection}, via.pipeline(), nil); err != nil {
		return nil, fmt.Errorf("match: %w", err)
	}
	return via, nil
}

func (v *Via) pipeline() []bson.Raw { return []bson.Raw{raw.Doc("$match", v.Match)} }

// unsteadyPart names a part of a query that can change its verdict on an unchanged document.
func unsteadyPart(v bson.RawValue) string {
	if text, _ := v.StringValueOK(); text == "$$NOW" || text == "$$CLUSTER_TIME" {
		return text
	}
	for name, child := range raw.Children(v) {
		if name == "$rand" || name == "$sampleRate" || name == "$currentDate" {
			return name
		}
		if part := unsteadyPart(child); part != "" {
			return part
		}
	}
	return ""
}

// isSet takes null for absent, as JavaScript drivers store undefined so.
func isSet(v bson.RawValue) bool {
	return !v.IsZero() && v.Type != bson.TypeNull && v.Type != bson.TypeUndefined
}

func documentOf(v bson.RawValue, known ...string) (bson.Raw, error) {
	doc, ok := v.DocumentOK()
	if !ok {
		return nil, fmt.Errorf("it must be a document with the fields %s", strings.Join(known, ", "))
	}
	for name := range raw.Fields(doc) {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the field %q is unknown; it takes %s", name, strings.Join(known, ", "))
		}
	}
	return doc, nil
}

func pathIn(spec bson.Raw, name string) (string, error) {
	path, _ := spec.Lookup(name).StringValueOK()
	if !isPath(path) {
		return "", fmt.Errorf("%s must be the name or the dotted path of a field", name)
	}
	return path, nil
}

func isPath(path string) bool {
	return !slices.ContainsFunc(strings.Split(path, "."), func(part string) bool {
		return part == "" || part[0] == '$' || strings.Contains(part, "\x00")
	})
}
