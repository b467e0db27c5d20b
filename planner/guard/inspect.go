package guard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

var (
	errNotBSON = errors.New("it is not valid BSON")
	errTooDeep = fmt.Errorf("it nests documents and arrays more than %d deep; flatten it", MaxDepth)
)

// checkEncoding validates a document and all that it holds, so that later steps
// can take it apart without looking.
func checkEncoding(doc bson.Raw, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	if !wellFormed(doc) {
		return errNotBSON
	}
	for _, v := range raw.Fields(doc) {
		if v.Type == bson.TypeEmbeddedDocument || v.Type == bson.TypeArray {
			if err := checkEncoding(v.Value, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOperators refuses JavaScript, internal operators and repeated field
// names anywhere in a value, except in the data of a $literal.
func checkOperators(v bson.RawValue) error {
	if err := checkUniqueNames(v); err != nil {
		return err
	}
	for name, child := range raw.Children(v) {
		switch {
		case name == "$literal", name == "$const":
			continue
		case name == "$function", name == "$accumulator", name == "$where":
			return fmt.Errorf("%s runs JavaScript; use aggregation operators instead", name)
		case strings.HasPrefix(name, "$_"):
			return fmt.Errorf("%s is internal to the server; use documented operators instead", name)
		}
		if err := checkOperators(child); err != nil {
			return err
		}
	}
	return nil
}

// checkUniqueNames refuses a repeated name, of which the guard and the server
// might each heed a different one.
func checkUniqueNames(v bson.RawValue) error {
	if v.Type != bson.TypeEmbeddedDocument {
		return nil
	}
	seen := map[string]bool{}
	for name := range raw.Children(v) {
		if seen[name] {
			return fmt.Errorf("the field %q appears twice in one document; keep one, or join conditions with $and", name)
		}
		seen[name] = true
	}
	return nil
}

// checkOptions checks the options of a stage that reads a collection, all but
// the stages of its sub-pipeline.
func checkOptions(stage string, s spec) error {
	for _, f := range s {
		want, known := options[stage][f.name]
		if !known {
			if f.name == "db" {
				return errors.New("it names a database; only collections of this one can be read")
			}
			return fmt.Errorf("the guard does not know its option %q; remove it", f.name)
		}
		if !want.fits(f.value) {
			return fmt.Errorf("%q must be %s", f.name, want)
		}
		if want != aPipeline {
			if err := checkOperators(f.value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k kind) fits(v bson.RawValue) bool {
	switch k {
	case aString, aCollection:
		text, ok := v.StringValueOK()
		return ok && text != "" && !strings.ContainsRune(text, 0)
	case aDocument:
		return v.Type == bson.TypeEmbeddedDocument
	case aPipeline:
		_, ok := raw.Documents(v)
		return ok
	default:
		return true
	}
}

// wellFormed checks one level of a document. The driver's own check allows
// bytes after the end.
func wellFormed(doc bson.Raw) bool {
	const emptyLength = 5
	if len(doc) < emptyLength || int(binary.LittleEndian.Uint32(doc)) != len(doc) || doc[len(doc)-1] != 0 {
		return false
	}
	length := emptyLength
	for name, v := range raw.Fields(doc) {
		length += len(name) + 2 + len(v.Value)
	}
	return length == len(doc)
}
