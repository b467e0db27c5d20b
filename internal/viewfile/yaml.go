package viewfile

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.yaml.in/yaml/v3"

	"github.com/actorview/actorview/internal/raw"
)

// yamlValues reads a stream of YAML documents.
func yamlValues(text string) (values []node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	aliases := aliasMeter{sizes: map[*yaml.Node]int{}}
	for {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, yamlSyntaxError(err, text)
		}
		root := document.Content[0]
		if root.ShortTag() == "!!null" {
			continue
		}
		if _, err := aliases.measure(root, 0); err != nil {
			return nil, err
		}
		v, err := yamlValue(root, 0)
		if err != nil {
			return nil, err
		}
		values = append(values, v)
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

func yamlSyntaxError(err error, text string) error {
	parts := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1]) // Zero if there is none.
	if strings.Contains(parts[2], "exceeded max depth") {
		return errTooDeep(line)
	}
	if at := strings.Index(text, ":"+noBreakSpace); at >= 0 {
		return errNoBreakSpace(1 + strings.Count(text[:at], "\n"))
	}
	return errorAt(line, "%s: check the quotes, and the indentation, which takes spaces only", parts[2])
}

// noBreakSpace comes with text from a web page. To YAML it is a letter.
const noBreakSpace = "\u00a0"

func errNoBreakSpace(line int) error {
	return errorAt(line, "the line has a no-break space, which YAML takes for a letter; type a plain space in its place")
}

// aliasMeter refuses aliases that stand for too much, before any is expanded.
type aliasMeter struct {
	// sizes has those of the anchors that are complete.
	sizes map[*yaml.Node]int
	added int
}

func (m *aliasMeter) measure(n *yaml.Node, depth int) (size int, err error) {
	const perValue = 16
	if depth > MaxDepth {
		return 0, errTooDeep(n.Line)
	}
	size = perValue + len(n.Value)
	if n.Kind == yaml.AliasNode {
		if size = m.sizes[n.Alias]; size == 0 {
			return 0, errorAt(n.Line, "the alias *%s is inside its own anchor", n.Value)
		}
		if m.added += size; m.added > MaxBytes {
			return 0, errorAt(n.Line, "the aliases stand for more than %d MiB; use fewer, or a template", MaxBytes>>20)
		}
	}
	for _, child := range n.Content {
		childSize, err := m.measure(child, depth+1)
		if err != nil {
			return 0, err
		}
		size += childSize
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size, nil
}

func yamlValue(n *yaml.Node, depth int) (node, error) {
	switch {
	case depth > MaxDepth:
		return node{}, errTooDeep(n.Line)
	case n.Kind == yaml.AliasNode:
		return yamlValue(n.Alias, depth)
	case !strings.HasPrefix(n.ShortTag(), "!!"):
		return node{}, errUnknownTag(n)
	case n.Kind == yaml.MappingNode:
		return yamlMapping(n, depth)
	case n.Kind == yaml.ScalarNode:
		return yamlScalar(n)
	}
	items := make([]node, len(n.Content))
	for i, child := range n.Content {
		var err error
		if items[i], err = yamlValue(child, depth+1); err != nil {
			return node{}, err
		}
	}
	return arrayNode(n.Line, items), nil
}

func errUnknownTag(n *yaml.Node) error {
	return errorAt(n.Line, `the tag %s has no meaning here; write the value in Extended JSON, as in {$oid: "..."}`, n.ShortTag())
}

func yamlMapping(n *yaml.Node, depth int) (node, error) {
	taken := map[string]bool{} // A mapping's own keys win over merged ones.
	for pair := range slices.Chunk(n.Content, 2) {
		taken[pair[0].Value] = true
	}
	var fields []node
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		if key.Kind != yaml.ScalarNode {
			return node{}, errorAt(key.Line, "a key must be plain text")
		}
		if key.Style == 0 && strings.Contains(key.Value, noBreakSpace) {
			return node{}, errNoBreakSpace(key.Line)
		}
		if n.Style&yaml.FlowStyle != 0 && key.Style == 0 && (strings.Contains(key.Value, ":") || strings.HasPrefix(key.Value, "//")) {
			return node{}, errorAt(key.Line, "YAML takes all of %q for a key; put a space after each colon and start comments with #, "+
				"or paste from mongosh under \"pipeline: |\"", key.Value)
		}
		field, err := yamlValue(pair[1], depth+1)
		if err != nil {
			return node{}, err
		}
		if key.ShortTag() != "!!merge" {
			field.name, field.nameLine = key.Value, key.Line
			fields = append(fields, field)
		} else if fields, err = appendMerged(fields, field, taken); err != nil {
			return node{}, err
		}
	}
	return documentNode(n.Line, fields)
}

func appendMerged(fields []node, merged node, taken map[string]bool) ([]node, error) {
	sources := []node{merged}
	if merged.kind == bson.TypeArray {
		sources = merged.children
	}
	for _, source := range sources {
		if source.kind != bson.TypeEmbeddedDocument {
			return nil, errorAt(source.line, "<< merges only mappings")
		}
		for _, field := range source.children {
			if !taken[field.name] {
				fields, taken[field.name] = append(fields, field), true
			}
		}
	}
	return fields, nil
}

var constructorCall = regexp.MustCompile(`^(?:new )?([\w.]+)\(`)

func yamlScalar(n *yaml.Node) (node, error) {
	var err error
	switch n.ShortTag() {
	case "!!null":
		return nullNode(n.Line), nil
	case "!!bool":
		var b bool
		if err = n.Decode(&b); err == nil {
			return scalarNode(n.Line, raw.Value(b)), nil
		}
	case "!!int", "!!float":
		var f float64
		if err = n.Decode(&f); err == nil {
			return literalNode(n.Line, n.Value, f)
		}
	case "!!timestamp":
		if n.Style&yaml.TaggedStyle != 0 {
			return dateNode(stringNode(n.Line, n.Value))
		}
		return node{}, errorAt(n.Line, `%s may be a date or text; write ISODate("%[1]s") or "%[1]s"`, n.Value)
	case "!!str":
		if n.Style == 0 && (strings.HasPrefix(n.Value, noBreakSpace) || strings.Contains(n.Value, ":"+noBreakSpace)) {
			return node{}, errNoBreakSpace(n.Line)
		}
		if call := constructorCall.FindStringSubmatch(n.Value); n.Style == 0 && call != nil && constructors[call[1]] != "" {
			return scriptValue(n.Value, n.Line)
		}
		if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
			return stringNode(n.Line+1, n.Value), nil
		}
		return stringNode(n.Line, n.Value), nil
	default:
		return node{}, errUnknownTag(n)
	}
	return node{}, errorAt(n.Line, "%q is not a valid %s", n.Value, n.ShortTag())
}
