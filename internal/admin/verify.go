package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/rowdiff"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/view"
)

const (
	concurrentVerifies = 4
	// verifyAttempts is how often a view may move on while it is compared at a fresh time.
	verifyAttempts = 3
	// settleTimeout bounds the wait for the engine to reach a fresh time.
	settleTimeout = 30 * time.Second
)

// Outcome is how a view compares with its pipeline.
type Outcome string

// The outcomes.
const (
	Same    Outcome = "same"
	Differs Outcome = "differs"
	// Unverified views could not be compared, and Skipped ones are paused.
	Unverified Outcome = "unverified"
	Skipped    Outcome = "skipped"
)

// Verdict is the result of comparing one view.
type Verdict struct {
	*View
	rowdiff.Report
	Outcome Outcome
	// At is the time at which the pipeline ran. Fresh means that it is the present, not the time of the rows.
	At    bson.Timestamp
	Fresh bool
	Note  string
}

var errMoved = errors.New("it changed while it was compared; try again")

// Verify compares the stored rows of the views and their instances with the
// server's own result, and keeps so many samples of each one's differences.
func (a *Admin) Verify(ctx context.Context, s *Survey, views []*View, samples int, progress func(done, total int)) ([]Verdict, error) {
	views = slices.DeleteFunc(withInstances(views), func(v *View) bool {
		return v.Template && (len(v.Instances) > 0 || v.Runs() && v.Status.State == view.StateOK)
	})
	verdicts := make([]Verdict, len(views))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentVerifies)
	for i, v := range views {
		progress(i, len(views))
		group.Go(func() (err error) {
			verdicts[i], err = a.verify(ctx, s, v, samples)
			if err != nil && ctx.Err() == nil && !server.IsUnreachable(err) && !server.HasCode(err, server.Unauthorized) {
				verdicts[i], err = Verdict{View: v, Outcome: Unverified, Note: err.Error()}, nil
			}
			return err
		})
	}
	err := group.Wait()
	progress(len(views), len(views))
	return verdicts, err
}

func (a *Admin) verify(ctx context.Context, s *Survey, v *View, samples int) (Verdict, error) {
	if v.Paused {
		return Verdict{View: v, Outcome: Skipped, Note: "it is paused"}, nil
	}
	if !v.Runs() || v.Template || v.Status.State != view.StateOK || !v.isBuilt() {
		condition, detail := s.condition(v)
		return Verdict{}, fmt.Errorf("%s: %s", condition, detail)
	}
	for attempt := 1; ; attempt++ {
		now, err := a.snapshotTime(ctx)
		if err != nil {
			return Verdict{}, err
		}
		statuses, err := a.statuses(ctx, []*View{v}, now)
		status := statuses[v.ID]
		if err != nil {
			return Verdict{}, err
		} else if status.State != view.StateOK || status.Definition != v.Hash() {
			return Verdict{}, errMoved
		}
		c := comparison{Admin: a, view: v, status: status, now: now, samples: samples}
		verdict, err := c.atAsOf(ctx)
		if !server.HasCode(err, server.SnapshotTooOld, server.SnapshotUnavailable) {
			return verdict, err
		}
		if verdict, err = c.atFreshTime(ctx); !errors.Is(err, errMoved) || attempt == verifyAttempts {
			return verdict, err
		}
	}
}

func (a *Admin) statuses(ctx context.Context, views []*View, at bson.Timestamp) (map[view.ID]view.Status, error) {
	statuses, ids := map[view.ID]view.Status{}, make([]bson.RawValue, len(views))
	for i, v := range views {
		ids[i] = v.ID.Value()
	}
	read := server.Read{Collection: a.layout.ViewsCollection, Pipeline: []bson.Raw{raw.Doc("$project", raw.D(a.layout.StatusField, true))}, At: at}
	return statuses, read.EachByID(ctx, a.db, ids, func(doc bson.Raw) error {
		statuses[view.IDOf(doc.Lookup("_id"))] = a.layout.ParseStatus(doc)
		return nil
	})
}

// comparison checks the rows and the status that a view has at the time now.
type comparison struct {
	*Admin
	view    *View
	status  view.Status
	now     bson.Timestamp
	samples int
}

func (c comparison) atAsOf(ctx context.Context) (_ Verdict, err error) {
	at := c.status.AsOf
	if at.IsZero() || at.After(c.now) { // It came with a copy from another cluster.
		return c.atFreshTime(ctx)
	}
	if c.view.Follower {
		if at, err = c.lastTimeInStep(ctx); err != nil {
			return Verdict{}, err
		}
	}
	return c.at(ctx, at)
}

