package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer"
)

// The waits before a failed view runs again. An error of the definition or the
// data is mended by an event, which needs no timer; its retry is a safety net.
const (
	firstRetry, lastRetry               = 50 * time.Millisecond, 5 * time.Second
	firstLastingRetry, lastLastingRetry = 2 * time.Second, 5 * time.Minute
	// erroredPace spaces out the runs of such a view, since most of its events mend nothing.
	erroredPace = 200 * time.Millisecond
)

// state is where one view stands.
type state struct {
	// view is nil once it is deleted.
	view                 *planner.View
	upstream, dependants []*state

	pending *change.Set
	// awake means that a pass is wanted, for writes that came after since.
	// For a dependant those are writes to the sources of its upstream.
	awake     bool
	since     bson.Timestamp
	debouncer debouncer
	// debts are upstream commits whose events the view has yet to take in, oldest first.
	debts []debt
	// stranded means that a drain has dropped debts, so no wait for the view can end well.
	stranded bool

	// heldUntil is when the values that the writer holds back fall due, or zero. They
	// come from writes after heldSince. flush has the next run write them.
	heldUntil time.Time
	heldSince bson.Timestamp
	flush     bool

	// promised are the followers that took a commit of this view on its promise. Each isAhead: it may have
	// rows for a time that is not known yet, and so begins no other run until this view has completed one.
	promised []*state
	isAhead  bool

	pass *pass
	run  *Run
	// readAt and committedAt are the times of the last run's reads and of the last commit.
	readAt, committedAt bson.Timestamp
	deltaLimit          int
	// isLarge means that a read in company has not served the view.
	isLarge bool
	// failure is the error that the status shows.
	failure error

	// retryAt holds back any run, and pacedUntil a costly one. At rerunAt a full run falls due.
	retryAt, pacedUntil, rerunAt time.Time
	backoff                      *backoff.ExponentialBackOff
}

type debt struct{ since, committedAt bson.Timestamp }

func (s *state) redefine(v *planner.View) {
	if s.pass != nil {
		s.pass.redefined = true
	}
	if s.urge(); s.run == nil {
		s.release()
	}
	*s = state{view: v, pass: s.pass, run: s.run, committedAt: s.committedAt, awake: s.awake, since: s.since, promised: s.promised, isAhead: s.isAhead}
}

func (s *state) wake(since bson.Timestamp) {
	if !s.awake || since.Before(s.since) {
		s.awake, s.since = true, since
	}
}

// urge asks for a pass that takes in even what could wait: updates that start none, and held values.
func (s *state) urge() {
	if s.pending != nil && !s.awake {
		s.wake(s.pending.From)
	}
	if !s.heldUntil.IsZero() {
		s.flush, s.heldUntil = true, time.Time{}
		s.wake(s.heldSince)
	}
}

func (s *state) refresh(since bson.Timestamp, reason string) {
	s.pending = change.Everything(since, reason).Then(s.pending)
	s.wake(since)
}

// oldestWork returns a time before every write that the view has yet to commit.
func (s *state) oldestWork() (since bson.Timestamp, found bool) {
	note := func(t bson.Timestamp) {
		if !found || t.Before(since) {
			since, found = t, true
		}
	}
	if s.awake {
		note(s.since)
	}
	if s.run != nil {
		note(s.run.since)
	}
	if len(s.debts) > 0 {
		note(s.debts[0].since)
	}
	return since, found
}

// includes reports whether the view and all its upstream have taken in the writes through a time.
func (s *state) includes(t bson.Timestamp, visited map[*state]bool) bool {
	if visited[s] {
		return true
	}
	visited[s] = true
	if since, ok := s.oldestWork(); ok && since.Before(t) {
		return false
	}
	return s.upstreamIncludes(t, visited)
}

func (s *state) upstreamIncludes(t bson.Timestamp, visited map[*state]bool) bool {
	for _, u := range s.upstream {
		if !u.includes(t, visited) {
			return false
		}
	}
	return true
}

func (s *state) needsFullRun() bool {
	return s.pending != nil && (s.pending.Full != "" || s.deltaLimit == 0 || s.pending.Len() > s.deltaLimit)
}

