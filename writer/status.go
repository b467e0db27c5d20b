package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// maxErrorBytes bounds lastError, since the server's messages can quote whole documents.
const maxErrorBytes = 2000

var (
	errSuperseded = fmt.Errorf("%w: the view was edited or deleted", ErrPostponed)
	errCycle      = errors.New("the view reads its own target, directly or through other views")
)

// readStatus reads the view's document again.
func (r *run) readStatus(ctx context.Context) error {
	layout := r.options.Layout
	doc, err := r.views().FindOne(ctx, byID(r.view.ID)).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return errSuperseded
	} else if err != nil {
		return err
	}
	if !slices.Equal(layout.DefiningFields(doc), r.view.Fields) {
		return errSuperseded
	}
	stored := doc.Lookup(layout.StatusField)
	r.inStep = r.inStep && stored.Equal(r.stored)
	seq := r.status.Seq // It outlives a status that someone removed.
	r.status, r.stored = layout.ParseStatus(doc), bson.RawValue{Type: stored.Type, Value: slices.Clone(stored.Value)}
	if r.status.Seq = max(r.status.Seq, seq); r.status.Seq > maxSeq {
		r.status.Seq = seq
	}
	return nil
}

// commit stores the status with the other writes, in one transaction, on the
// condition that the view's definition and status are those last seen.
func (r *run) commit(ctx context.Context, status view.Status, writes ...server.Write) (receipt, error) {
	if status.Seq == nextSeq {
		var err error
		if status.Seq, err = r.sequence.above(ctx, r.status.Seq); err != nil {
			return receipt{}, err
		}
	}
	layout, stored := r.options.Layout, raw.Value(status)
	update := server.Write{Collection: layout.ViewsCollection, Filter: byID(r.view.ID), Document: raw.Doc("$set", raw.D(layout.StatusField, stored))}
	request := &request{fence: &fence{r.view.ID, r.view.Fields, &r.stored}, writes: append([]server.Write{update}, writes...), promise: r.promised, after: r.job.After}
	if r.job.Change != nil && r.job.Change.Cohort != nil && status.Lease == nil {
		request.seated = r.job.Vacate
	}
	receipt, err := r.committer.commit(ctx, request)
	if err != nil {
		return receipt, err
	}
	receipt.before, r.inDoubt = value.Later(receipt.before, r.lastCommit), false
	r.status, r.stored, r.lastCommit, r.result.CommittedAt = status, stored, receipt.at, receipt.at
	return receipt, nil
}

// nextSeq has commit draw a number. A lease's renewal keeps the one that there is.
const nextSeq = -1

// next returns the status as a base for the next commit.
func (r *run) next() view.Status {
	status := r.status
	status.Seq = nextSeq
	status.At = float64(r.options.Clock.Now().UnixMilli())
	status.Lease, status.Paused = nil, r.view.Paused
	return status
}

// fresh returns the status of rows that are right as of this run.
func (r *run) fresh() view.Status {
	status := r.next()
	status.State, status.LastError, status.Definition = view.StateOK, "", r.view.Hash()
	status.AsOf, status.Mode = r.asOf, r.view.Plan.Mode
	if r.state == nil {
		status.Mode = view.ModeFull
	}
	return status
}

// says reports whether the stored status already tells all that next would.
func (r *run) says(next view.Status) bool {
	s := r.status
	return !r.inDoubt && s.State == next.State && s.LastError == next.LastError && s.Paused == next.Paused && s.Lease == nil &&
		s.Generation == next.Generation && s.Definition == next.Definition && s.Mode == next.Mode
}

// idle is the run of a view that is not to run. It only has its status say so.
func (r *run) idle(ctx context.Context) error {
	switch {
	case errors.Is(r.view.Fault, planner.ErrOrphan):
		return r.removeOrphan(ctx)
	case r.view.Fault != nil:
		return lastingError{r.view.Fault}
	case r.view.Cyclic:
		return lastingError{errCycle}
	}
	return r.mark(ctx, func(*view.Status) {})
}

func (r *run) markFailed(ctx context.Context, cause error) error {
	return r.mark(ctx, func(status *view.Status) {
		message := cause.Error()
		status.State, status.LastError = view.StateErrored, strings.ToValidUTF8(message[:min(len(message), maxErrorBytes)], "")
		if errors.Is(cause, errCycle) {
			status.State, status.LastError = view.StateCycle, ""
		}
	})
}

// mark changes the status and leaves the rows.
func (r *run) mark(ctx context.Context, edit func(*view.Status)) error {
	if err := r.readStatus(ctx); err != nil {
		return err
	}
	status := r.next()
	edit(&status)
	// A generation that only this status names must be on record before the view can be deleted.
	records, _, err := r.claimGeneration(ctx)
	if err != nil {
		return err
	}
	if !r.says(status) || len(records) > 0 {
		if _, err := r.commit(ctx, status, records...); err != nil {
			return err
		}
		r.inStep = false
	}
	if !r.inStep {
		r.result.Handover = change.Everything(bson.Timestamp{}, "an upstream view changed its state")
	}
	r.inStep = true
	return nil
}

// readUpstream returns the current generations of the targets that the view
// reads, and the latest asOf among them, as they were stored at the job's time.
func (r *run) readUpstream(ctx context.Context) (generations map[string][]bson.ObjectID, asOf bson.Timestamp, err error) {
	if len(r.view.Upstream) == 0 {
		return nil, asOf, nil
	}
	layout := r.options.Layout
	generations = map[string][]bson.ObjectID{}
	targets := map[view.ID]string{}
	var ids []bson.RawValue
	for _, upstream := range r.view.Upstream {
		generations[upstream.Target], targets[upstream.ID] = []bson.ObjectID{}, upstream.Target
		ids = append(ids, upstream.ID.Value())
	}
	read := server.Read{Collection: layout.ViewsCollection, Pipeline: []bson.Raw{raw.Doc("$project", raw.D(layout.StatusField, true))}, At: r.job.At}
	err = read.EachByID(ctx, r.db, ids, func(doc bson.Raw) error {
		id, status := view.IDOf(doc.Lookup("_id")), layout.ParseStatus(doc)
		switch status.State {
		case view.StateErrored:
			return lastingError{fmt.Errorf("the upstream view %s is errored", id)}
		case view.StateCycle:
			return lastingError{fmt.Errorf("the upstream view %s is in a cycle", id)}
		case view.StateOK:
		}
		if !status.Generation.IsZero() {
			generations[targets[id]] = append(generations[targets[id]], status.Generation)
		}
		asOf = value.Later(asOf, status.AsOf)
		return nil
	})
	return generations, asOf, err
}
