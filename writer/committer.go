package writer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/view"
)

const (
	// commitAttempts is how often a conflict or an unknown result is tried again at once.
	commitAttempts = 3
	// commitTimeout is just past the server's own limit for a transaction.
	commitTimeout = 65 * time.Second
	// closeGrace is how long a transaction may go on once the writer is to stop.
	closeGrace = time.Second
)

var errInDoubt = errors.New("the commit's result is unknown")

// receipt places a commit in time.
type receipt struct {
	// before is earlier than the commit. at is that of the commit, or later.
	before, at bson.Timestamp
}

// committer applies lists of writes, each all or nothing.
type committer struct {
	ctx       context.Context // A shared commit outlives any one caller.
	db        *mongo.Database
	layout    view.Layout
	applier   server.Applier
	mayCommit func() error
	ids       []bson.Raw
	sessions  []*mongo.Session
	// spare holds the sessions for commits that go alone.
	spare chan *mongo.Session

	mu sync.Mutex
	// The patient lane is for cohorts, so that no change waits behind their commits.
	prompt, patient lanes
	seats           chan struct{}
	busy            sync.WaitGroup
}

// request is one list of writes. All but writes may be nil.
type request struct {
	fence  *fence
	writes []server.Write
	// promise is what followers were told of this commit. after is one without which it must not be made.
	promise, after *Promise
	// seated is set for a cohort's run. It is called when the request has a place in the patient lane.
	seated func()

	span  trace.Span
	lanes *lanes
	// carrier is the request of after, if the two are in one batch.
	carrier *request
	// fenced means that the fence did not hold, so the writes were left out.
	fenced  bool
	receipt receipt
	err     error
	// alone means that its shared transaction failed, perhaps through another's fault.
	alone bool
	done  chan struct{}
}

func newCommitter(ctx context.Context, o Options) (*committer, error) {
	db, spare := o.Database, o.MaxConcurrentRuns+4
	c := &committer{
		ctx: ctx, db: db, layout: o.Layout, mayCommit: o.MayCommit, spare: make(chan *mongo.Session, spare),
		prompt: lanes{gather: o.Traffic.Arrivals}, patient: lanes{gather: awaitCohort}, seats: make(chan struct{}, cohortSeats),
	}
	for i := range promptLanes + 1 + spare {
		session, err := db.Client().StartSession(options.Session().SetCausalConsistency(false))
		if err != nil {
			c.close()
			return nil, err
		}
		c.sessions, c.ids = append(c.sessions, session), append(c.ids, session.ID())
		switch {
		case i < promptLanes:
			c.prompt.idle = append(c.prompt.idle, session)
		case i == promptLanes:
			c.patient.idle = append(c.patient.idle, session)
		default:
			c.spare <- session
		}
	}
	return c, nil
}

func (c *committer) close() {
	c.busy.Wait()
	for _, session := range c.sessions {
		session.EndSession(c.ctx)
	}
}

// commit applies the writes in one transaction, if the fence holds. Once that
// has begun it is not given up with ctx, so that the caller learns what became of it.
func (c *committer) commit(ctx context.Context, r *request) (_ receipt, err error) {
	if err := ctx.Err(); err != nil {
		return receipt{}, err
	}
	_, r.span = spans.Start(ctx, "actorview.commit")
	defer func() { spans.End(r.span, err) }()
	if isSmall(r.writes) {
		if c.share(r); !r.alone {
			return r.receipt, r.err
		}
	}
	if r.carrier = nil; r.after != nil {
		if _, err := r.after.await(ctx); err != nil {
			return receipt{}, err
		}
	}
	select {
	case session := <-c.spare:
		defer func() { c.spare <- session }()
		for range commitAttempts {
			if c.settle(session, []*request{r}); !server.HasLabel(r.err, "TransientTransactionError") || errors.Is(r.err, errInDoubt) {
				break
			}
		}
		return r.receipt, r.err
	case <-ctx.Done():
		return receipt{}, ctx.Err()
	}
}

// settle gives each request the result of one transaction.
func (c *committer) settle(session *mongo.Session, batch []*request) {
	var party spans.Party
	for _, r := range batch {
		party.Join(r.span)
	}
	ctx, span := party.Start(context.WithoutCancel(c.ctx), "actorview.transaction")
	var committed receipt
	err := panics.AsError(func() (err error) {
		committed, err = c.transact(ctx, session, batch)
		return err
	})()
	if _, panicked := errors.AsType[*panics.Error](err); panicked {
		abort(c.ctx, session)
		err = fmt.Errorf("%w: %w", errInDoubt, err)
	}
	spans.End(span, err)
	for _, r := range batch {
		if r.receipt, r.err = committed, err; r.fenced {
			r.receipt, r.err = receipt{}, server.ErrUnmatched
		}
	}
}

var transactionOptions = options.Transaction().
	SetReadConcern(readconcern.Local()).SetReadPreference(readpref.Primary()).SetWriteConcern(writeconcern.Majority())

func (c *committer) transact(ctx context.Context, session *mongo.Session, batch []*request) (receipt, error) {
	if err := c.ctx.Err(); err != nil {
		return receipt{}, err
	}
	// A command that is cancelled can leave its transaction open on the server, so one that has begun gets time to end.
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	defer context.AfterFunc(c.ctx, func() { time.AfterFunc(closeGrace, cancel) })()
	if err := c.applier.Prepare(ctx, c.db); err != nil {
		return receipt{}, err
	}
	if err := session.StartTransaction(transactionOptions); err != nil {
		return receipt{}, err
	}
	err := c.write(mongo.NewSessionContext(ctx, session), batch)
	if err != nil {
		abort(ctx, session)
		return receipt{}, err
	}
	before := *session.OperationTime()
	for range commitAttempts {
		if err = session.CommitTransaction(ctx); err == nil {
			return receipt{before: before, at: *session.OperationTime()}, nil
		}
		if !server.HasLabel(err, "UnknownTransactionCommitResult") && !mongo.IsTimeout(err) && ctx.Err() == nil {
			return receipt{}, err
		}
	}
	abort(ctx, session) // After a timeout the driver still holds the transaction open.
	return receipt{}, fmt.Errorf("%w: %w", errInDoubt, err)
}

func (c *committer) write(ctx context.Context, batch []*request) error {
	passed, err := c.passFences(ctx, batch)
	if err != nil {
		return err
	} else if len(passed) == 0 {
		return server.ErrUnmatched
	}
	var writes []server.Write
	for _, r := range passed {
		writes = append(writes, r.writes...)
	}
	if err := c.applier.Apply(ctx, c.db, writes); err != nil {
		return err
	}
	if err := c.ctx.Err(); err != nil {
		return err
	}
	return c.mayCommit()
}

// abort frees the transaction's documents at once, even if ctx has ended.
func abort(ctx context.Context, session *mongo.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = session.AbortTransaction(ctx) // Otherwise the session's next transaction, or the server's limit, ends it.
}
