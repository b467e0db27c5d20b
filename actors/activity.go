package actors

import (
	"cmp"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/view"
)

// lagResolution is how far an idle engine's frontier can trail the clock: a
// beat, the wait for its event, and the second that a cluster time leaves out.
const lagResolution = 3 * time.Second

// Activity is what an engine has in hand at one moment.
type Activity struct {
	// Active is false while the engine stands by. The rest is then zero.
	Active bool
	// Lag bounds the age of the oldest change that is neither committed nor held
	// on purpose, whether or not the stream has brought it. It is zero up to three
	// seconds, and takes the server's clock and this one to agree.
	Lag time.Duration
	// Batches are on their way from the stream to the partitions.
	Batches int
	// Views have changes that are not committed, and Writers of them are running.
	Views, Writers int
	StateBytes     int64
	// Partitions are those with a backlog, the oldest first.
	Partitions []Backlog
}

// Backlog is the part of an Activity that one partition's actor has.
type Backlog struct {
	Partition      view.Partition
	Views, Writers int
	Lag            time.Duration
}

// Activity does no I/O, and asks no actor.
func (e *Engine) Activity() Activity {
	t := e.current()
	if t == nil {
		return Activity{}
	}
	a := t.progress.activity(t.id.Timestamp())
	a.Active, a.StateBytes = true, t.writer.StateBytes()
	slices.SortFunc(a.Partitions, func(a, b Backlog) int { return cmp.Or(cmp.Compare(b.Lag, a.Lag), cmp.Compare(b.Views, a.Views)) })
	return a
}

// activity dates work that has no cluster time, such as a first build, from the tenure's start.
func (p *progress) activity(began time.Time) Activity {
	now := time.Now()
	age := func(t bson.Timestamp) time.Duration {
		since := began
		if !t.IsZero() {
			since = time.Unix(int64(t.T), 0)
		}
		if now.Sub(since) <= lagResolution {
			return 0
		}
		return now.Sub(since)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	a := Activity{Lag: age(p.delivered), Batches: len(p.inTransit), Partitions: make([]Backlog, 0, len(p.backlogs))}
	for _, b := range p.backlogs {
		lag := age(p.processedBy(b))
		a.Partitions = append(a.Partitions, Backlog{Partition: b.partition, Views: b.Views, Writers: b.writers, Lag: lag})
		a.Lag, a.Views, a.Writers = max(a.Lag, lag), a.Views+b.Views, a.Writers+b.writers
	}
	return a
}
