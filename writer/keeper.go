package writer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

// Job asks a keeper to move its view to a later time.
type Job struct {
	Change *change.Set
	// At is the cluster time at which to read the sources.
	At bson.Timestamp
	// Followed means that other views want the changed rows.
	Followed bool
	// Flush means that no high-churn field may be left unwritten. Change can then be empty.
	Flush bool
	// Company, if set, has the full runs of other views with which this one shares
	// its read. Rides means that it has no slot in which to read by itself.
	Company *flow.Company
	Rides   bool
	// Feed may be nil.
	Feed Feed
	// Vacate, if set, is called when all that is left of a full run is to wait for a shared commit. It must not block.
	Vacate func()
	// Tell, if set, is given the run's commit before it is made. It must not block.
	Tell func(*Promise)
	// After is set if Change is that of an upstream view's promise. At is then its From.
	After *Promise
}

// Outcome is how a run ended.
type Outcome string

// The outcomes of a run.
const (
	// Done means that the rows are right at the job's time, or that the view is paused.
	Done Outcome = "done"
	// FellBack means that the change could not be taken in incrementally. A full run must follow.
	FellBack Outcome = "fell back"
	// Deferred means that the run needs a slot of its own, and has done nothing.
	Deferred Outcome = "deferred"
	// Errored means that the view cannot be brought up to date, and its status says so.
	Errored Outcome = "errored"
	// Interrupted means that the run must be tried again, in full, after a wait.
	Interrupted Outcome = "interrupted"
)

// Report describes one run.
type Report struct {
	Outcome Outcome
	// Mode is how this run went, which can differ from the plan: a first run is full.
	// It is empty for a template, and for a view that does not run.
	Mode view.Mode
	// Reason is why the run was full.
	Reason string
	// Err is the cause, unless the outcome is Done.
	Err error
	// Rows is the number of rows written or removed.
	Rows int
	// At is the cluster time at which the sources were read.
	At   bson.Timestamp
	Took time.Duration
}

// Result is a Report, with what the scheduler needs besides.
type Result struct {
	Report
	// CommittedAt is the time of the run's commit, or zero if it made none.
	CommittedAt bson.Timestamp
	// Handover is the change of the target for the view's followers, or nil.
	Handover *change.Set
	// Unfinished is why changes from the job's Feed were not committed. A full run must follow.
	Unfinished error
	// Lasting means that Err comes from the definition or the data, so that
	// only a change of those is likely to mend it.
	Lasting bool
	// DeltaLimit is the most changed documents that the next run can take in
	// without being a full one. It is zero if that will be full in any case.
	DeltaLimit int
	// ReadAlone means that the read in company did not serve.
	ReadAlone bool
	// HeldUntil is when a job with Flush falls due, or zero if nothing is held.
	HeldUntil time.Time
}

// Keeper keeps one definition of one view. Its runs must not overlap.
type Keeper struct {
	*Writer
	view *planner.View

	// status and stored are the status as it was last seen, parsed and raw.
	status view.Status
	stored bson.RawValue
	// lastCommit is the time of this keeper's last commit.
	lastCommit bson.Timestamp
	// asOf is the time for which the last run made the rows right, or this one will.
	asOf bson.Timestamp
	// held has the rows whose high-churn fields are not stored yet, by the digest of their keys.
	held map[digest]heldRow
	// inStep means that the followers were told of every change of the rows.
	inStep bool
	// inDoubt means that a commit may have happened at a time that is not known.
	// The next run then commits in any case, which gives the followers a time to read at.
	inDoubt bool
	// interruptions counts the runs in a row that ended so.
	interruptions int

	// The rest is from the last full run.
	scope guard.Scope
	// state is nil unless the next run can be incremental or partial.
	state *flow.State
	rows  int64
	// limit is the most changed documents for which a delta beats a full run.
	limit int
	// demotedUntil is when to try the plan again after it failed where the plain pipeline did not.
	demotedUntil time.Time
}

// interruptionsBeforeErrored is how many passing faults in a row a view's status hides.
const interruptionsBeforeErrored = 4

// whyFull tells why a change cannot be taken in incrementally, or returns "".
func (k *Keeper) whyFull(changed *change.Set) string {
	switch {
	case !k.view.Runs() || k.view.Template || isEmpty(changed):
		return ""
	case changed.Full != "":
		return changed.Full
	case k.view.Plan.Mode == view.ModeFull:
		return "the plan is not incremental"
	case k.state == nil:
		return "there is no state from an earlier run"
	case changed.Len() > k.limit:
		return "so many documents changed that a full run is cheaper"
	}
	return ""
}

