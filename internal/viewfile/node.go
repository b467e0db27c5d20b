package viewfile

import (
	"math"
	"math/big"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
)

// node is a value of any format, with its place in the file.
type node struct {
	kind bson.Type
	line int
	// scalar is zero for a document or an array, which have children.
	scalar   bson.RawValue
	children []node
	// name and nameLine are set for a field of a document.
	name     string
	nameLine int
}

func scalarNode(line int, v bson.RawValue) node { return node{kind: v.Type, line: line, scalar: v} }

func stringNode(line int, text string) node {
	return scalarNode(line, bson.RawValue{Type: bson.TypeString, Value: bsoncore.AppendString(nil, text)})
}

func arrayNode(line int, items []node) node {
	return node{kind: bson.TypeArray, line: line, children: items}
}

func numberNode(line int, f float64) node {
	if f == math.Trunc(f) && f >= math.MinInt32 && f <= math.MaxInt32 && (f != 0 || !math.Signbit(f)) {
		return scalarNode(line, bson.RawValue{Type: bson.TypeInt32, Value: bsoncore.AppendInt32(nil, int32(f))})
	}
	return scalarNode(line, bson.RawValue{Type: bson.TypeDouble, Value: bsoncore.AppendDouble(nil, f)})
}

// literalNode is numberNode for a number that was written as text. It refuses
// the two spellings that would silently mean another number.
func literalNode(line int, text string, f float64) (node, error) {
	digits := strings.TrimLeft(text, "+-")
	if len(digits) > 1 && digits[0] == '0' && digits[1] >= '0' && digits[1] <= '9' {
		return node{}, errorAt(line, "%s may be octal, decimal or text; drop the leading zero, or put it in quotes", text)
	}
	if math.Abs(f) >= 1<<53 && !math.IsInf(f, 0) {
		if written, isInteger := new(big.Int).SetString(text, 0); isInteger {
			if _, accuracy := written.Float64(); accuracy != big.Exact {
				return node{}, errorAt(line, `a double cannot hold %s exactly; write {"$numberLong": "%[1]s"} or {"$numberDecimal": "%[1]s"}`, text)
			}
		}
	}
	return numberNode(line, f), nil
}

// documentNode checks the names, and gives an Extended JSON wrapper its own type.
func documentNode(line int, fields []node) (node, error) {
	seen := make(map[string]int, len(fields))
	for _, field := range fields {
		if first, repeated := seen[field.name]; repeated {
			return node{}, errorAt(field.nameLine, "the key %q is repeated from line %d; remove one", field.name, first)
		}
		if strings.ContainsRune(field.name, 0) {
			return node{}, errorAt(field.nameLine, "the key %q holds a NUL, which BSON cannot store", field.name)
		}
		seen[field.name] = field.nameLine
	}
	doc := node{kind: bson.TypeEmbeddedDocument, line: line, children: fields}
	if len(fields) > 0 && wrappers[fields[0].name] != "" {
		return unwrap(doc)
	}
	return doc, nil
}

func (n node) encode() bson.RawValue {
	return bson.RawValue{Type: n.kind, Value: n.appendTo(nil)}
}

func (n node) appendTo(dst []byte) []byte {
	if !n.scalar.IsZero() {
		return append(dst, n.scalar.Value...)
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	for i, child := range n.children {
		if n.kind == bson.TypeArray {
			child.name = strconv.Itoa(i)
		}
		dst = child.appendTo(bsoncore.AppendHeader(dst, bsoncore.Type(child.kind), child.name))
	}
	dst, _ = bsoncore.AppendDocumentEnd(dst, start)
	return dst
}

func (n node) number() (float64, bool) {
	if n.kind != bson.TypeInt32 && n.kind != bson.TypeDouble {
		return 0, false
	}
	return n.scalar.AsFloat64OK()
}

// whole returns an integer of any numeric type.
func (n node) whole() (int64, bool) {
	if f, ok := n.scalar.DoubleOK(); ok && (f != math.Trunc(f) || math.Abs(f) >= 1<<63) {
		return 0, false
	}
	return n.scalar.AsInt64OK()
}

func nullNode(line int) node { return scalarNode(line, raw.Null) }
