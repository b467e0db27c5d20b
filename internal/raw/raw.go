// Package raw builds and takes apart raw BSON, the form in which users'
// documents and stages travel so that no type and no field order is lost.
package raw

import (
	"fmt"
	"iter"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Null is the BSON null.
var Null = bson.RawValue{Type: bson.TypeNull}

// D pairs up alternating names and values: D("a", 1, "b", 2).
func D(pairs ...any) bson.D {
	doc := make(bson.D, 0, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		name, ok := pairs[i].(string)
		if !ok {
			panic(fmt.Sprintf("raw: field name is a %T", pairs[i]))
		}
		doc = append(doc, bson.E{Key: name, Value: pairs[i+1]})
	}
	return doc
}

// Doc is D, encoded.
func Doc(pairs ...any) bson.Raw { return Encode(D(pairs...)) }

// Encode marshals a document that the program built itself, so a failure is a bug.
func Encode(doc bson.D) bson.Raw {
	if doc == nil {
		doc = bson.D{}
	}
	encoded, err := bson.Marshal(doc)
	if err != nil {
		panic(fmt.Sprintf("raw: %v", err))
	}
	return encoded
}

// Value encodes one value that the program built itself.
func Value(v any) bson.RawValue { return Doc("v", v).Index(0).Value() }

// Embed returns a document as a value, without copying it.
func Embed(doc bson.Raw) bson.RawValue {
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

// Array encodes values as an array, in one allocation.
func Array(values []bson.RawValue) bson.RawValue {
	const framing, typeAndNul = 5, 2
	size := framing + len(values)*(typeAndNul+len(strconv.Itoa(len(values))))
	for _, v := range values {
		size += len(v.Value)
	}
	start, dst := bsoncore.AppendArrayStart(make([]byte, 0, size))
	for i, v := range values {
		dst = strconv.AppendInt(append(dst, byte(v.Type)), int64(i), 10)
		dst = append(append(dst, 0), v.Value...)
	}
	dst, _ = bsoncore.AppendArrayEnd(dst, start)
	return bson.RawValue{Type: bson.TypeArray, Value: dst}
}

// Literal returns an expression that evaluates to v, whatever v holds.
func Literal(v any) bson.D { return D("$literal", v) }

// Append adds a field to a document begun with bsoncore.AppendDocumentStart.
func Append(dst []byte, name string, v bson.RawValue) []byte {
	return append(bsoncore.AppendHeader(dst, bsoncore.Type(v.Type), name), v.Value...)
}

// Fields yields the fields of a valid document in order. Values alias doc.
func Fields(doc bson.Raw) iter.Seq2[string, bson.RawValue] {
	return func(yield func(string, bson.RawValue) bool) {
		if len(doc) < 5 {
			return
		}
		for rest := []byte(doc[4:]); len(rest) > 1; {
			elem, tail, ok := bsoncore.ReadElement(rest)
			if !ok {
				return
			}
			v := elem.Value()
			if !yield(elem.Key(), bson.RawValue{Type: bson.Type(v.Type), Value: v.Data}) {
				return
			}
			rest = tail
		}
	}
}

// Children yields the fields of a document or the elements of an array, and
// nothing for any other value.
func Children(v bson.RawValue) iter.Seq2[string, bson.RawValue] {
	if v.Type != bson.TypeEmbeddedDocument && v.Type != bson.TypeArray {
		return Fields(nil)
	}
	return Fields(v.Value)
}

// First returns the first field of a document: a stage's name and
// specification, or an operator and its argument. The name is empty if there is none.
func First(doc bson.Raw) (string, bson.RawValue) {
	for name, v := range Fields(doc) {
		return name, v
	}
	return "", bson.RawValue{}
}

// Documents returns the elements of an array of documents, such as a pipeline.
// It reports false for any other value.
func Documents(v bson.RawValue) ([]bson.Raw, bool) {
	if v.Type != bson.TypeArray {
		return nil, false
	}
	docs := []bson.Raw{}
	for _, elem := range Children(v) {
		doc, ok := elem.DocumentOK()
		if !ok {
			return nil, false
		}
		docs = append(docs, doc)
	}
	return docs, true
}

// Without returns a copy of a document that lacks one field.
func Without(doc bson.Raw, field string) bson.Raw {
	start, kept := bsoncore.AppendDocumentStart(make([]byte, 0, len(doc)))
	for name, v := range Fields(doc) {
		if name != field {
			kept = Append(kept, name, v)
		}
	}
	kept, _ = bsoncore.AppendDocumentEnd(kept, start)
	return kept
}
