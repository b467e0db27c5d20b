package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// ParamType says what a client may give for a parameter.
type ParamType string

// The types of a parameter.
const (
	ParamString   ParamType = "string"
	ParamInt      ParamType = "int"
	ParamBool     ParamType = "bool"
	ParamObjectID ParamType = "objectId"
	ParamUUID     ParamType = "uuid"
)

var paramTypes = []ParamType{ParamString, ParamInt, ParamBool, ParamObjectID, ParamUUID}

// maxSafeInteger is JavaScript's Number.MAX_SAFE_INTEGER.
const maxSafeInteger = 1<<53 - 1

var errInvalidParams = errors.New("invalid params")

// arguments are what a client gave for the parameters.
type arguments map[string]json.RawMessage

// bind turns arguments into the conditions that they stand for.
func (s *Subscribable) bind(given arguments) ([]term, error) {
	for name := range given {
		if !slices.ContainsFunc(s.Params, func(p Param) bool { return p.Name == name }) {
			return nil, fmt.Errorf("%w: %s has no parameter %q", errInvalidParams, s.Name, name)
		}
	}
	terms := make([]term, len(s.Params))
	for i, param := range s.Params {
		v, ok := param.Type.parse(given[param.Name])
		if !ok {
			return nil, fmt.Errorf("%w: %s needs %s, of the type %s", errInvalidParams, s.Name, param.Name, param.Type)
		}
		terms[i] = term{field: param.Field, value: v}
	}
	return terms, nil
}

// parse takes a value as rows give it, and an objectId or uuid also as plain text.
func (t ParamType) parse(argument json.RawMessage) (bson.RawValue, bool) {
	v := parseJSON(argument)
	text, isText := v.StringValueOK()
	switch t {
	case ParamString:
		return v, isText
	case ParamBool:
		return v, v.Type == bson.TypeBoolean
	case ParamInt:
		f, isDouble := v.DoubleOK()
		return v, v.Type == bson.TypeInt32 || v.Type == bson.TypeInt64 || isDouble && f == math.Trunc(f) && math.Abs(f) <= maxSafeInteger
	case ParamObjectID:
		if id, err := bson.ObjectIDFromHex(text); err == nil {
			return raw.Value(id), true
		}
		return v, v.Type == bson.TypeObjectID
	case ParamUUID:
		if isText {
			v = parseJSON(slices.Concat([]byte(`{"$uuid":`), argument, []byte(`}`)))
		}
		subtype, data, _ := v.BinaryOK()
		return v, subtype == bson.TypeBinaryUUID && len(data) == 16
	}
	return bson.RawValue{}, false
}

// parseJSON reads one JSON value as Extended JSON. It gives the zero value for a malformed one.
func parseJSON(text json.RawMessage) bson.RawValue {
	var doc bson.Raw
	if !json.Valid(text) || bson.UnmarshalExtJSON(slices.Concat([]byte(`{"v":`), text, []byte(`}`)), false, &doc) != nil {
		return bson.RawValue{}
	}
	return doc.Lookup("v")
}
