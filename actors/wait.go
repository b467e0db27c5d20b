package actors

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/actorview/actorview/internal/peer"
	"github.com/actorview/actorview/internal/schedule"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/internal/spans"
	"github.com/actorview/actorview/router"
	"github.com/actorview/actorview/view"
)

// peerHold is how long a member holds a question that it cannot answer yet.
// The asker then looks again at who keeps the view.
const peerHold = time.Second

// elsewhereError answers a wait for a view outside the tenure's share.
type elsewhereError struct{ partition router.PartitionKey }

func (elsewhereError) Error() string { return "another member keeps the view" }

// Wait returns once a view includes a write of the caller, so that a read of
// the view shows it. write is the operation time of the session that made it.
// For a view over other views, the write has passed through them all, and for
// a template's instance, the write may be its partition's first.
//
// It gives view.ErrNotFound, ErrPaused, ErrErrored or ErrStopped if the view
// will not include the write. A member of a cluster asks the one that keeps the
// view. An engine that stands by follows the stored positions, which takes a
// second or two, and starts no pass for an update that sourceFields leaves out.
func (e *Engine) Wait(ctx context.Context, id view.ID, write bson.Timestamp) error {
	ctx, span := e.observer.startWait(ctx, "actorview.wait", trace.SpanKindInternal, id, write)
	defer span.End()
	answer, err := e.ask(ctx, id, write)
	if template, _, ok := id.Template(); ok && err == nil && errors.Is(answer.Err, view.ErrNotFound) {
		answer, err = e.askAfter(ctx, id, []view.ID{template}, write)
	}
	if err == nil && len(answer.Outside) > 0 {
		answer, err = e.askAfter(ctx, id, answer.Outside, write)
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
	span.SetStatus(codes.Error, "the view does not include the write") // A peer's cause can quote a document.
	return fmt.Errorf("wait for the view %s: %w", id, err)
}

// askAfter waits for other views first. Each commits later than the write, and this view must then take that in.
func (e *Engine) askAfter(ctx context.Context, id view.ID, others []view.ID, write bson.Timestamp) (schedule.Answer, error) {
	for _, other := range others {
		if err := e.Wait(ctx, other, write); err != nil {
			return schedule.Answer{}, err
		}
	}
	now, err := e.ledger.Mark(ctx)
	if err != nil {
		return schedule.Answer{}, err
	}
	return e.ask(ctx, id, now)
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

// ask gets an answer from whichever engine keeps the view, through changes of keeper.
func (e *Engine) ask(ctx context.Context, id view.ID, write bson.Timestamp) (answer schedule.Answer, err error) {
	stored := storedWait{Engine: e, id: id, write: write}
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
			elsewhere, isElsewhere := errors.AsType[elsewhereError](answer.Err)
			if !isElsewhere {
				continue
			}
			if answer, answered = e.askPeer(ctx, elsewhere.partition, id, write); answered {
				continue
			}
		}
		if answer, answered, err = stored.look(ctx); err != nil && !server.IsPassing(err) {
			return answer, err
		} else if !answered {
			sleep(ctx, rosterPoll/4)
		}
	}
	return answer, nil
}

func (t *tenure) ask(ctx context.Context, id view.ID, write bson.Timestamp) (answer schedule.Answer, answered bool) {
	m := &await{view: id, at: write, answer: make(chan schedule.Answer, 1)}
	reshares := t.reshares.Load()
	t.send(t.router, m)
	for pumped := t.pumped; ; pumped = nil {
		select {
		case answer = <-m.answer:
			// A partition that leaves drops its work, and then has none to wait for.
			return answer, !errors.Is(answer.Err, errRestarted) && t.reshares.Load() == reshares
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

// askPeer asks the member that keeps a partition.
func (e *Engine) askPeer(ctx context.Context, partition router.PartitionKey, id view.ID, write bson.Timestamp) (answer schedule.Answer, answered bool) {
	if e.network == nil {
		return answer, false
	}
	ctx, cancel := context.WithTimeout(ctx, peerHold*3/2)
	defer cancel()
	ctx, span := spans.Start(ctx, "actorview.ask")
	defer span.End()
	reply := e.network.Ask(ctx, string(partition), peer.Question{View: id.Value(), At: write})
	for _, outside := range reply.Outside {
		answer.Outside = append(answer.Outside, view.IDOf(outside))
	}
	switch reply.Verdict {
	case peer.Included:
	case peer.NotFound:
		answer.Err = view.ErrNotFound
	case peer.Paused:
		answer.Err = ErrPaused
	case peer.Errored:
		answer.Err = errors.New(reply.Cause)
	default:
		return answer, false
	}
	return answer, true
}

// answerPeer is the other end of askPeer.
func (t *tenure) answerPeer(asker trace.SpanContext, question peer.Question) (reply peer.Reply) {
	if asker.IsValid() {
		_, span := t.observer.startWait(under(asker), "actorview.answer", trace.SpanKindServer, view.IDOf(question.View), question.At)
		defer func() {
			span.SetAttributes(attribute.String("verdict", string(reply.Verdict)))
			span.End()
		}()
	}
	ctx, cancel := context.WithTimeout(t.ctx, peerHold)
	defer cancel()
	answer, answered := t.ask(ctx, view.IDOf(question.View), question.At)
	for _, outside := range answer.Outside {
		reply.Outside = append(reply.Outside, outside.Value())
	}
	switch {
	case !answered || errors.As(answer.Err, &elsewhereError{}):
	case answer.Err == nil:
		reply.Verdict = peer.Included
	case errors.Is(answer.Err, view.ErrNotFound):
		reply.Verdict = peer.NotFound
	case errors.Is(answer.Err, ErrPaused):
		reply.Verdict = peer.Paused
	default:
		reply.Verdict, reply.Cause = peer.Errored, answer.Err.Error()
	}
	return reply
}
