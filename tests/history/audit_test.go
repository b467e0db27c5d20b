package history

import (
	"errors"
	"slices"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/tests/internal/oracle"
	"github.com/actorview/actorview/tests/internal/rig"
	"github.com/actorview/actorview/view"
)

// audit replays the commits of views from the change stream of their collection.
type audit struct {
	*rig.Rig
	stream *mongo.ChangeStream
	views  map[view.ID]*audited
}

type audited struct {
	shape
	upstream []*audited
	last     oracle.State
	// asOfs are those of its commits so far.
	asOfs []bson.Timestamp
}

func newAudit(r *rig.Rig) *audit {
	stream, err := r.DB.Collection(rig.Views).Watch(r.Context(), mongo.Pipeline{})
	require.NoError(r.T, err)
	r.T.Cleanup(func() { stream.Close(r.T.Context()) })
	return &audit{Rig: r, stream: stream, views: map[view.ID]*audited{}}
}

// add defines a view, after those that it follows.
func (a *audit) add(s shape, partition string) {
	a.Insert(rig.Views, s.document(partition))
	v := &audited{shape: s}
	for _, name := range s.follows {
		v.upstream = append(v.upstream, a.views[view.Named(viewName(name, partition))])
	}
	a.views[view.Named(viewName(s.name, partition))] = v
}

// requireEachCommitExact needs the engine to have settled and stopped.
func (a *audit) requireEachCommitExact() {
	a.Insert(rig.Views, `{"_id": "end"}`)
	for {
		require.True(a.T, a.stream.Next(a.Context()), "the stream ended: %v", a.stream.Err())
		event := a.stream.Current
		id := view.IDOf(event.Lookup("documentKey", "_id"))
		if id == view.Named("end") {
			break
		}
		if event.Lookup("operationType").StringValue() == "update" {
			t, i := event.Lookup("clusterTime").Timestamp()
			a.requireCommit(id, bson.Timestamp{T: t, I: i})
		}
	}
	for id, v := range a.views {
		require.NotZero(a.T, v.last.Status.Seq, "%s has no commit", id)
		if err := a.compare(v, v.last, bson.Timestamp{}); !errors.Is(err, oracle.ErrPipeline) {
			require.NoError(a.T, err, "%s at rest", id)
			require.Equal(a.T, view.StateOK, v.last.Status.State, "%s at rest: %s", id, v.last.Status.LastError)
		} else {
			require.Equal(a.T, view.StateErrored, v.last.Status.State, "%s at rest", id)
		}
	}
}

func (a *audit) requireCommit(id view.ID, at bson.Timestamp) {
	v := a.views[id]
	state, err := a.Oracle.Stored(a.Context(), id, at)
	require.NoError(a.T, err)
	status, previous := state.Status, v.last
	v.last = state
	if status.Lease != nil || status.State != view.StateOK {
		require.Equal(a.T, previous.Status.AsOf, status.AsOf, "%s at %v has no new result", id, at)
		require.NoError(a.T, oracle.Compare(previous.Rows, state.Rows), "%s at %v has no new result", id, at)
	}
	if status.Lease != nil {
		return
	}
	require.Greater(a.T, status.Seq, previous.Status.Seq, "the seq of %s at %v", id, at)
	if status.State != view.StateOK {
		require.Equal(a.T, "failing", v.name, status.LastError)
		return
	}
	require.False(a.T, status.AsOf.IsZero() || status.AsOf.After(at), "the asOf of %s at %v is %v", id, at, status.AsOf)
	require.False(a.T, status.AsOf.Before(previous.Status.AsOf), "the asOf of %s went back at %v", id, at)
	require.NoError(a.T, a.compare(v, state, status.AsOf), "%s at %v, as of %v", id, at, status.AsOf)
	v.asOfs = append(v.asOfs, status.AsOf)
	if len(v.upstream) > 0 {
		hasIt := func(u *audited) bool { return slices.Contains(u.asOfs, status.AsOf) }
		require.True(a.T, slices.ContainsFunc(v.upstream, hasIt), "the asOf of %s at %v is %v, which no upstream view had", id, at, status.AsOf)
	}
}

func (a *audit) compare(v *audited, state oracle.State, asOf bson.Timestamp) error {
	definition := state.Definition
	if v.unchained != "" {
		definition.Collections, definition.Pipeline = []string{"entries"}, mongotest.Pipeline(a.T, "["+v.unchained+"]")
	}
	want, err := a.Oracle.Expected(a.Context(), definition, asOf)
	if err != nil {
		return err
	}
	if v.numericKey {
		return oracle.Compare(withKeysAsDoubles(want), withKeysAsDoubles(state.Rows))
	}
	return oracle.Compare(want, state.Rows)
}

func withKeysAsDoubles(rows []bson.Raw) (spelled []bson.Raw) {
	for _, row := range rows {
		var fields bson.D
		for name, v := range raw.Fields(row) {
			if number, ok := v.AsFloat64OK(); ok && name == "_id" {
				v = raw.Value(number)
			}
			fields = append(fields, bson.E{Key: name, Value: v})
		}
		spelled = append(spelled, raw.Encode(fields))
	}
	return spelled
}
