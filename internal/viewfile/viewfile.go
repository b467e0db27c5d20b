// Package viewfile reads documents as people write them: in JSON, Extended
// JSON, YAML, or the JavaScript of mongosh and Compass. It never runs a file.
//
// Keys keep their order. In every format a number has the type that mongosh
// would give it: an int if it is whole and fits in 32 bits, and else a double.
package viewfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actorview/actorview/internal/raw"
)

// The limits on a file.
const (
	// MaxBytes bounds a file, and what its YAML aliases add to it.
	MaxBytes = 16 << 20
	// MaxDepth bounds the documents and arrays inside one another.
	MaxDepth = 150
)

// Document is one top-level document of a file.
type Document struct {
	Fields bson.Raw
	File   string
	Line   int
	// lines has the line of each top-level field.
	lines map[string]int
}

// Where names the document's place, as file:line.
func (d Document) Where() string { return fmt.Sprintf("%s:%d", d.File, d.Line) }

// Error is a mistake in a file. Line is zero if it is in no one line.
type Error struct {
	File   string
	Line   int
	Reason string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Reason
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Reason)
}

func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Reason: fmt.Sprintf(format, args...)}
}

func errTooDeep(line int) error {
	return errorAt(line, "values are nested more than %d deep", MaxDepth)
}

// Read returns the documents of a file: one, an array of them, or several in a
// row. The name's extension tells the format, or else the first characters do.
// An error in the content is an *Error.
func Read(name string, r io.Reader) ([]Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	docs, err := parse(name, data)
	if mistake, ok := errors.AsType[*Error](err); ok {
		mistake.File = name
	}
	return docs, err
}

// Value reads one value in the syntax of mongosh, such as a filter on a command line.
func Value(text string) (bson.RawValue, error) {
	v, err := scriptValue(text, 1)
	if mistake, ok := errors.AsType[*Error](err); ok {
		return bson.RawValue{}, errors.New(mistake.Reason)
	}
	return v.encode(), nil
}

func parse(name string, data []byte) (docs []Document, err error) {
	text, err := decode(data)
	if err != nil {
		return nil, err
	}
	read := yamlValues
	if isScript(name, text) {
		read = scriptValues
	}
	values, err := read(text)
	if err != nil {
		return nil, err
	}
	for _, top := range values {
		items := []node{top}
		if top.kind == bson.TypeArray {
			items = top.children
		}
		for _, item := range items {
			doc, err := item.document(name)
			if err != nil {
				return nil, err
			}
			docs = append(docs, doc)
		}
	}
	if len(docs) == 0 {
		return nil, errorAt(0, "the file holds no view")
	}
	return docs, nil
}

func decode(data []byte) (string, error) {
	if len(data) > MaxBytes {
		return "", errorAt(0, "the file is larger than %d MiB; split it, or use a template", MaxBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", errorAt(0, "the file is not text (%v); save it as UTF-8", err)
	}
	line := 0
	for text := range bytes.Lines(data) {
		if line++; !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			return "", errorAt(line, "the text is not UTF-8; save the file as UTF-8")
		}
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	if inner := strings.TrimSpace(text); strings.HasPrefix(inner, fence) && strings.HasSuffix(inner, "\n"+fence) {
		start := strings.Index(text, fence)
		return text[:start] + text[start+strings.IndexByte(inner, '\n'):strings.LastIndex(text, fence)], nil
	}
	return text, nil
}

// fence surrounds text that was copied from Markdown.
const fence = "```"

var scriptStart = regexp.MustCompile(`^\s*([{\[]|/[/*]|db\s*[.\[]|use\s*\(|module\.)`)

func isScript(name, text string) bool {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".yaml", ".yml":
		return false
	case ".json", ".jsonc", ".json5", ".jsonl", ".ndjson", ".js":
		return true
	}
	return scriptStart.MatchString(text)
}

const viewOutline = `{_id: "NAME", partitioning: "each", collections: ["SOURCE"], targetCollection: "TARGET", pipeline: [...]}`

func errBarePipeline(line int) error {
	return errorAt(line, "this is a pipeline, and a view also needs a name, sources and a target; write %s", viewOutline)
}

func (n node) document(file string) (Document, error) {
	if n.kind != bson.TypeEmbeddedDocument {
		return Document{}, errorAt(n.line, "a view is a document, and this is of the type %s; write %s", n.kind, viewOutline)
	}
	if len(n.children) == 1 && strings.HasPrefix(n.children[0].name, "$") {
		return Document{}, errBarePipeline(n.line)
	}
	doc := Document{File: file, Line: n.line, lines: map[string]int{}}
	for i, field := range n.children {
		if field.name == "" || field.name[0] == '$' || strings.Contains(field.name, ".") {
			return Document{}, errorAt(field.nameLine, "%q cannot be a view's own field: it needs a name with no dot and no leading $", field.name)
		}
		doc.lines[field.name] = field.nameLine
		if text, ok := field.scalar.StringValueOK(); ok && field.name == "pipeline" {
			pasted, err := scriptValue(text, field.line)
			if err != nil {
				return Document{}, err
			}
			pasted.name = field.name
			n.children[i] = pasted
		}
	}
	doc.Fields = n.encode().Value
	return doc, nil
}

// Has reports whether the document has a top-level field.
func (d Document) Has(field string) bool { return !d.Fields.Lookup(field).IsZero() }

// Without returns the document less one field.
func (d Document) Without(field string) Document {
	d.Fields = raw.Without(d.Fields, field)
	return d
}
