// Package cluster spreads the partitions of a database's views over several
// engines, with Proto.Actor's cluster and remoting. Membership is kept in the
// engine's collection, so there is nothing else to run.
//
// It is apart from package actors so that a program which does not cluster links no gRPC.
package cluster

import (
	"context"

	"github.com/actorview/actorview/actors"
)

// Start is actors.Start for a member of a cluster. The members are the engines
// that were started so on the same views, and each keeps a share of the
// partitions. While an engine that is no member keeps the views, they stand by.
//
// Remoting gets an actor system of its own, so it reaches no actor of
// engine.System. Proto.Actor silences gRPC's log for the whole process.
func Start(ctx context.Context, engine actors.Config, config Config) (*actors.Engine, error) {
	if err := engine.Validate(); err != nil {
		return nil, err
	}
	n, err := listen(config, engine.Logger)
	if err != nil {
		return nil, err
	}
	started, err := actors.StartMember(ctx, engine, n)
	if err != nil {
		n.Close()
	}
	return started, err
}
