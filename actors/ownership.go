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
	"github.com/actorview/actorview/internal/server"
)

// These are on the real clock whatever Config.Clock is, since other processes rely on them.
const (
	// beatEvery is how often the owner renews its tenure and stores its position.
	beatEvery = time.Second
	// ownerLease is how long after its last beat an owner counts as dead.
	ownerLease = 5 * time.Second
	// standbyPoll is how often an engine that stands by looks at the owner.
	standbyPoll = 250 * time.Millisecond
)

// serve keeps the views whenever no other engine does, until the intake stops.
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
		t, err := e.takeOver(e.intake, first)
		switch {
		case err == nil:
			standingBy = false
			t.run(report)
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
			sleep(e.intake, beatEvery)
		}
		sleep(e.intake, standbyPoll)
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

// takeOver begins a tenure, or gives ledger.ErrNotOwner while another lasts.
func (e *Engine) takeOver(ctx context.Context, atStart bool) (*tenure, error) {
	if atStart {
		if err := e.ledger.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	previous, err := e.ledger.Owner(ctx)
	if err != nil {
		return nil, err
	}
	hello, err := server.SayHello(ctx, e.config.Database)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	held := !previous.Tenure.IsZero()
	// A restart need not wait for its own predecessor. Containers can share a host
	// name and not see each other's processes, so this is trusted only once.
	diedHere := atStart && host != "" && previous.Host == host && !isRunning(previous.PID)
	if held && !diedHere && hello.Now.Sub(previous.Beat) < ownerLease {
		return nil, ledger.ErrNotOwner
	}
	if err := e.ledger.Prepare(ctx); err != nil {
		return nil, err
	}
	t, err := e.newTenure(previous.Position)
	if err != nil {
		return nil, err
	}
	next := ledger.Owner{Tenure: t.id, Host: host, PID: os.Getpid(), Sessions: t.writer.Sessions()}
	if err := e.ledger.TakeOver(ctx, previous, next); err != nil {
		t.end(nil)
		return nil, err
	}
	if held {
		e.killSessions(ctx, previous.Sessions)
	}
	return t, nil
}

func isRunning(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // It only frees a handle.
	return !errors.Is(process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// killSessions ends a transaction that the last owner left open. It would hold
// its views for a minute, and could still commit if that owner is only frozen.
func (e *Engine) killSessions(ctx context.Context, sessions []bson.Raw) {
	if len(sessions) == 0 { // To the server, an empty list means all of the user's.
		return
	}
	admin := e.config.Database.Client().Database("admin")
	if err := admin.RunCommand(ctx, raw.D("killSessions", sessions)).Err(); err != nil {
		e.config.Logger.Warn().Err(err).Msg("cannot end the last owner's transactions; its views may wait for them to expire")
	}
}
