package actors

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/placement"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/router"
)

const (
	// welcomeTimeout is how long a joiner waits for the others to give up its
	// partitions. Past it two may keep one for a moment, which the fence makes safe.
	welcomeTimeout = 3 * time.Second
	// A claim on an earlier share is for those who took its partitions. It is
	// stored until the position is this many seconds further, or there are too many.
	claimSeconds, maxClaims = 60, 4
)

// watch follows the roster, and offers each new one to the pump. A process that
// is no member has the views to itself, so it is done after the first.
func (t *tenure) watch() {
	roster, joinedAt := *t.roster.Load(), time.Now()
	number := roster.Joins
	killed := map[bson.ObjectID]bool{}
	var offered *ledger.Roster
	if t.network != nil {
		defer t.network.Publish(t.id, nil, nil, nil)
	}
	for {
		switch {
		case !slices.Contains(roster.Among(), t.id):
			nudge(t.beatSoon) // The beat finds out whether the tenure has ended.
		case !t.endEvicted(roster, killed):
		case offered == nil && !roster.Welcomes(number) && time.Since(joinedAt) < welcomeTimeout:
			if t.share.know(roster.Joins) { // It has no partitions to give up yet.
				nudge(t.beatSoon)
			}
		case offered == nil || offered.Joins != roster.Joins || !slices.Equal(offered.Among(), roster.Among()):
			offered = new(roster)
			t.roster.Store(offered)
			t.offer.Store(offered)
			t.wantFrontier(value.After(t.progress.frontier())) // The pump looks after each batch.
			if t.network == nil {
				return
			}
			t.network.Publish(t.id, roster.Live(), t.answerPeer, t.hear)
		}
		if sleep(t.ctx, rosterPoll); t.ctx.Err() != nil {
			return
		}
		if read, err := t.muster(t.ctx, false); err == nil {
			roster = read
		}
	}
}

// endEvicted kills the sessions of evicted tenures, each once, before their
// partitions are taken up. It reports false if that should be tried again.
func (t *tenure) endEvicted(roster ledger.Roster, killed map[bson.ObjectID]bool) bool {
	var sessions []bson.Raw
	for _, other := range roster.Tenures {
		if other.Ended == ledger.Evicted && !killed[other.ID] {
			sessions = append(sessions, other.Sessions...)
		}
	}
	if err := t.killSessions(t.ctx, sessions); server.IsPassing(err) || t.ctx.Err() != nil {
		return false
	} else if err != nil {
		t.config.Logger.Warn().Err(err).Msg("cannot end an evicted process's transactions; its views may wait for them to expire")
	}
	clear(killed)
	for _, other := range roster.Tenures {
		killed[other.ID] = other.Ended == ledger.Evicted
	}
	return true
}

// reshare takes up the share that the offered roster gives, if there is one.
func (t *tenure) reshare(ctx context.Context, stream *router.Router) {
	roster := t.offer.Swap(nil)
	if roster == nil {
		return
	}
	among, positions := roster.Among(), roster.Positions()
	keeps := func(partition router.PartitionKey) bool { return placement.Keeper(among, string(partition)) == t.id }
	batch := stream.Reshare(ctx, keeps, func(partition router.PartitionKey) bson.Timestamp { return positions(string(partition)) })
	if ctx.Err() != nil {
		return
	}
	t.share.seal(t.progress, among)
	t.dispatch(batch, keeps)
	// Only then do the backlogs speak for the new share.
	if t.progress.await(t.ctx, func() bool { return len(t.progress.inTransit) == 0 }) != nil {
		return
	}
	t.share.open(t.progress)
	if t.network != nil {
		t.share.know(roster.Joins)
		nudge(t.beatSoon)
		t.config.Logger.Info().Int("members", len(among)).Msg("keeping a share of the partitions")
	}
}

// sweeps reports whether the rows of a partition are this tenure's to remove.
func (t *tenure) sweeps(partition bson.RawValue) bool {
	return placement.Keeper(t.share.members(), value.Key(partition)) == t.id
}

// share is what a tenure keeps, and what it can claim to have committed.
type share struct {
	mu    sync.Mutex
	among []bson.ObjectID
	// isOpen means that the progress is that of the share under among.
	isOpen bool
	// sealed are the claims on earlier shares, oldest first.
	sealed []ledger.Claim
	knows  int64
}

func (s *share) members() []bson.ObjectID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.among
}

func (s *share) isTaken() bool { return s.members() != nil }

// know records that joiners up to a number have their partitions, and reports whether that is news.
func (s *share) know(joins int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.knows
	s.knows = max(known, joins)
	return joins > known
}

// seal fixes the claim on the present share, before it gives way to the next.
func (s *share) seal(p *progress, next []bson.ObjectID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed, s.among, s.isOpen = s.claims(p), next, false
}

// open starts the claim on a new share, whose position can be earlier than the last one's.
func (s *share) open(p *progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.committed, p.processed, s.isOpen = bson.Timestamp{}, bson.Timestamp{}, true
}

func (s *share) standing(p *progress) ledger.Standing {
	s.mu.Lock()
	defer s.mu.Unlock()
	return ledger.Standing{Knows: s.knows, Claims: s.claims(p)}
}

func (s *share) claims(p *progress) []ledger.Claim {
	claims := slices.Clone(s.sealed)
	position, processed := p.positions()
	if !s.isOpen || position.IsZero() {
		return claims
	}
	claims = slices.DeleteFunc(claims, func(c ledger.Claim) bool { return c.Position.T+claimSeconds < position.T })
	claims = append(claims, ledger.Claim{Among: s.among, Position: position, Processed: processed})
	return claims[max(0, len(claims)-maxClaims):]
}
