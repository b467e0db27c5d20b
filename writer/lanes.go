package writer

import (
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/server"
)

const (
	// promptLanes is the number of shared transactions at once, besides the one of cohorts.
	promptLanes = 2
	// A commit past either bound gets its own transaction, and holds up no other.
	maxSharedWrites = 200
	maxSharedBytes  = 256 << 10
	// maxLaneWrites bounds a shared transaction.
	maxLaneWrites = 2000
	// cohortWait is how long the runs of a cohort wait for more to commit with. cohortSeats bounds those that wait.
	cohortWait  = 10 * time.Millisecond
	cohortSeats = 128
)

// lanes run shared transactions. While they are busy, commits queue up and then
// go together, so batching costs a lone commit nothing.
type lanes struct {
	// gather returns when the next transaction should begin.
	gather func(queued func() int)
	// idle and queue are guarded by the committer's lock.
	idle  []*mongo.Session
	queue []*request
}

// isSmall reports whether writes may share a transaction.
func isSmall(writes []server.Write) bool {
	return len(writes) <= maxSharedWrites && sizeOf(writes) <= maxSharedBytes
}

func sizeOf(writes []server.Write) (bytes int) {
	for _, w := range writes {
		bytes += w.Size()
	}
	return bytes
}

// share returns when a request has had its turn in a shared transaction.
func (c *committer) share(r *request) {
	r.lanes, r.done = &c.prompt, make(chan struct{})
	if r.seated != nil {
		r.lanes = &c.patient
		c.seats <- struct{}{}
		defer func() { <-c.seats }()
		r.seated()
	}
	c.mu.Lock()
	if r.after != nil && !r.after.isSettled() {
		r.after.riders = append(r.after.riders, r)
	} else {
		c.admit(r)
	}
	c.mu.Unlock()
	<-r.done
}

// admit queues a request that waits for no other. It needs the lock.
func (c *committer) admit(r *request) {
	if r.after != nil && r.after.at.IsZero() {
		r.err = errPromiseBroken
		close(r.done)
		return
	}
	l := r.lanes
	l.queue = append(l.queue, r)
	if last := len(l.idle) - 1; last >= 0 {
		session := l.idle[last]
		l.idle = l.idle[:last]
		c.busy.Go(func() { c.runLane(l, session) })
	}
}

func (c *committer) runLane(l *lanes, session *mongo.Session) {
	for {
		l.gather(func() int {
			c.mu.Lock()
			defer c.mu.Unlock()
			return len(l.queue)
		})
		batch := c.nextBatch(l, session)
		if batch == nil {
			return
		}
		c.settle(session, batch)
		for _, r := range batch {
			r.alone = r.err != nil && !r.fenced && !errors.Is(r.err, errInDoubt) && (len(batch) > 1 || server.IsPassing(r.err))
			close(r.done)
		}
	}
}

// awaitCohort gathers the commits of full runs, for which throughput counts more than lag.
func awaitCohort(queued func() int) {
	if n := queued(); n > 0 && n < cohortSeats/4 {
		time.Sleep(cohortWait)
	}
}

// nextBatch takes from the queue, or puts the lane to rest if that is empty.
func (c *committer) nextBatch(l *lanes, session *mongo.Session) (batch []*request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for writes, bytes := 0, 0; len(l.queue) > 0 && writes < maxLaneWrites && bytes < server.ChunkBytes; {
		taken := len(batch)
		batch = withRiders(batch, l.queue[0])
		l.queue[0], l.queue = nil, l.queue[1:]
		for _, r := range batch[taken:] {
			writes, bytes = writes+len(r.writes), bytes+sizeOf(r.writes)
		}
	}
	if batch == nil {
		l.idle = append(l.idle, session)
	}
	return batch
}
