package cluster

import (
	"errors"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/placement"
)

// provider is the ClusterProvider on MongoDB: the topology is the live tenures
// of the engine's roster. The engine beats, evicts and reads that roster, as it
// does outside of a cluster, so membership and ownership cannot disagree.
//
// A member's id is that of its tenure, not of its actor system. Proto.Actor
// blocks an id for good once it has left, and an evicted engine joins again.
type provider struct {
	cluster *protocluster.Cluster
	started chan struct{}
}

// StartMember implements protocluster.ClusterProvider.
func (p *provider) StartMember(c *protocluster.Cluster) error {
	p.cluster = c
	close(p.started)
	return nil
}

// StartClient implements protocluster.ClusterProvider.
func (*provider) StartClient(*protocluster.Cluster) error {
	return errors.New("an actorview cluster has only members")
}

// Shutdown implements protocluster.ClusterProvider. It ends the connections to all members.
func (p *provider) Shutdown(bool) error {
	p.publish(nil)
	return nil
}

func (p *provider) publish(tenures []ledger.Tenure) {
	var members protocluster.Members
	for _, t := range tenures {
		at, _ := parseAddress(t.Address) // A member with no address still has its share.
		members = append(members, &protocluster.Member{Id: t.ID.Hex(), Host: at.bracketed(), Port: int32(at.port)})
	}
	p.cluster.MemberList.UpdateClusterTopology(members)
}

// lookup is the IdentityLookup. An identity is a partition, and stands for the
// desk of the member that keeps it. Proto.Actor's own hash spreads keys unevenly.
type lookup struct {
	topology atomic.Pointer[topology]
}

type topology struct {
	among []bson.ObjectID
	desks map[bson.ObjectID]*actor.PID
}

// Setup implements protocluster.IdentityLookup.
func (l *lookup) Setup(c *protocluster.Cluster, _ []string, _ bool) {
	l.topology.Store(&topology{})
	c.ActorSystem.EventStream.Subscribe(func(event any) {
		changed, ok := event.(*protocluster.ClusterTopology)
		if !ok {
			return
		}
		next := &topology{desks: map[bson.ObjectID]*actor.PID{}}
		for _, member := range changed.Members {
			id, _ := bson.ObjectIDFromHex(member.Id)
			next.among, next.desks[id] = append(next.among, id), actor.NewPID(member.Address(), deskName(id))
		}
		l.topology.Store(next)
	})
}

// Get implements protocluster.IdentityLookup. It is nil while there are no members.
func (l *lookup) Get(identity *protocluster.ClusterIdentity) *actor.PID {
	t := l.topology.Load()
	return t.desks[placement.Keeper(t.among, identity.Identity)]
}

// RemovePid implements protocluster.IdentityLookup. There are no activations to forget.
func (*lookup) RemovePid(*protocluster.ClusterIdentity, *actor.PID) {}

// Shutdown implements protocluster.IdentityLookup. It holds nothing that outlives the actor system.
func (*lookup) Shutdown() {}
