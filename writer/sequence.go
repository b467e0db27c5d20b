package writer

import (
	"context"
	"fmt"
	"sync"

	"github.com/actorview/actorview/rangestore"
)

const (
	// sequenceKey is the _id, in the engine's collection, of the range store's document for seq.
	sequenceKey = "seq"
	// sequenceBlock is how many numbers one write reserves.
	sequenceBlock = 1_000_000
	// maxSeq is past any number that commits could reach. A greater one in a status
	// is damage, and following it would use up the numbers of all views.
	maxSeq = 1 << 60
)

// sequence gives commits their seq. All views draw on one key, so no number is
// used twice, even by a view that was deleted and made again.
type sequence struct {
	store *rangestore.Store

	mu   sync.Mutex
	left rangestore.Range
}

// above returns an unused number that is greater than last.
func (s *sequence) above(ctx context.Context, last int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for size := int64(sequenceBlock); ; {
		if next := max(s.left.Start, last+1); next < s.left.End {
			s.left.Start = next + 1
			return next, nil
		}
		reserved, err := s.store.Reserve(ctx, sequenceKey, size, last+1)
		if err != nil {
			return 0, fmt.Errorf("reserve numbers for seq: %w", err)
		}
		// The store is behind a status if it was lost, or the status came from another database.
		s.left, size = reserved, max(last-reserved.End, 0)+sequenceBlock
	}
}
