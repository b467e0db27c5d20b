package server

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/actorview/actorview/internal/raw"
)

// Applier sends the writes of transactions: in one command from MongoDB 8.0 on,
// and in one for each collection and kind of write before that.
type Applier struct {
	// hasBulk is nil until Prepare has asked the server.
	hasBulk atomic.Pointer[bool]
}

// Prepare learns which commands the server has. It must be called outside of a transaction.
func (a *Applier) Prepare(ctx context.Context, db *mongo.Database) error {
	if a.hasBulk.Load() != nil {
		return nil
	}
	hello, err := SayHello(ctx, db)
	if err == nil {
		a.hasBulk.Store(new(hello.WireVersion >= Wire80 && !hello.Sharded()))
	}
	return err
}

// Apply sends writes within the transaction of ctx. It gives ErrUnmatched
// unless each of them met its document.
func (a *Applier) Apply(ctx context.Context, db *mongo.Database, writes []Write) error {
	if !*a.hasBulk.Load() {
		return applyByCollection(ctx, db, writes)
	}
	writes = slices.Clone(writes)
	slices.SortStableFunc(writes, func(x, y Write) int { return slices.Index(verbs, x.verb()) - slices.Index(verbs, y.verb()) })
	for _, chunk := range Chunks(writes, Write.Size) {
		err := sendBulk(ctx, db, chunk)
		// A server that is partly upgraded says that it is 8.0, and still refuses the command.
		if HasCode(err, commandNotFound, commandNotSupported) {
			a.hasBulk.Store(new(false))
			return ErrUnmatched
		} else if err != nil {
			return err
		}
	}
	return nil
}

const commandNotFound, commandNotSupported = 59, 115

func sendBulk(ctx context.Context, db *mongo.Database, writes []Write) error {
	var collections []string
	size := 256
	for _, w := range writes {
		size += w.Size() + 64
	}
	start, command := bsoncore.AppendDocumentStart(make([]byte, 0, size))
	command = bsoncore.AppendBooleanElement(bsoncore.AppendInt32Element(command, "bulkWrite", 1), "errorsOnly", true)
	array, command := bsoncore.AppendArrayElementStart(command, "ops")
	for i, w := range writes {
		if !slices.Contains(collections, w.Collection) {
			collections = append(collections, w.Collection)
		}
		command = w.appendOperation(command, strconv.Itoa(i), slices.Index(collections, w.Collection))
	}
	command, _ = bsoncore.AppendArrayEnd(command, array)
	namespaces := make(bson.A, len(collections))
	for i, collection := range collections {
		namespaces[i] = raw.D("ns", db.Name()+"."+collection)
	}
	command, _ = bsoncore.AppendDocumentEnd(raw.Append(command, "nsInfo", raw.Value(namespaces)), start)
	reply, err := db.Client().Database("admin").RunCommand(ctx, bson.Raw(command)).Raw()
	if err != nil {
		return err
	}
	if failed, ok := reply.Lookup("cursor", "firstBatch", "0").DocumentOK(); ok {
		code, _ := failed.Lookup("code").Int32OK()
		message, _ := failed.Lookup("errmsg").StringValueOK()
		return mongo.CommandError{Code: code, Message: message}
	}
	met := int64(0)
	for _, count := range []string{"nInserted", "nMatched", "nUpserted", "nDeleted"} {
		n, _ := reply.Lookup(count).AsInt64OK()
		met += n
	}
	if met != int64(len(writes)) {
		return ErrUnmatched
	}
	return nil
}

func (w Write) appendOperation(dst []byte, name string, namespace int) []byte {
	start, dst := bsoncore.AppendDocumentElementStart(dst, name)
	dst = bsoncore.AppendInt32Element(dst, w.verb().command, int32(namespace)) // It counts collections.
	switch {
	case w.Filter == nil:
		dst = bsoncore.AppendDocumentElement(dst, "document", w.Document)
	case w.Document == nil:
		dst = bsoncore.AppendDocumentElement(dst, "filter", w.Filter)
	default:
		dst = bsoncore.AppendDocumentElement(dst, "filter", w.Filter)
		dst = bsoncore.AppendBooleanElement(bsoncore.AppendDocumentElement(dst, "updateMods", w.Document), "upsert", w.Upsert)
	}
	dst, _ = bsoncore.AppendDocumentEnd(dst, start)
	return dst
}
