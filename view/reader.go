package view

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

// ErrNotFound means that the views collection has no such view.
var ErrNotFound = errors.New("no such view")

// Reader reads views. It needs no running engine.
type Reader struct {
	Database *mongo.Database
	Layout   Layout
}

// Query narrows a read. Filter and Sort apply to stored rows, in which the
// result's _id is at "_id.id". The zero Query reads every row.
type Query struct {
	Filter bson.D
	Sort   bson.D
	Limit  int64
}

// Read returns a view's status and rows from one snapshot, so they never show
// part of a commit. The rows stream, and must be read within the server's
// history window (five minutes by default). The caller closes them.
func (r Reader) Read(ctx context.Context, id ID, query Query) (*Rows, error) {
	session, err := r.Database.Client().StartSession(options.Session().SetSnapshot(true))
	if err != nil {
		return nil, fmt.Errorf("read view %s: %w", id, err)
	}
	rows := &Rows{layout: r.Layout.WithDefaults(), session: session}
	if err := rows.open(mongo.NewSessionContext(ctx, session), r.Database, id, query); err != nil {
		rows.Close(ctx)
		return nil, fmt.Errorf("read view %s: %w", id, err)
	}
	return rows, nil
}

// Rows is a view at one snapshot.
type Rows struct {
	// Status tells whether the rows are current. A view that is errored or
	// paused still gives its last good rows.
	Status Status

	layout  Layout
	session *mongo.Session
	cursor  *mongo.Cursor // Nil for a view that has no rows yet.
}

func (r *Rows) open(ctx context.Context, db *mongo.Database, id ID, query Query) error {
	doc, err := db.Collection(r.layout.ViewsCollection).FindOne(ctx, raw.D("_id", raw.D("$eq", id.Value()))).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	r.Status = r.layout.ParseStatus(doc)
	if r.Status.Generation.IsZero() {
		return nil
	}
	definition, err := r.layout.ParseDefinition(doc)
	if definition.Target == "" {
		return err
	}
	clauses := bson.A{r.layout.Filter(definition.Partition, r.Status)}
	if len(query.Filter) > 0 {
		clauses = append(clauses, query.Filter)
	}
	find := options.Find().SetLimit(query.Limit)
	if len(query.Sort) > 0 {
		find.SetSort(query.Sort)
	}
	r.cursor, err = db.Collection(definition.Target).Find(ctx, raw.D("$and", clauses), find)
	return err
}

// Next moves to the next row. When it returns false, check Err.
func (r *Rows) Next(ctx context.Context) bool { return r.cursor != nil && r.cursor.Next(ctx) }

// Stored returns the current row as it is stored. It is valid until the next call of Next.
func (r *Rows) Stored() bson.Raw { return r.cursor.Current }

// Result returns the current row as the pipeline gave it.
func (r *Rows) Result() bson.Raw { return r.layout.Result(r.cursor.Current) }

// Decode unmarshals Result into v.
func (r *Rows) Decode(v any) error { return bson.Unmarshal(r.Result(), v) }

// Err returns the error that ended the rows early, if any.
func (r *Rows) Err() error {
	if r.cursor == nil {
		return nil
	}
	return r.cursor.Err()
}

// Close frees the cursor and the snapshot.
func (r *Rows) Close(ctx context.Context) {
	if r.cursor != nil {
		_ = r.cursor.Close(ctx) // The server drops the cursor by itself if this fails.
	}
	r.session.EndSession(ctx)
}
