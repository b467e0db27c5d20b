package actors

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/view"
)

// Wait returns once a view includes a write of the caller, so that a read of
// the view shows it. write is the operation time of the session that made it.
// For a view over other views, the write has passed through them all.
//
// It gives view.ErrNotFound, ErrPaused, ErrErrored or ErrStopped if the view
// will not include the write. On an engine that stands by, it follows the
// owner's stored position, which takes a second or two.
func (e *Engine) Wait(ctx context.Context, id view.ID, write bson.Timestamp) error {
	answer, err := e.ask(ctx, id, write)
	if err == nil && len(answer.Outside) > 0 {
		// Each commits later than the write, and this view must then take that in.
		for _, upstream := range answer.Outside {
			if err := e.Wait(ctx, upstream, write); err != nil {
				return fmt.Errorf("wait for the view %s: %w", id, err)
			}
		}
		if write, err = e.ledger.Mark(ctx); err == nil {
			answer, err = e.ask(ctx, id, write)
		}
	}
	switch {
	case err != nil:
	case answer.Err == nil:
		return nil
	case errors.Is(answer.Err, view.ErrNotFound) || errors.Is(answer.Err, ErrPaused):
		err = answer.Err
	default:
		err = fmt.Errorf("%w: %w", ErrErrored, answer.Err)
	}
	return fmt.Errorf("wait for the view %s: %w", id, err)
}

// CatchUp is Wait for every write that was acknowledged before the call, the
// view's own definition included. It costs one small write.
func (e *Engine) CatchUp(ctx context.Context, id view.ID) error {
	now, err := e.ledger.Mark(ctx)
	if err != nil {
		return fmt.Errorf("wait for the view %s: %w", id, err)
	}
	return e.Wait(ctx, id, now)
}

// ask gets an answer from whichever engine keeps the views, through changes of owner.
func (e *Engine) ask(ctx context.Context, id view.ID, write bson.Timestamp) (answer schedule.Answer, err error) {
	for answered := false; !answered; {
		if err := ctx.Err(); err != nil {
			return answer, err
		}
		t := e.current()
		if e.life.Err() != nil || e.intake.Err() != nil && (t == nil || t.progress.frontier().Before(write)) {
			return answer, ErrStopped
		}
		if t != nil {
			answer, answered = t.ask(ctx, id, write)
		} else if answer, answered, err = e.askOwner(ctx, id, write); err != nil {
			return answer, err
		}
	}
	return answer, nil
}

func (t *tenure) ask(ctx context.Context, id view.ID, write bson.Timestamp) (answer schedule.Answer, answered bool) {
	m := &await{view: id, at: write, answer: make(chan schedule.Answer, 1)}
	t.send(t.router, m)
	for pumped := t.pumped; ; pumped = nil {
		select {
		case answer = <-m.answer:
			return answer, !errors.Is(answer.Err, errRestarted)
		case <-pumped:
			if !t.progress.frontier().Before(write) {
				continue
			}
		case <-ctx.Done():
		case <-t.ctx.Done():
		}
		return answer, false
	}
}

// askOwner tells from the stored position and statuses, or waits a little.
func (e *Engine) askOwner(ctx context.Context, id view.ID, write bson.Timestamp) (answer schedule.Answer, answered bool, err error) {
	owner, err := e.ledger.Owner(ctx)
	if err != nil || owner.Position.Before(write) {
		sleep(ctx, standbyPoll/4)
		return answer, false, err
	}
	layout := e.config.Layout
	views := e.config.Database.Collection(layout.ViewsCollection)
	doc, err := views.FindOne(ctx, raw.D("_id", raw.D("$eq", id.Value()))).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return schedule.Answer{Err: view.ErrNotFound}, true, nil
	} else if err != nil {
		return answer, false, err
	}
	switch status := layout.ParseStatus(doc); {
	case status.State == view.StateCycle:
		answer.Err = errors.New("it is in a cycle")
	case status.State == view.StateErrored:
		answer.Err = errors.New(status.LastError)
	case status.Paused:
		answer.Err = ErrPaused
	}
	return answer, true, nil
}
