package writer

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/internal/spool"
	"github.com/actorview/actorview/view"
)

// draft is a view's first generation, written while its result is still read.
type draft struct {
	shelf   shelf
	results *spool.Follower
	cancel  context.CancelFunc
	filling errgroup.Group
}

// mayDraft allows it only at the first try, so that a view which keeps failing does not keep writing.
func (r *run) mayDraft() bool {
	return r.status.State == "" && r.status.Generation.IsZero() && r.status.Lease == nil && !r.mayAdopt()
}

// beginDraft starts on a result that has outgrown one transaction. From then
// until the draft is finished or dropped, the status is the draft's to use.
func (r *run) beginDraft(ctx context.Context, results *spool.Spool) {
	d := &draft{shelf: r.shelf(bson.NewObjectID()), results: results.Follow()}
	ctx, d.cancel = context.WithCancel(ctx)
	r.draft = d
	d.filling.Go(panics.AsError(func() error { return r.fillGeneration(ctx, d.shelf, d.results.Each, nil, false) }))
}

// finishDraft makes it the view's generation, once the result is whole.
func (r *run) finishDraft(ctx context.Context) error {
	r.draft.results.End()
	if err := r.draft.filling.Wait(); err != nil {
		return err
	}
	return r.publishGeneration(ctx, r.draft.shelf)
}

// dropDraft stops any draft. Unless it was finished, its rows go as those of any abandoned generation.
func (r *run) dropDraft() {
	if r.draft != nil {
		r.draft.cancel()
		_ = r.draft.filling.Wait() // Whatever it failed on, the run has gone another way.
		r.draft = nil
		r.sweeper.notice([]view.ID{r.view.ID})
	}
}
