package live

import (
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/value"
)

// keyField is the field that names a row on the wire.
const keyField = "_key"

// Row is one version of one row. All its subscribers share it, so nothing that
// it returns may be changed.
type Row struct {
	// name tells it from the view's other rows, and sorts as its _id does.
	name   string
	result bson.Raw

	encode sync.Once
	json   []byte
}

// Key is an opaque name that a row keeps through its changes, in every process.
func (r *Row) Key() string {
	sum := sha256.Sum256([]byte(r.name))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// Result returns the row as the pipeline gave it.
func (r *Row) Result() bson.Raw { return r.result }

// Decode unmarshals Result into v.
func (r *Row) Decode(v any) error { return bson.Unmarshal(r.result, v) }

// MarshalJSON returns the row as it goes on the wire: Result in relaxed
// Extended JSON, with Key as "_key".
func (r *Row) MarshalJSON() ([]byte, error) { return r.wire(), nil }

func (r *Row) wire() []byte {
	r.encode.Do(func() {
		doc := raw.Without(r.result, keyField)
		r.json = relaxedJSON(bsoncore.BuildDocument(nil, doc[4:len(doc)-1], bsoncore.AppendStringElement(nil, keyField, r.Key())))
	})
	return r.json
}

func byName(a, b *Row) int { return strings.Compare(a.name, b.name) }

// relaxedJSON is relaxed Extended JSON in which no long loses digits in JavaScript.
func relaxedJSON(doc bson.Raw) []byte {
	safe := bson.Raw(appendSafe(nil, doc))
	if text, err := bson.MarshalExtJSON(safe, false, false); err == nil {
		return text
	}
	// The server stores a few values that the driver cannot read, such as malformed
	// binary data of subtype 2. Their fields go as null.
	var readable bson.D
	for name, v := range raw.Fields(safe) {
		if _, err := bson.MarshalExtJSON(bson.Raw(bsoncore.BuildDocument(nil, raw.Append(nil, name, v))), false, false); err != nil {
			v = raw.Null
		}
		readable = append(readable, bson.E{Key: name, Value: v})
	}
	return relaxedJSON(raw.Encode(readable))
}

// appendSafe copies a document or an array, with each unsafe long spelt as $numberLong.
func appendSafe(dst []byte, doc bson.Raw) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	for name, v := range raw.Fields(doc) {
		switch n, _ := v.Int64OK(); {
		case v.Type == bson.TypeEmbeddedDocument || v.Type == bson.TypeArray:
			dst = appendSafe(bsoncore.AppendHeader(dst, bsoncore.Type(v.Type), name), v.Value)
		case n > maxSafeInteger || n < -maxSafeInteger:
			dst = bsoncore.AppendDocumentElement(dst, name, raw.Doc("$numberLong", strconv.FormatInt(n, 10)))
		default:
			dst = raw.Append(dst, name, v)
		}
	}
	dst, _ = bsoncore.AppendDocumentEnd(dst, start)
	return dst
}

// storedID is the _id of a stored row, taken apart.
type storedID struct {
	// name is the row's. Under a custom TargetID it comes from the whole _id.
	name string
	// custom means that the _id tells no partition and no generation.
	custom     bool
	partition  partitionKey
	generation bson.ObjectID
}

func parseStoredID(id bson.RawValue) storedID {
	doc, _ := id.DocumentOK()
	first, partition := raw.First(doc)
	generation, hasGeneration := doc.Lookup("generation").ObjectIDOK()
	own := doc.Lookup("id")
	if first != "partition" || !hasGeneration || own.IsZero() {
		// No key starts so. A foreign document's _id is thus never taken for a result's.
		return storedID{name: "\xff" + value.Key(id), custom: true}
	}
	name := value.AppendKey(nil, own)
	if copied := doc.Lookup("copy"); !copied.IsZero() {
		name = value.AppendKey(name, copied)
	}
	return storedID{name: string(name), partition: keyOfPartition(partition), generation: generation}
}
