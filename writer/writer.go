// Package writer runs plans against MongoDB, and owns every write to a target
// or a status.
package writer

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/gather"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/rangestore"
	"github.com/actorview/actorview/view"
	"github.com/actorview/actorview/writer/flow"
)

// Options are the engine's settings that bear on writing. All but TargetID and Shared are required.
type Options struct {
	Database           *mongo.Database
	Layout             view.Layout
	Shared             []string
	TargetID           TargetID
	MaxTransactionRows int
	MaxConcurrentRuns  int
	MaxRows            int64
	MaxTime            time.Duration
	GenerationGrace    time.Duration
	PassLease          time.Duration
	StateBudget        int64
	Clock              clockwork.Clock
	Logger             zerolog.Logger
	// Traffic counts the runs that are about to begin, for which shared reads and commits wait.
	Traffic *gather.Traffic
	// Owner names this process in leases.
	Owner string
	// Relieved reports that a lease's owner no longer keeps the view, so that its lease need not be waited out. It may be nil.
	Relieved func(owner string) bool
	// OnVolatile is told of a run's changes of volatile fields that are held. It must not block.
	OnVolatile func([]Volatile)
	// MayCommit is asked last before each commit. An error aborts it.
	MayCommit func() error
}

// Writer is what the views of one process share: commits, the memory budget,
// and the removal of old generations.
type Writer struct {
	options   Options
	db        *mongo.Database
	ledger    *ledger.Ledger
	budget    *flow.Budget
	sharing   *flow.Sharing
	committer *committer
	sweeper   *sweeper
	sequence  *sequence
	// wireVersion is the server's, or zero until it is needed.
	wireVersion atomic.Int64

	mu sync.Mutex
	// parsed has the plans whose pipelines the server has accepted.
	parsed map[[sha256.Size]byte]bool
}

// New returns a writer whose commits end with ctx. It does no I/O yet.
func New(ctx context.Context, options Options) (*Writer, error) {
	db := options.Database
	w := &Writer{
		options: options, db: db,
		ledger:   ledger.New(db.Collection(options.Layout.EngineCollection())),
		budget:   flow.NewBudget(options.StateBudget),
		sequence: &sequence{store: rangestore.New(db, options.Layout.EngineCollection())},
		sharing:  flow.NewSharing(db, options.Layout.PartitionField, options.Traffic),
		parsed:   map[[sha256.Size]byte]bool{},
	}
	w.sweeper = newSweeper(w)
	var err error
	w.committer, err = newCommitter(ctx, options)
	return w, err
}

// Keep returns the keeper of a view, which has read nothing yet.
func (w *Writer) Keep(v *planner.View) *Keeper { return &Keeper{Writer: w, view: v} }

// Sessions returns the ids of the sessions in which the writer commits.
func (w *Writer) Sessions() []bson.Raw { return w.committer.ids }

// StateBytes is the estimated memory of all views' group state.
func (w *Writer) StateBytes() int64 { return w.budget.Used() }

// Sweep removes the rows of generations that no view has named for the grace
// time, until ctx ends.
func (w *Writer) Sweep(ctx context.Context) { w.sweeper.run(ctx) }

// Redefined tells Sweep that views were edited or deleted. Nil means that any may have been.
func (w *Writer) Redefined(ids []view.ID) { w.sweeper.notice(ids) }

// EndSessions returns the sessions to the client's pool. No run may be in
// progress, and no other process may still mean to kill them.
func (w *Writer) EndSessions() { w.committer.close() }

func (w *Writer) views() *mongo.Collection { return w.db.Collection(w.options.Layout.ViewsCollection) }
