package fold

import (
	"bytes"
	"fmt"
	"slices"
	"unsafe"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// rule tells apart the accumulators that put their terms in order and keep some or all.
type rule struct {
	byValue bool // order by the value, not by Term.Order
	fromEnd bool
	absent  absence
	shape   shape
}

// absence is what becomes of a term with no value.
type absence uint8

const (
	missingIsNull absence = iota
	skipMissing
	skipNullish // missing, null and undefined
)

// shape is how the kept terms make a result.
type shape uint8

const (
	single       shape = iota // the leader, or null
	leadersFirst              // an array of n
	leadersLast               // the same, reversed
	everything                // an array of all
	distinct                  // an array of one for each order
	merged                    // one document
)

// keyBufferSize is the length up to which a value's key stays on the stack.
const keyBufferSize = 128

func selecting(r rule) operator {
	return operator{ordered: !r.byValue, build: func(n int) Accumulator {
		s := &selection{rule: r, terms: Leaders{fromEnd: r.fromEnd}}
		switch r.shape {
		case single:
			s.terms.need = 1
		case leadersFirst, leadersLast:
			s.terms.need = n
		}
		return s
	}}
}

type selection struct {
	rule
	terms Leaders
}

func (s *selection) Add(t Term) {
	var buf [keyBufferSize]byte
	if t, counts := s.admit(buf[:0], t); counts {
		s.terms.Add(t.Order, t.Value)
	}
}

func (s *selection) Remove(t Term) error {
	var buf [keyBufferSize]byte
	if t, counts := s.admit(buf[:0], t); counts {
		return s.terms.Remove(t.Order, t.Value)
	}
	return nil
}

// admit returns t as it is kept, with its key in buf if it needs one.
func (r rule) admit(buf []byte, t Term) (kept Term, counts bool) {
	switch t.Value.Type {
	case 0:
		if r.absent != missingIsNull {
			return Term{}, false
		}
		t.Value = raw.Null
	case bson.TypeNull, bson.TypeUndefined:
		if r.absent == skipNullish {
			return Term{}, false
		}
	}
	if r.byValue {
		return Term{Order: value.AppendKey(buf, t.Value), Value: t.Value}, true
	}
	return t, true
}

func (s *selection) Result() (bson.RawValue, error) {
	if s.shape == distinct {
		return raw.Array(s.distinctValues()), nil
	}
	if (s.shape == leadersFirst || s.shape == leadersLast) && s.terms.need <= 0 {
		return bson.RawValue{}, fmt.Errorf("n must be greater than 0, but is %d", s.terms.need)
	}
	values, err := s.terms.Values()
	if err != nil {
		return bson.RawValue{}, err
	}
	switch s.shape {
	case single:
		if len(values) == 0 {
			return raw.Null, nil
		}
		return values[0], nil
	case merged:
		return mergeObjects(values)
	case leadersLast:
		slices.Reverse(values)
	}
	return raw.Array(values), nil
}

func (s *selection) Size() int { return allocated(unsafe.Sizeof(*s)) + s.terms.referenced() }

// distinctValues returns the first spelling present of each value.
func (s *selection) distinctValues() []bson.RawValue {
	s.terms.settle()
	values := make([]bson.RawValue, 0, len(s.terms.entries))
	var previous []byte
	for _, e := range s.terms.entries {
		if e.count > 0 && !bytes.Equal(e.order(), previous) {
			values = append(values, e.value())
			previous = e.order()
		}
	}
	return values
}

// mergeObjects gives each field the place of its first use and the value of its last.
func mergeObjects(docs []bson.RawValue) (bson.RawValue, error) {
	var names []string
	latest := map[string]bson.RawValue{}
	for _, doc := range docs {
		if doc.Type != bson.TypeEmbeddedDocument {
			return bson.RawValue{}, fmt.Errorf("$mergeObjects requires objects, but an input is of type %s", doc.Type)
		}
		for name, v := range raw.Children(doc) {
			if _, seen := latest[name]; !seen {
				names = append(names, name)
			}
			latest[name] = v
		}
	}
	start, dst := bsoncore.AppendDocumentStart(nil)
	for _, name := range names {
		dst = raw.Append(dst, name, latest[name])
	}
	return raw.Embed(closeDocument(dst, start)), nil
}

func closeDocument(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}
