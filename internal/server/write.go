package server

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
)

// ErrUnmatched means that a write found no document where it expected one.
var ErrUnmatched = errors.New("a document was not as it was last seen")

// Write is one statement on one document: an insert without a Filter, a delete
// without a Document, and else an update or replacement.
type Write struct {
	Collection string
	Filter     bson.Raw
	Document   bson.Raw
	Upsert     bool
}

// Size is about the bytes that the write takes in a command.
func (w Write) Size() int { return len(w.Filter) + len(w.Document) }

// verb is a write command, in the order in which they are sent: a row's _id
// can be freed and taken again in one commit.
type verb struct{ command, statements string }

var verbs = []verb{{"delete", "deletes"}, {"update", "updates"}, {"insert", "documents"}}

func (w Write) verb() verb {
	switch {
	case w.Document == nil:
		return verbs[0]
	case w.Filter != nil:
		return verbs[1]
	}
	return verbs[2]
}

func (w Write) appendStatement(dst []byte) []byte {
	if w.Filter == nil {
		return append(dst, w.Document...)
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	dst = bsoncore.AppendDocumentElement(dst, "q", w.Filter)
	if w.Document == nil {
		dst = bsoncore.AppendInt32Element(dst, "limit", 1)
	} else {
		dst = bsoncore.AppendBooleanElement(bsoncore.AppendDocumentElement(dst, "u", w.Document), "upsert", w.Upsert)
	}
	dst, _ = bsoncore.AppendDocumentEnd(dst, start)
	return dst
}

// applyByCollection sends a command for each kind of write and each collection.
func applyByCollection(ctx context.Context, db *mongo.Database, writes []Write) error {
	for _, v := range verbs {
		var collections []string
		statements := map[string][]Write{}
		for _, w := range writes {
			if w.verb() != v {
				continue
			}
			if statements[w.Collection] == nil {
				collections = append(collections, w.Collection)
			}
			statements[w.Collection] = append(statements[w.Collection], w)
		}
		for _, collection := range collections {
			if err := send(ctx, db, statements[collection], nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// InsertDurably sends inserts into one collection outside of a transaction, and waits for a majority.
func InsertDurably(ctx context.Context, db *mongo.Database, inserts []Write) error {
	return send(ctx, db, inserts, raw.Doc("w", "majority"))
}

// send builds the commands by hand: the driver's own helpers would encode each
// document once more, which costs a build more than the server does.
func send(ctx context.Context, db *mongo.Database, writes []Write, concern bson.Raw) error {
	for _, chunk := range Chunks(writes, Write.Size) {
		v, size := chunk[0].verb(), 256
		for _, w := range chunk {
			size += w.Size() + 32
		}
		start, command := bsoncore.AppendDocumentStart(slices.Grow([]byte(nil), size))
		command = bsoncore.AppendStringElement(command, v.command, chunk[0].Collection)
		array, command := bsoncore.AppendArrayElementStart(command, v.statements)
		for i, w := range chunk {
			command = w.appendStatement(bsoncore.AppendHeader(command, bsoncore.TypeEmbeddedDocument, strconv.Itoa(i)))
		}
		command, _ = bsoncore.AppendArrayEnd(command, array)
		if concern != nil {
			command = bsoncore.AppendDocumentElement(command, "writeConcern", concern)
		}
		command, _ = bsoncore.AppendDocumentEnd(command, start)
		reply, err := db.RunCommand(ctx, bson.Raw(command)).Raw()
		if err != nil {
			return err
		}
		if n, _ := reply.Lookup("n").AsInt64OK(); int(n) != len(chunk) {
			return ErrUnmatched
		}
	}
	return nil
}
