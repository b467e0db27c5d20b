package actors

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/raw"
)

// These are on the real clock whatever Config.Clock is, since other processes rely on them.
const (
	// rosterPoll is how often a member, or an engine that stands by, reads the roster.
	rosterPoll = 250 * time.Millisecond
	// ledgerTimeout bounds one request, which a frozen primary would never answer.
	ledgerTimeout = 3 * time.Second
	// patience is how long the others get to beat again once the server is back.
	patience = 3 * time.Second
	// releaseTimeout bounds the last write of a tenure. Without it, the others wait for the lease.
	releaseTimeout = 2 * time.Second
)

// serve begins a tenure whenever the roster admits one, until the intake stops.
// It reports the result of its first attempt.
func (e *Engine) serve(started chan<- error) {
	first, standingBy := true, false
	report := func(err error) {
		if first {
			started <- err
		}
		first = false
	}
	for e.intake.Err() == nil {
		t, err := e.join(e.intake, first)
		switch {
		case err == nil:
			if standingBy {
				e.config.Logger.Info().Msg("taking over the views")
			}
			standingBy = false
			t.run(report)
		case errors.Is(err, ledger.ErrOvertaken):
		case errors.Is(err, ledger.ErrNotOwner):
			if !standingBy {
				e.config.Logger.Info().Msg("another engine keeps these views; standing by")
			}
			standingBy = true
			report(nil)
		case first:
			report(err)
			return
		case e.intake.Err() == nil:
			e.config.Logger.Warn().Err(err).Msg("cannot tell who keeps the views; trying again")
			sleep(e.intake, ledger.BeatEvery)
		}
		sleep(e.intake, rosterPoll)
	}
	report(ErrStopped)
}

func sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}

// join begins a tenure, or gives ledger.ErrNotOwner while the roster admits none.
func (e *Engine) join(ctx context.Context, atStart bool) (*tenure, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*ledgerTimeout)
	defer cancel()
	if atStart { // Before it reads what a newer engine may have written.
		if err := e.ledger.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	roster, err := e.muster(ctx, atStart)
	if err != nil {
		return nil, err
	}
	if !roster.Admits(e.network != nil) {
		return nil, ledger.ErrNotOwner
	}
	if err := e.ledger.Prepare(ctx); err != nil {
		return nil, err
	}
	t, err := e.newTenure()
	if err != nil {
		return nil, err
	}
	record := ledger.Tenure{ID: t.id, Host: hostname(), PID: os.Getpid(), Sessions: t.writer.Sessions()}
	if e.network != nil {
		record.Address = e.network.Address()
	}
	if roster, err = e.ledger.Join(ctx, roster, record); err != nil {
		// After any other error the record may exist, and others will kill its sessions.
		if t.end(err); errors.Is(err, ledger.ErrOvertaken) {
			t.writer.EndSessions()
		}
		return nil, err
	}
	t.roster.Store(&roster)
	t.share.know(roster.Joins)
	return t, nil
}

// contact tells a process that has died from an outage that silenced them all.
type contact struct {
	// last is when the roster was last read. No one is evicted before trustedFrom.
	last, trustedFrom time.Time
}

func (c *contact) note(now time.Time, reached bool) {
	if !reached || !c.last.IsZero() && now.Sub(c.last) > 2*ledger.BeatEvery {
		c.trustedFrom = now.Add(patience)
	}
	c.last = now
}

// muster evicts the dead, and returns the roster after that.
func (e *Engine) muster(ctx context.Context, atStart bool) (ledger.Roster, error) {
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	roster, err := e.ledger.Roster(ctx)
	e.contact.note(time.Now(), err == nil)
	if err != nil {
		return roster, err
	}
	e.mustered.Store(new(time.Now()))
	changed := false
	for _, t := range roster.Live() {
		silent := roster.Now.Sub(t.Beat) >= ledger.Lease && time.Now().After(e.contact.trustedFrom)
		// A restart need not wait for its own predecessor. Containers can share a host
		// name and not see each other's processes, so this is trusted only at a start.
		diedHere := atStart && t.Host != "" && t.Host == hostname() && !isRunning(t.PID)
		if !silent && !diedHere {
			continue
		}
		e.config.Logger.Info().Str("host", t.Host).Int("pid", t.PID).Msg("evicting a process that has stopped beating")
		if changed, err = true, e.ledger.Evict(ctx, t); err != nil {
			return roster, err
		}
	}
	if changed {
		return e.ledger.Roster(ctx)
	}
	return roster, nil
}

// hostname is empty if the system does not tell.
func hostname() string {
	host, _ := os.Hostname()
	return host
}

func isRunning(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // It only frees a handle.
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// killSessions ends the transactions that a tenure left open. They would hold
// their views for a minute, and could still commit if its process is only frozen.
func (e *Engine) killSessions(ctx context.Context, sessions []bson.Raw) error {
	if len(sessions) == 0 { // To the server, an empty list means all of the user's.
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	return e.config.Database.Client().Database("admin").RunCommand(ctx, raw.D("killSessions", sessions)).Err()
}

// beat renews the tenure and stores its standing. Its event also keeps the frontier recent.
func (t *tenure) beat() {
	ticker := time.NewTicker(ledger.BeatEvery)
	defer ticker.Stop()
	for {
		select {
		case <-t.ctx.Done():
			return
		case <-ticker.C:
		case <-t.beatSoon:
		}
		sent := time.Now()
		ctx, cancel := context.WithTimeout(t.ctx, ledgerTimeout)
		err := t.ledger.Beat(ctx, t.id, t.share.standing(t.progress))
		cancel()
		if err == nil {
			t.lastBeat.Store(&sent)
		} else if errors.Is(err, ledger.ErrNotOwner) {
			t.end(err)
		}
	}
}

// mayCommit refuses once another engine could have taken over, as after a freeze.
func (t *tenure) mayCommit() error {
	if time.Since(*t.lastBeat.Load()) >= ledger.Lease {
		return ledger.ErrNotOwner
	}
	return nil
}

// hasRelieved reports whether the owner of a lease is a tenure on the roster.
// This one runs the view, so that one has ended or has given the view up.
func (t *tenure) hasRelieved(owner string) bool {
	for _, other := range t.roster.Load().Tenures {
		if other.ID.Hex() == owner {
			return true
		}
	}
	return false
}

// release stores the last position, and lets the others take over at once.
func (t *tenure) release() {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), releaseTimeout)
	defer cancel()
	// A commit that was cut off can have left its transaction open.
	_ = t.killSessions(ctx, t.writer.Sessions())
	// Otherwise others kill the sessions, so the host must never get them from the pool.
	if t.ledger.Release(ctx, t.id, t.share.standing(t.progress)) == nil {
		t.writer.EndSessions()
	}
}
