package writer

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/view"
)

// TargetID makes the stored _id of a row. id is the result's _id; for a result
// with none it is made up, and for a repeated one it is a document that also
// tells the copies apart. Different arguments must give different values.
type TargetID func(partition view.Partition, generation bson.ObjectID, id bson.RawValue) bson.RawValue

// digest stands for a document or a key. At 128 bits, two never share one.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

func (d digest) String() string { return hex.EncodeToString(d[:]) }

// keyDigest is the same for values that the server takes as equal.
func keyDigest(v bson.RawValue) digest {
	var room [128]byte
	return digestOf(value.AppendKey(room[:0], v))
}

// result is one document of a pipeline's result, without the engine's fields.
type result struct {
	// id is made up if the document has none.
	id bson.RawValue
	// fields are its other elements, encoded.
	fields []byte
	hash   digest
}

// slot says which of the rows with one id a row is. One of them, the zero slot,
// has the plain _id. The others are numbered from 1 for each content, so that
// a row can be found from its content alone.
type slot struct {
	hash digest
	copy int64
}

// copyField is the fourth field of the _id of a row that is not in the plain slot.
const copyField = "copy"

// shelf makes the rows and writes of one generation.
type shelf struct {
	layout     view.Layout
	customID   TargetID
	target     string
	partition  view.Partition
	stored     bson.RawValue // The partition's value.
	generation bson.ObjectID
}

func (k *Keeper) shelf(generation bson.ObjectID) shelf {
	return shelf{
		layout: k.options.Layout, customID: k.options.TargetID, target: k.view.Target,
		partition: k.view.Partition, stored: k.view.Partition.Value(), generation: generation,
	}
}

func (s shelf) place() ledger.Place {
	return ledger.Place{Target: s.target, Partition: s.stored, Generation: s.generation}
}

func (s shelf) filter() bson.Raw {
	return s.layout.Filter(s.partition, view.Status{Generation: s.generation})
}

// parse takes a document of the result apart. The result's id aliases doc.
func (s shelf) parse(doc bson.Raw) result {
	var r result
	content := make([]byte, 0, len(doc))
	for name, v := range raw.Fields(doc) {
		if name == "_id" {
			r.id = v
		} else if !s.layout.IsEngineField(name) {
			content = raw.Append(content, name, v)
		}
	}
	r.fields = content
	if r.id.IsZero() {
		r.hash = digestOf(content)
		r.id = view.MadeUpID(r.hash[:])
	} else {
		r.hash = digestOf(raw.Append(content, "_id", r.id))
	}
	return r
}

// key returns the stored _id of a row.
func (s shelf) key(id bson.RawValue, at slot) bson.RawValue {
	if at.copy == 0 {
		return s.keyWith(id, bson.RawValue{})
	}
	return s.keyWith(id, raw.Value(raw.D("hash", at.hash.String(), "n", at.copy)))
}

func (s shelf) keyWith(id, copied bson.RawValue) bson.RawValue {
	if s.customID != nil {
		if !copied.IsZero() {
			id = raw.Value(raw.D("id", id, copyField, copied))
		}
		return s.customID(s.partition, s.generation, id)
	}
	start, key := bsoncore.AppendDocumentStart(make([]byte, 0, 48+len(s.stored.Value)+len(id.Value)))
	key = raw.Append(key, "partition", s.stored)
	key = bsoncore.AppendObjectIDElement(key, "generation", s.generation)
	key = raw.Append(key, "id", id)
	if !copied.IsZero() {
		key = raw.Append(key, copyField, copied)
	}
	key, _ = bsoncore.AppendDocumentEnd(key, start)
	return raw.Embed(key)
}

// row returns the stored form of a result.
func (s shelf) row(key bson.RawValue, r result) bson.Raw {
	const bookkeeping = 96
	size := bookkeeping + len(key.Value) + len(r.fields) + len(s.layout.PartitionField) + len(s.stored.Value)
	start, row := bsoncore.AppendDocumentStart(make([]byte, 0, size))
	row = append(raw.Append(row, "_id", key), r.fields...)
	row = raw.Append(row, s.layout.PartitionField, s.stored)
	row = bsoncore.AppendObjectIDElement(row, view.GenerationField, s.generation)
	row = bsoncore.AppendStringElement(row, view.HashField, r.hash.String())
	row, _ = bsoncore.AppendDocumentEnd(row, start)
	return row
}

// A row is written whole, and never by upsert: each write says what it expects
// to find, so a mistaken idea of the target fails the commit.

func (s shelf) insert(row bson.Raw) server.Write {
	return server.Write{Collection: s.target, Document: row}
}

func (s shelf) replace(row bson.Raw) server.Write {
	write := s.remove(row.Lookup("_id"))
	write.Document = row
	return write
}

// remove relies on the stored _id alone only where that holds the partition and generation.
func (s shelf) remove(key bson.RawValue) server.Write {
	if own, ok := key.DocumentOK(); ok && s.customID == nil {
		if first, _ := raw.First(own); first == "partition" {
			return server.Write{Collection: s.target, Filter: bsoncore.BuildDocument(nil, raw.Append(nil, "_id", key))}
		}
	}
	return server.Write{Collection: s.target, Filter: raw.Doc("_id", raw.D("$eq", key), s.layout.PartitionField, s.stored, view.GenerationField, s.generation)}
}

// checkRow tells whether a row can be written as a replacement, which the server
// refuses for a top-level name that begins with $. It gives an error for a row
// that the server would alter.
func checkRow(row bson.Raw) (replaceable bool, err error) {
	replaceable = true
	for name, v := range raw.Fields(row) {
		if t, i, ok := v.TimestampOK(); ok && t == 0 && i == 0 && name != "_id" {
			return false, lastingError{fmt.Errorf(
				"the field %q of a result is Timestamp(0, 0), which MongoDB would store as the current time; nest it, or give null instead", name)}
		}
		replaceable = replaceable && !strings.HasPrefix(name, "$")
	}
	return replaceable, nil
}

// appendStorable adds the writes of rows in a form that the server takes.
func appendStorable(writes, rows []server.Write) ([]server.Write, error) {
	for _, write := range rows {
		replaceable, err := checkRow(write.Document)
		if err != nil {
			return nil, err
		}
		if !replaceable && write.Filter != nil {
			writes = append(writes, server.Write{Collection: write.Collection, Filter: write.Filter})
			write.Filter = nil
		}
		writes = append(writes, write)
	}
	return writes, nil
}

// keyOf returns the stored _id that a row's write is for.
func keyOf(write server.Write) bson.RawValue {
	if write.Document != nil {
		return write.Document.Lookup("_id")
	}
	if key := write.Filter.Lookup("_id", "$eq"); !key.IsZero() {
		return key
	}
	return write.Filter.Lookup("_id")
}