// start hands the pending change to a run. It returns nil if there is none.
func (s *state) start(frontier bson.Timestamp) *Run {
	for len(s.debts) > 0 && !s.debts[0].committedAt.After(frontier) {
		s.wake(s.debts[0].since)
		s.debts = s.debts[1:]
	}
	run := &Run{View: s.view, Job: writer.Job{Change: s.pending, At: frontier, Flush: s.flush}, state: s, since: s.since}
	if s.view.Follower {
		// The upstream's rows exist only from its commit on. A delta must not look
		// past the last commit that was handed over; a full run reads which it sees.
		if !s.needsFullRun() {
			run.Job.At = bson.Timestamp{}
		}
		for _, u := range s.upstream {
			run.Job.At = value.Later(run.Job.At, u.committedAt)
		}
	}
	if !s.awake && s.pending != nil {
		run.since = s.pending.From
	}
	if s.flush && s.pending == nil {
		run.Job.Change, run.Job.At = &change.Set{}, s.readAt
	}
	s.pending, s.awake, s.flush, s.debouncer.due = nil, false, false, time.Time{}
	if run.Job.Change == nil {
		return nil
	}
	for _, dependant := range s.dependants {
		run.Job.Followed = run.Job.Followed || dependant.view.Follower
	}
	s.run, s.readAt = run, run.Job.At
	return run
}

func (s *state) record(run *Run, result writer.Result, now time.Time) {
	s.deltaLimit, s.isLarge = result.DeltaLimit, s.isLarge || result.ReadAlone
	if result.Mode != view.ModeIncremental && result.Outcome != writer.FellBack && result.Outcome != writer.Deferred {
		// A costly view rests as long as it worked.
		s.pacedUntil = now.Add(result.Took)
	}
	if !s.heldUntil.IsZero() {
		run.since = value.Earlier(run.since, s.heldSince)
	}
	s.heldUntil, s.heldSince = result.HeldUntil, run.since
	switch result.Outcome {
	case writer.Done:
		s.failure, s.backoff = nil, nil
		if result.Unfinished != nil {
			s.refresh(run.since, server.WithoutData(result.Unfinished))
		}
		if result.Mode == view.ModeFull || s.view.Template && run.Job.Change.Full != "" {
			if s.rerunAt = (time.Time{}); refreshEvery(s.view) > 0 {
				s.rerunAt = now.Add(refreshEvery(s.view))
			}
		}
	case writer.FellBack:
		s.refresh(run.since, server.WithoutData(result.Err))
	case writer.Deferred:
		s.refresh(run.since, result.Reason)
	case writer.Interrupted:
		s.refresh(run.since, cmp.Or(result.Reason, "the last run was interrupted"))
		s.retryAt = now.Add(s.nextWait(firstRetry, lastRetry))
	case writer.Errored:
		s.failure = result.Err
		if !s.view.Runs() {
			return
		}
		first, last := firstRetry, lastRetry
		if result.Lasting {
			s.pacedUntil = now.Add(max(result.Took, erroredPace))
			first, last = firstLastingRetry, min(lastLastingRetry, cmp.Or(refreshEvery(s.view), lastLastingRetry))
		}
		s.rerunAt = now.Add(max(s.nextWait(first, last), 10*result.Took))
	}
}

func refreshEvery(v *planner.View) time.Duration {
	if v.Template && (v.Plan == nil || !v.Plan.Clocked || v.Paused) {
		return 0 // It is for the instances. Events tell the template of new partitions.
	}
	if v.RefreshEvery == 0 && v.Plan != nil && v.Plan.Clocked {
		return planner.DefaultRefreshEvery
	}
	return v.RefreshEvery
}

// nextWait grows with each call, with jitter, and starts again when the bounds change.
func (s *state) nextWait(first, last time.Duration) time.Duration {
	if s.backoff == nil || s.backoff.InitialInterval != first {
		s.backoff = &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: last, Multiplier: 2, RandomizationFactor: 0.3}
	}
	return s.backoff.NextBackOff()
}

// takeFrom passes an upstream view's result on.
func (s *state) takeFrom(run *Run, result writer.Result) {
	switch handover := result.Handover; {
	case !s.view.Runs():
	case !s.view.Follower:
		if result.CommittedAt.IsZero() {
			return
		}
		// The first debt stays as it is, so that a busy upstream cannot postpone it for ever.
		if len(s.debts) == 2 {
			s.debts[1].committedAt = result.CommittedAt
		} else {
			s.debts = append(s.debts, debt{run.since, result.CommittedAt})
		}
	case handover == nil:
		// The run began before this view followed it.
		s.refresh(run.since, "an upstream view changed")
	case handover.Full != "":
		s.refresh(run.since, handover.Full)
	case slices.Contains(run.Promised, s.view):
		s.readAt = value.Later(s.readAt, result.CommittedAt)
	case !result.CommittedAt.After(s.readAt):
		// A full run has read these rows already.
	case handover.From.Before(s.readAt):
		s.refresh(run.since, "an upstream view committed while this one was reading it")
	default:
		s.pending = s.pending.Then((&change.Set{From: handover.From}).Then(handover))
		s.wake(run.since)
	}
}
