package schedule

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/value"
	"github.com/actorview/actorview/writer"
)

// TakeAhead hands a run in progress the changes that have reached its view
// since, if a delta can take them in. The run then answers for them: it commits
// them, fails, or reports them as Unfinished.
func (p *Partition) TakeAhead(run *Run) writer.Job {
	s := run.state
	if s.view != run.View || s.run != run || s.pending == nil || s.pending.Full != "" || !p.isAlone(s) {
		return writer.Job{}
	}
	job := writer.Job{Change: s.pending, At: p.frontier, Followed: run.Job.Followed}
	if s.view.Follower {
		job.At = bson.Timestamp{}
		for _, u := range s.upstream {
			job.At = value.Later(job.At, u.committedAt)
		}
	}
	s.pending, s.readAt = nil, job.At
	return job
}
