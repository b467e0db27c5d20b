package actors

import (
	"context"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/gather"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// maxBatchesInTransit are the stream's credits. Mailboxes are unbounded, so
// this is what keeps a flood from filling them.
const maxBatchesInTransit = 4

// progress knows how far the changes that were read are committed.
type progress struct {
	// traffic counts the batches in transit, and the writer actors that have yet to start.
	traffic gather.Traffic

	mu sync.Mutex
	// read is the last batch's frontier, and delivered that of the last one that all its partitions have taken in.
	read, delivered bson.Timestamp
	inTransit       []*ticket
	backlogs        map[router.PartitionKey]backlog
	// committed and processed keep the positions from going back.
	committed, processed bson.Timestamp
	// changed is closed and replaced on each change that someone may be waiting for.
	changed chan struct{}
}

// ticket follows one batch to its partitions.
type ticket struct {
	frontier bson.Timestamp
	// undelivered counts the partitions that have yet to take it in, and the router.
	undelivered int
	// span is the batch's. It ends when they all have.
	span trace.Span
}

// backlog is one partition's work in hand.
type backlog struct {
	schedule.Backlog
	partition view.Partition
	writers   int
}

func newProgress() *progress {
	return &progress{backlogs: map[router.PartitionKey]backlog{}, changed: make(chan struct{})}
}

func (p *progress) issue(frontier bson.Timestamp, partitions int, span trace.Span) *ticket {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traffic.Add(1)
	t := &ticket{frontier: frontier, undelivered: partitions + 1, span: span}
	p.read, p.inTransit = frontier, append(p.inTransit, t)
	return t
}

// punch records that one more receiver has taken a batch in. A partition reports its backlog first.
func (p *progress) punch(t *ticket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.undelivered--; t.undelivered == 0 {
		t.span.End()
		p.traffic.Done()
	}
	for len(p.inTransit) > 0 && p.inTransit[0].undelivered == 0 {
		p.delivered, p.inTransit = p.inTransit[0].frontier, p.inTransit[1:]
		p.signal()
	}
}

func (p *progress) report(partition router.PartitionKey, b backlog) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Writing held values is work that dates from their events, but it has only just fallen due.
	if was, ok := p.backlogs[partition]; ok {
		b.Processed = value.Later(b.Processed, p.processedBy(was))
	}
	if b.Views > 0 {
		p.backlogs[partition] = b
	} else if delete(p.backlogs, partition); len(p.backlogs) == 0 {
		p.signal()
	}
}

func (p *progress) signal() {
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *progress) frontier() bson.Timestamp {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.read
}

// positions are the times through which every change is committed, and committed or held. Either may be zero.
func (p *progress) positions() (committed, processed bson.Timestamp) {
	p.mu.Lock()
	defer p.mu.Unlock()
	committed, processed = p.delivered, p.delivered
	for _, b := range p.backlogs {
		committed, processed = value.Earlier(committed, b.Committed), value.Earlier(processed, p.processedBy(b))
	}
	p.committed, p.processed = value.Later(p.committed, committed), value.Later(p.processed, processed)
	return p.committed, p.processed
}

// processedBy is a time through which a partition has committed or holds every change. It needs the lock.
func (p *progress) processedBy(b backlog) bson.Timestamp {
	if b.Busy == 0 {
		return p.delivered
	}
	return b.Processed
}

func (p *progress) inFlight() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	count := len(p.inTransit)
	for _, b := range p.backlogs {
		count += b.Views
	}
	return count
}

func (p *progress) awaitRoom(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return p.await(ctx, func() bool { return len(p.inTransit) < maxBatchesInTransit })
}

func (p *progress) awaitIdle(ctx context.Context) error {
	return p.await(ctx, func() bool { return len(p.inTransit) == 0 && len(p.backlogs) == 0 })
}

func (p *progress) await(ctx context.Context, holds func() bool) error {
	for {
		p.mu.Lock()
		done, changed := holds(), p.changed
		p.mu.Unlock()
		if done {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
