package pipelines

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

// auditor holds each commit of some views against the server's result.
//
// It copies a partition in _id order and gives the copy no index. There the
// server's own order is the one that the engine promises where no $sort gives one.
type auditor struct {
	*rig.Rig
	views   []drawnView
	commits *mongo.ChangeStream
	// copied is what each collection of the scratch database holds.
	copied map[string][]bson.Raw
}

// auditMarks is the collection whose events end an audit's share of the commits.
const auditMarks = "marks"

func newAuditor(r *rig.Rig, views []drawnView) *auditor {
	watched := raw.Doc("$match", raw.D("ns.coll", raw.D("$in", bson.A{rig.Views, auditMarks})))
	commits, err := r.DB.Watch(r.Context(), []bson.Raw{watched})
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = commits.Close(r.Context()) })
	return &auditor{Rig: r, views: views, commits: commits, copied: map[string][]bson.Raw{}}
}

// audit waits for the engine, and checks the commits since the last audit and then every view at rest.
func (a *auditor) audit(when string) {
	a.Settle()
	a.Insert(auditMarks, `{}`)
	for {
		require.True(a.T, a.commits.Next(a.Context()), "the stream of commits ended: %v", a.commits.Err())
		event := a.commits.Current
		var at bson.Timestamp
		at.T, at.I = event.Lookup("clusterTime").Timestamp()
		if event.Lookup("ns", "coll").StringValue() == auditMarks {
			for _, v := range a.views {
				a.check(when+", at rest", v, a.stored(v, at), at)
			}
			return
		}
		id := event.Lookup("documentKey", "_id").StringValue()
		v := a.views[slices.IndexFunc(a.views, func(v drawnView) bool { return v.id() == id })]
		if state := a.stored(v, at); state.Status.State != "" {
			a.check(when+", a commit", v, state, state.Status.AsOf)
		}
	}
}

func (a *auditor) stored(v drawnView, at bson.Timestamp) oracle.State {
	state, err := a.Oracle.Stored(a.Context(), view.Named(v.id()), at)
	require.NoError(a.T, err)
	return state
}

func (a *auditor) check(when string, v drawnView, state oracle.State, at bson.Timestamp) {
	require.Equal(a.T, view.StateOK, state.Status.State, "%s, view %s: %s\n%s", when, v.id(), state.Status.LastError, v.pipeline)
	require.NoError(a.T, oracle.Compare(a.expected(v, at), state.Rows), "%s, view %s\n%s", when, v.id(), v.pipeline)
}

func (a *auditor) expected(v drawnView, at bson.Timestamp) (rows []bson.Raw) {
	for _, collection := range v.referenceReads {
		a.copy(collection, v.partition, at)
	}
	// The first stage keeps joins from the slot-based engine, which has an order of its own.
	stages := slices.Concat([]string{`{"$_internalInhibitOptimization": {}}`}, v.reference, []string{`{"$unset": "_part"}`})
	ctx := a.Context()
	cursor, err := a.Oracle.Scratch.Collection(v.referenceReads[0]).Aggregate(ctx, mongotest.Pipeline(a.T, "["+strings.Join(stages, ", ")+"]"))
	require.NoError(a.T, err, v.pipeline)
	require.NoError(a.T, cursor.All(ctx, &rows), v.pipeline)
	return rows
}

func (a *auditor) copy(collection, partition string, at bson.Timestamp) {
	ctx, own := a.Context(), raw.D("$expr", raw.D("$eq", bson.A{"$_part", partition}))
	if collection == sharedSource {
		own = bson.D{}
	}
	cursor, err := a.DB.RunCommandCursor(ctx, raw.D("find", collection, "filter", own, "sort", raw.D("_id", 1), "batchSize", 1<<20,
		"readConcern", raw.D("level", "snapshot", "atClusterTime", at)))
	require.NoError(a.T, err)
	var docs []bson.Raw
	require.NoError(a.T, cursor.All(ctx, &docs))
	if slices.EqualFunc(docs, a.copied[collection], slices.Equal) {
		return
	}
	a.copied[collection] = docs
	scratch := a.Oracle.Scratch.Collection(collection, options.Collection().SetWriteConcern(writeconcern.W1()))
	_, err = scratch.DeleteMany(ctx, bson.D{})
	require.NoError(a.T, err)
	if len(docs) > 0 {
		_, err = scratch.InsertMany(ctx, docs)
		require.NoError(a.T, err)
	}
}
