package writer

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
)

var errPromiseBroken = fmt.Errorf("%w: an upstream view's commit failed", ErrPostponed)

// Promise is a small commit that is on its way. Followers evaluate its rows
// meanwhile, and commit with it or after it, so that a chain of views does not
// wait for one transaction at each link. The commit never waits for them.
type Promise struct {
	// Change is that of the target.
	Change *change.Set
	// rows are those that it stores.
	rows []bson.Raw

	// at is the commit's time, or zero if it failed. It is set before settled is closed.
	at      bson.Timestamp
	settled chan struct{}
	// riders are the followers' commits that wait for this one. The committer's lock guards them.
	riders []*request
}

// promise tells the followers of the rows that this run is about to commit. It
// returns nil if they must wait for the commit. Otherwise that must be settled.
func (r *run) promise(target string, rows []server.Write) *Promise {
	isDelta := r.result.Reason == "" && !isEmpty(r.job.Change)
	if r.job.Tell == nil || !r.job.Followed || !isDelta || r.lastCommit.IsZero() || len(rows) == 0 || !isSmall(rows) {
		return nil
	}
	// The rows have not changed since the last commit, which may be older than the server's history.
	p := &Promise{Change: r.handover(target, rows, value.Later(r.lastCommit, r.job.At)), settled: make(chan struct{})}
	for _, write := range rows {
		if write.Document != nil {
			p.rows = append(p.rows, write.Document)
		}
	}
	r.job.Tell(p)
	return p
}

// await returns the time of the commit once it is made.
func (p *Promise) await(ctx context.Context) (bson.Timestamp, error) {
	select {
	case <-p.settled:
	case <-ctx.Done():
		return bson.Timestamp{}, ctx.Err()
	}
	if p.at.IsZero() {
		return p.at, errPromiseBroken
	}
	return p.at, nil
}

func (p *Promise) isSettled() bool {
	select {
	case <-p.settled:
		return true
	default:
		return false
	}
}

// keep settles a promise with the time of its commit, or zero, and lets its riders go on.
func (c *committer) keep(p *Promise, at bson.Timestamp) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.at = at
	close(p.settled)
	for _, rider := range p.riders {
		c.admit(rider)
	}
	p.riders = nil
}

// withRiders adds a request to a batch, and after it those that wait for it. It needs the lock.
func withRiders(batch []*request, r *request) []*request {
	batch = append(batch, r)
	if r.promise == nil {
		return batch
	}
	for _, rider := range r.promise.riders {
		rider.carrier = r
		batch = withRiders(batch, rider)
	}
	r.promise.riders = nil
	return batch
}
