package inspector

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/view"
)

const (
	historySeconds = 300
	maxActors      = 50
)

// moment is one second of the engine's life.
type moment struct {
	// Lag is that of the slowest run that ended in it, or the engine's if that is more.
	Lag  float64 `json:"lag"`
	Runs int     `json:"runs"`
}

// history has the last moments, the oldest first.
type history struct {
	mu      sync.Mutex
	past    []moment
	current moment
}

func (h *history) note(run actors.Run) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current = moment{Lag: max(h.current.Lag, milliseconds(run.Lag)), Runs: h.current.Runs + 1}
}

func (h *history) keep(ctx context.Context, activity func() actors.Activity) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			h.turn(activity().Lag)
		}
	}
}

func (h *history) turn(lag time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current.Lag = max(h.current.Lag, milliseconds(lag))
	h.past, h.current = append(h.past[max(0, len(h.past)+1-historySeconds):], h.current), moment{}
}

func (h *history) moments() []moment {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.past)
}

type engineReply struct {
	Database string `json:"database"`
	Active   bool   `json:"active"`
	// Trouble is why the engine is not ready.
	Trouble    string   `json:"trouble"`
	Batches    int      `json:"batches"`
	StateBytes int64    `json:"stateBytes"`
	History    []moment `json:"history"`
	// Total sums up the Busy partitions, of which Partitions are the most behind.
	Total      backlog   `json:"total"`
	Busy       int       `json:"busy"`
	Partitions []backlog `json:"partitions"`
}

type backlog struct {
	Partition string  `json:"partition"`
	Views     int     `json:"views"`
	Writers   int     `json:"writers"`
	Lag       float64 `json:"lag"`
}

func (s *Server) serveEngine(*http.Request) (engineReply, error) {
	a := s.activity()
	reply := engineReply{
		Database: s.database, Active: a.Active, Batches: a.Batches, StateBytes: a.StateBytes, History: s.history.moments(),
		Total: backlog{Views: a.Views, Writers: a.Writers, Lag: milliseconds(a.Lag)}, Busy: len(a.Partitions),
	}
	if err := s.ready(); err != nil {
		reply.Trouble = err.Error()
	}
	for _, b := range a.Partitions[:min(len(a.Partitions), maxActors)] {
		reply.Partitions = append(reply.Partitions, backlog{partitionName(b.Partition), b.Views, b.Writers, milliseconds(b.Lag)})
	}
	return reply, nil
}

func partitionName(p view.Partition) string {
	if p.IsNone() {
		return ""
	}
	return clip(admin.PartitionText(p), maxName)
}
