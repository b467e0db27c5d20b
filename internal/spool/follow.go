package spool

import (
	"context"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Follower reads a spool from another goroutine while it is written. The writer never waits for it.
type Follower struct {
	spool *Spool
	// written is how much of the file may be read, and grown signals that it has changed.
	written atomic.Int64
	grown   chan struct{}
	ended   chan struct{}
}

// Follow returns the spool's one follower. The spool must not be closed while that reads.
func (s *Spool) Follow() *Follower {
	s.follower = &Follower{spool: s, grown: make(chan struct{}, 1), ended: make(chan struct{})}
	s.follower.publish()
	return s.follower
}

func (f *Follower) publish() {
	f.written.Store(f.spool.written)
	select {
	case f.grown <- struct{}{}:
	default:
	}
}

// End says that nothing more will be added.
func (f *Follower) End() { close(f.ended) }

// Each visits all documents in order, and so returns after End. A document is valid only during its visit.
func (f *Follower) Each(ctx context.Context, visit func(bson.Raw) error) error {
	for read := int64(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-f.ended:
			return f.spool.eachFrom(read, visit)
		case <-f.grown:
			written := f.written.Load()
			if err := f.spool.eachWritten(read, written, visit); err != nil {
				return err
			}
			read = written
		}
	}
}
