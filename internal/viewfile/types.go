package viewfile

import (
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/suggest"
)

// wrappers has the keys of Extended JSON's types, each with an example of its
// value. $regex is not among them, since it is also a query operator.
var wrappers = map[string]string{
	"$oid":               `"65a1f0c2e4b0a7d3c9f81234"`,
	"$date":              `"2024-01-31T12:00:00Z"`,
	"$numberInt":         `"42"`,
	"$numberLong":        `"42"`,
	"$numberDouble":      `"1.0"`,
	"$numberDecimal":     `"9.99"`,
	"$uuid":              `"73ffd264-44b3-4c69-90e8-e7d1dfc035d4"`,
	"$binary":            `{"base64": "AQ==", "subType": "00"}`,
	"$timestamp":         `{"t": 1700000000, "i": 1}`,
	"$regularExpression": `{"pattern": "^a", "options": "i"}`,
	"$symbol":            `"name"`,
	"$minKey":            `1`,
	"$maxKey":            `1`,
	"$undefined":         `true`,
}

// unwrap leaves the reading of a wrapper to the driver, but for dates, which people spell in more ways.
func unwrap(doc node) (node, error) {
	key, argument := doc.children[0].name, doc.children[0]
	if key == "$date" && len(doc.children) == 1 {
		return dateNode(argument)
	}
	for i, part := range argument.children {
		if n, ok := part.whole(); ok { // A timestamp's seconds can exceed an int, and must not be a double.
			argument.children[i].kind, argument.children[i].scalar = bson.TypeInt64, raw.Value(n)
		}
	}
	var parsed bson.Raw
	text, err := bson.MarshalExtJSON(raw.D("v", doc.encode()), false, false)
	if err == nil {
		err = bson.UnmarshalExtJSON(text, false, &parsed)
	}
	if err != nil || parsed.Lookup("v").Type == bson.TypeEmbeddedDocument {
		return node{}, errorAt(doc.line, `this is not a valid %s; write it like {"%[1]s": %s}`, key, wrappers[key])
	}
	return scalarNode(doc.line, parsed.Lookup("v")), nil
}

// dateLayouts are those of ISO 8601. With no zone a time is in UTC.
var dateLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, "20060102",
}

func dateNode(argument node) (node, error) {
	if ms, ok := argument.whole(); ok {
		return scalarNode(argument.line, raw.Value(bson.DateTime(ms))), nil
	}
	text, _ := argument.scalar.StringValueOK()
	for _, layout := range dateLayouts {
		if at, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return scalarNode(argument.line, raw.Value(at)), nil
		}
	}
	return node{}, errorAt(argument.line, `%s is not a date; write it like "2024-01-31" or "2024-01-31T12:00:00Z"`, argument.encode())
}

// constructors has the functions with which mongosh and Compass print values, each with its wrapper.
var constructors = map[string]string{
	"ObjectId": "$oid", "ObjectID": "$oid", "ObjectId.createFromHexString": "$oid",
	"ISODate": "$date", "Date": "$date",
	"NumberInt": "$numberInt", "Int32": "$numberInt",
	"NumberLong": "$numberLong", "Long": "$numberLong", "Long.fromString": "$numberLong",
	"NumberDecimal": "$numberDecimal", "Decimal128": "$numberDecimal", "Decimal128.fromString": "$numberDecimal",
	"Double": "$numberDouble", "UUID": "$uuid",
	"BinData": "$binary", "Binary.createFromBase64": "$binary", "Timestamp": "$timestamp",
	"RegExp": "$regularExpression", "BSONRegExp": "$regularExpression", "MinKey": "$minKey", "MaxKey": "$maxKey",
}

// construct gives the value of a constructor's call.
func construct(line int, name string, args []node) (node, error) {
	key := constructors[name]
	switch {
	case key == "":
		return node{}, errorAt(line, "the file is never run, so %s(...) has no value; write the value itself%s",
			name, suggest.Hint(name, slices.Sorted(maps.Keys(constructors))))
	case key == "$date" && len(args) == 0:
		return node{}, errorAt(line, `%s() would be the time at which the file is read; write a fixed date, or "$$NOW" in an expression`, name)
	case key == "$regularExpression" && len(args) == 1:
		args = append(args, stringNode(line, ""))
	}
	argument, ok := wrapperArgument(line, name, args)
	if !ok {
		return node{}, errorAt(line, `%s(...) does not take these arguments; write it like {"%s": %s}`, name, key, wrappers[key])
	}
	if key == "$uuid" {
		text, _ := argument.scalar.StringValueOK()
		if data, err := hex.DecodeString(text); err == nil && len(data) == 16 {
			return scalarNode(line, raw.Value(bson.Binary{Subtype: bson.TypeBinaryUUID, Data: data})), nil
		}
	}
	return unwrap(fieldsNode(line, map[string]node{key: argument}))
}

func wrapperArgument(line int, name string, args []node) (node, bool) {
	switch key := constructors[name]; {
	case key == "$minKey" || key == "$maxKey":
		return numberNode(line, 1), len(args) == 0
	case len(args) == 1:
		if f, ok := args[0].number(); ok && strings.HasPrefix(key, "$number") && !math.IsInf(f, 0) {
			return stringNode(line, strconv.FormatFloat(f, 'f', -1, 64)), true
		}
		return args[0], true
	case len(args) != 2:
	case key == "$timestamp":
		return fieldsNode(line, map[string]node{"t": args[0], "i": args[1]}), true
	case key == "$regularExpression":
		return fieldsNode(line, map[string]node{"pattern": args[0], "options": args[1]}), true
	case key == "$binary":
		if name == "BinData" {
			slices.Reverse(args)
		}
		subtype, ok := args[1].whole()
		return fieldsNode(line, map[string]node{"base64": args[0], "subType": stringNode(line, fmt.Sprintf("%02x", subtype))}), ok
	}
	return node{}, false
}

// fieldsNode makes a document whose order does not matter.
func fieldsNode(line int, fields map[string]node) node {
	doc := node{kind: bson.TypeEmbeddedDocument, line: line}
	for name, field := range fields {
		field.name = name
		doc.children = append(doc.children, field)
	}
	return doc
}