func isEmpty(changed *change.Set) bool { return changed.Full == "" && changed.Len() == 0 }

// Close frees the keeper's state.
func (k *Keeper) Close() {
	if k.state != nil {
		k.state.Close()
		k.state = nil
	}
}

// Run does one job.
func (k *Keeper) Run(ctx context.Context, job Job) Result {
	started := k.options.Clock.Now()
	r := &run{Keeper: k, job: job}
	r.result.At, r.result.Reason = job.At, k.whyFull(job.Change)
	if job.Company != nil && !job.Company.Read(ctx, k.db, k.newScope(nil), job.At) {
		if r.job.Company, r.result.ReadAlone = nil, true; job.Rides {
			r.result.Outcome = Deferred
			return r.result
		}
	}
	var err error
	switch {
	case k.view.Template:
		err = r.template(ctx)
	case !k.view.Runs():
		err = r.idle(ctx)
	case isEmpty(job.Change):
		r.result.Mode, err = view.ModeIncremental, r.flush(ctx)
	case r.result.Reason != "":
		r.result.Mode, err = view.ModeFull, r.full(ctx)
	default:
		r.result.Mode, err = k.view.Plan.Mode, r.incremental(ctx)
	}
	if r.conclude(ctx, err); k.state != nil || k.view.Template {
		r.result.DeltaLimit = k.limit
	}
	r.result.HeldUntil, r.result.Took = k.heldUntil(), k.options.Clock.Since(started)
	return r.result
}

// run is one job in progress.
type run struct {
	*Keeper
	job    Job
	result Result
	// volatile are the changes to announce once the run has succeeded.
	volatile []Volatile
	// promised is what the followers were told of the run's commit, or nil.
	promised *Promise
	// outgrown, if set, begins the draft when the result no longer fits one transaction.
	outgrown func()
	draft    *draft
}

// ErrPostponed marks a run that found it was too early, and is no fault of the view.
var ErrPostponed = errors.New("postponed")

// lastingError marks an error of the definition or the data.
type lastingError struct{ error }

func (e lastingError) Unwrap() error { return e.error }

func (r *run) conclude(ctx context.Context, err error) {
	r.result.Outcome, r.result.Err = Done, err
	if err == nil {
		r.interruptions = 0
		for i := range r.volatile {
			r.volatile[i].Seq = r.status.Seq
		}
		if len(r.volatile) > 0 {
			r.options.OnVolatile(r.volatile)
		}
		return
	}
	r.Close()
	r.held = nil
	r.inDoubt = r.inDoubt || errors.Is(err, errInDoubt)
	r.inStep = r.inStep && !r.inDoubt
	r.result.Outcome = Interrupted
	// A duplicate key can come from a race, as with the retirement of a generation.
	passing := server.IsPassing(err) || server.HasCode(err, server.DuplicateKey) || errors.Is(err, server.ErrUnmatched) || errors.Is(err, errInDoubt)
	switch {
	case ctx.Err() != nil || errors.Is(err, ErrPostponed) || errors.Is(err, ledger.ErrNotOwner):
		return
	case r.result.Mode == view.ModeIncremental || r.result.Mode == view.ModePartial:
		r.result.Outcome = FellBack
		return
	case passing:
		if r.interruptions++; r.interruptions < interruptionsBeforeErrored || !r.view.Runs() {
			return
		}
	}
	r.result.Err = r.explain(err)
	if markErr := r.markFailed(ctx, r.result.Err); markErr != nil {
		r.result.Err = errors.Join(r.result.Err, fmt.Errorf("store the status: %w", markErr))
		return
	}
	r.result.Outcome, r.result.Lasting = Errored, errors.As(err, &lastingError{})
}

// explain adds the remedy to the errors that have one.
func (r *run) explain(err error) error {
	switch {
	case server.HasCode(err, server.SnapshotTooOld):
		return fmt.Errorf("the pipeline outlasts the server's history; raise minSnapshotHistoryWindowInSeconds: %w", err)
	case server.HasCode(err, server.DuplicateKey) && r.options.TargetID != nil:
		return fmt.Errorf("TargetID must give each partition, generation and id its own _id: %w", err)
	case server.HasCode(err, server.Unauthorized):
		return fmt.Errorf("the engine's user needs the readWrite role on the database: %w", err)
	}
	return err
}
