// Package value compares BSON values and cluster times as the server does.
package value

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// A key starts with its value's rank: the place of its type in the server's order.
const (
	endOfFields byte = iota
	rankMinKey
	rankUndefined
	rankNull
	rankNumber
	rankString
	rankDocument
	rankArray
	rankBinary
	rankObjectID
	rankBoolean
	rankDateTime
	rankTimestamp
	rankRegex
	rankDBPointer
	rankJavaScript
	rankCodeWithScope
	rankMaxKey
)

const (
	signBit     = 1 << 63
	lengthBytes = 4 // the int32 in front of a BSON string, binary or document
)

// AppendKey appends a key for v, which must be valid BSON. Keys compare, by
// bytes.Compare, as the server compares their values under the simple
// collation, so 1 and 1.0 have the same key. No key is a prefix of another, so
// keys can be joined into a compound one. A missing value has the key of null.
func AppendKey(dst []byte, v bson.RawValue) []byte {
	return appendBody(append(dst, rank(v.Type)), v)
}

// AppendDescendingKey is AppendKey with the order reversed.
func AppendDescendingKey(dst []byte, v bson.RawValue) []byte {
	start := len(dst)
	dst = AppendKey(dst, v)
	invert(dst[start:])
	return dst
}

// Key is AppendKey in a form that can index a map.
func Key(v bson.RawValue) string {
	var buf [64]byte
	return string(AppendKey(buf[:0], v))
}

func rank(t bson.Type) byte {
	switch t {
	case bson.TypeMinKey:
		return rankMinKey
	case bson.TypeUndefined:
		return rankUndefined
	case 0, bson.TypeNull:
		return rankNull
	case bson.TypeInt32, bson.TypeInt64, bson.TypeDouble, bson.TypeDecimal128:
		return rankNumber
	case bson.TypeString, bson.TypeSymbol:
		return rankString
	case bson.TypeEmbeddedDocument:
		return rankDocument
	case bson.TypeArray:
		return rankArray
	case bson.TypeBinary:
		return rankBinary
	case bson.TypeObjectID:
		return rankObjectID
	case bson.TypeBoolean:
		return rankBoolean
	case bson.TypeDateTime:
		return rankDateTime
	case bson.TypeTimestamp:
		return rankTimestamp
	case bson.TypeRegex:
		return rankRegex
	case bson.TypeDBPointer:
		return rankDBPointer
	case bson.TypeJavaScript:
		return rankJavaScript
	case bson.TypeCodeWithScope:
		return rankCodeWithScope
	case bson.TypeMaxKey:
		return rankMaxKey
	default:
		panic(fmt.Sprintf("value: %#x is not a BSON type", byte(t)))
	}
}

// appendBody appends what orders v among the values of its rank.
// It calls itself directly: mutual recursion would make dst escape to the heap.
func appendBody(dst []byte, v bson.RawValue) []byte {
	doc := v.Value
	switch v.Type {
	case bson.TypeEmbeddedDocument, bson.TypeArray:
	case bson.TypeCodeWithScope:
		code := v.Value[lengthBytes:]
		end := lengthBytes + binary.LittleEndian.Uint32(code)
		dst, doc = appendString(dst, code[:end]), code[end:]
	default:
		return appendScalar(dst, v)
	}
	for rest := doc[lengthBytes:]; len(rest) > 1; {
		elem, tail, ok := bsoncore.ReadElement(rest)
		if !ok {
			panic("value: malformed BSON document")
		}
		// The server compares a field's rank before its name.
		field := elem.Value()
		dst = append(dst, rank(bson.Type(field.Type)))
		if v.Type != bson.TypeArray {
			dst = append(append(dst, elem.KeyBytes()...), 0)
		}
		dst = appendBody(dst, bson.RawValue{Type: bson.Type(field.Type), Value: field.Data})
		rest = tail
	}
	return append(dst, endOfFields)
}

func appendScalar(dst []byte, v bson.RawValue) []byte {
	switch v.Type {
	case bson.TypeInt32:
		return appendInteger(dst, int64(v.Int32()))
	case bson.TypeInt64:
		return appendInteger(dst, v.Int64())
	case bson.TypeDouble:
		return appendDouble(dst, v.Double())
	case bson.TypeDecimal128:
		return appendDecimal(dst, v.Decimal128())
	case bson.TypeString, bson.TypeSymbol, bson.TypeJavaScript:
		return appendString(dst, v.Value)
	case bson.TypeBinary, bson.TypeDBPointer:
		// The length decides first; then the subtype and data, or the namespace and id.
		dst = binary.BigEndian.AppendUint32(dst, binary.LittleEndian.Uint32(v.Value))
		return append(dst, v.Value[lengthBytes:]...)
	case bson.TypeObjectID, bson.TypeBoolean, bson.TypeRegex:
		return append(dst, v.Value...)
	case bson.TypeDateTime:
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(v.Value)^signBit)
	case bson.TypeTimestamp:
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(v.Value))
	default:
		return dst
	}
}

// appendString takes a string in its BSON form. NUL becomes 00 FF and the end
// is 00 00, which sorts below any continuation.
func appendString(dst, encoded []byte) []byte {
	text := encoded[lengthBytes : len(encoded)-1]
	for {
		nul := bytes.IndexByte(text, 0)
		if nul < 0 {
			return append(append(dst, text...), 0, 0)
		}
		dst = append(append(dst, text[:nul]...), 0, 0xff)
		text = text[nul+1:]
	}
}

func invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}
