package actors

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"
)

// supervisor is the root of a tenure's actors. If the router actor fails, it
// ends the tenure, and the next one starts from the stored position.
type supervisor struct {
	tenure  *tenure
	router  chan *actor.PID
	stopped chan struct{}
}

func newSupervisor(t *tenure) *supervisor {
	return &supervisor{tenure: t, router: make(chan *actor.PID, 1), stopped: make(chan struct{})}
}

// Receive implements actor.Actor.
func (s *supervisor) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		o := s.tenure.observer
		s.router <- ctx.SpawnPrefix(o.props(o.tracing, func() actor.Actor { return newRouterActor(s.tenure) }), "router")
	case *actor.Stopped:
		close(s.stopped)
	}
}

// HandleFailure implements actor.SupervisorStrategy.
func (s *supervisor) HandleFailure(_ *actor.ActorSystem, _ actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	s.tenure.observer.panicked("router", reason)
	s.tenure.end(fmt.Errorf("the router actor panicked: %v", reason))
}