// lastTimeInStep finds when a follower's upstream last held the rows that it
// took in. Those were committed after its asOf, and others may have followed.
func (c comparison) lastTimeInStep(ctx context.Context) (bson.Timestamp, error) {
	pack := func(t bson.Timestamp) uint64 { return uint64(t.T)<<32 | uint64(t.I) }
	unpack := func(n uint64) bson.Timestamp { return bson.Timestamp{T: uint32(n >> 32), I: uint32(n)} }
	inStep, ahead := pack(c.status.AsOf), pack(c.now)+1
	for probe := ahead - 1; inStep+1 < ahead; probe = inStep + (ahead-inStep)/2 {
		statuses, err := c.statuses(ctx, c.view.Reads, unpack(probe))
		if err != nil {
			return bson.Timestamp{}, err
		}
		if slices.ContainsFunc(c.view.Reads, func(upstream *View) bool { return statuses[upstream.ID].AsOf.After(c.status.AsOf) }) {
			ahead = probe
		} else {
			inStep = probe
		}
	}
	return unpack(inStep), nil
}

// atFreshTime compares at the present. A difference may then be a change that
// is on its way, so it counts only once the engine has passed it by.
func (c comparison) atFreshTime(ctx context.Context) (Verdict, error) {
	verdict, err := c.at(ctx, c.now)
	if verdict.Fresh = true; err != nil || verdict.Outcome == Same {
		return verdict, err
	}
	for deadline := time.Now().Add(settleTimeout); ; {
		roster, err := c.ledger.Roster(ctx)
		if err != nil {
			return Verdict{}, err
		}
		switch statuses, err := c.statuses(ctx, []*View{c.view}, bson.Timestamp{}); {
		case err != nil:
			return Verdict{}, err
		case statuses[c.view.ID].Seq != c.status.Seq:
			return Verdict{}, errMoved
		case !roster.Positions()(c.view.partition).Before(c.now):
			if c.view.SourceFields != nil {
				verdict.Note = "an update that sourceFields leaves out may be the cause"
			}
			return verdict, nil
		case !engineOf(roster).Running || time.Now().After(deadline):
			verdict.Note = "the engine is stopped or behind, so the rows may only be stale"
			return verdict, nil
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return Verdict{}, err
		}
	}
}

// at compares the rows with the pipeline's result at a time.
func (c comparison) at(ctx context.Context, at bson.Timestamp) (Verdict, error) {
	v := c.view
	statuses, err := c.statuses(ctx, v.Reads, at)
	if err != nil {
		return Verdict{}, err
	}
	generations := map[string][]bson.ObjectID{}
	for _, upstream := range v.Reads {
		generations[upstream.Target] = append(generations[upstream.Target], statuses[upstream.ID].Generation)
	}
	rows := rowdiff.New()
	defer rows.Close()
	expected := c.plain(v, generations)
	expected.At = at
	addExpected := func(row bson.Raw) error { return rows.AddExpected(c.comparable(row)) }
	if err = expected.Each(ctx, c.db, addExpected); v.Plan.Capped && at == c.now && server.HasCode(err, server.SnapshotUnavailable) {
		expected.At = bson.Timestamp{}
		err = expected.Each(ctx, c.db, addExpected)
	}
	if err != nil {
		return Verdict{}, err
	}
	stored := server.Read{Collection: v.Target, Pipeline: []bson.Raw{raw.Doc("$match", c.layout.Filter(v.Partition, c.status))}, At: c.now}
	if err := stored.Each(ctx, c.db, func(row bson.Raw) error { return rows.AddStored(c.comparable(c.layout.Result(row))) }); err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{View: v, At: at, Outcome: Same}
	if verdict.Report, err = rows.Report(rowdiff.LatitudeOf(v.Plan.Query.Pipeline), c.samples); verdict.Differences() > 0 {
		verdict.Outcome = Differs
	}
	return verdict, err
}

// comparable puts _id first, as it is stored, and leaves out the engine's fields and those whose changes may be held.
func (c comparison) comparable(result bson.Raw) bson.Raw {
	start, row := bsoncore.AppendDocumentStart(make([]byte, 0, len(result)))
	if id := result.Lookup("_id"); !id.IsZero() {
		row = raw.Append(row, "_id", id)
	}
	for name, v := range raw.Fields(result) {
		if name != "_id" && !c.layout.IsEngineField(name) {
			row = raw.Append(row, name, v)
		}
	}
	row, _ = bsoncore.AppendDocumentEnd(row, start)
	for _, churn := range c.view.Churn {
		row = raw.WithoutPath(row, churn.Path)
	}
	return row
}
