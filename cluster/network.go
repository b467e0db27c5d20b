package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	protocluster "github.com/asynkron/protoactor-go/cluster"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/peer"
	"github.com/actorview/actorview/internal/traceparent"
)

// network is the peer.Network on Proto.Actor's cluster.
type network struct {
	cluster  *protocluster.Cluster
	root     *actor.RootContext
	provider *provider
	lookup   *lookup
	hangUp   context.CancelFunc
	starting sync.WaitGroup
	closing  sync.Once

	mu sync.Mutex
	// desk takes the questions to this member. It is nil between tenures.
	desk *actor.PID
}

// deskName has the tenure's id, so that another process at the same address never answers for it.
func deskName(tenure bson.ObjectID) string { return "desk-" + tenure.Hex() }

// listen starts remoting and the cluster, which has no members yet.
func listen(config Config, logger *zerolog.Logger) (*network, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return remotingLog(logger) }))
	ctx, hangUp := context.WithCancel(context.Background())
	n := &network{root: system.Root, lookup: &lookup{}, provider: &provider{started: make(chan struct{})}, hangUp: hangUp}
	settings := protocluster.Configure("actorview", n.provider, n.lookup, config.remoting(ctx))
	// Gossip would judge members by heartbeats of its own, and block a slow one for good.
	settings.GossipInterval = math.MaxInt64
	n.cluster = protocluster.New(system, settings)
	failed := make(chan error, 1)
	// StartMember panics if it cannot listen, and sleeps for a second once it is done.
	n.starting.Go(func() {
		defer func() {
			if reason := recover(); reason != nil {
				failed <- fmt.Errorf("cluster: %v", reason)
			}
		}()
		n.cluster.StartMember()
	})
	select {
	case <-n.provider.started:
		return n, nil
	case err := <-failed:
		hangUp()
		return nil, err
	}
}

// Address implements peer.Network.
func (n *network) Address() string { return n.cluster.ActorSystem.Address() }

// Publish implements peer.Network.
func (n *network) Publish(self bson.ObjectID, members []ledger.Tenure, serve peer.Server, hear func(peer.News)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(members) == 0 {
		// The topology stays, or the other members would be blocked in the next tenure.
		if n.desk != nil {
			n.root.Stop(n.desk)
		}
		n.desk = nil
		return
	}
	if n.desk == nil {
		props := actor.PropsFromFunc(func(ctx actor.Context) {
			if ctx.Sender() == nil {
				listenTo(ctx, hear)
			} else {
				n.attend(ctx, serve)
			}
		})
		n.desk, _ = n.root.SpawnNamed(props, deskName(self)) // No tenure comes twice, so the name is free.
	}
	n.provider.publish(members)
}

func (n *network) attend(ctx actor.Context, serve peer.Server) {
	var question peer.Question
	message, ok := ctx.Message().(*wrapperspb.BytesValue)
	if asker := ctx.Sender(); ok && bson.Unmarshal(message.Value, &question) == nil && !question.View.IsZero() {
		var span trace.SpanContext
		if header := ctx.MessageHeader(); header != nil {
			span = trace.SpanContextFromContext(traceparent.Extract(header.ToMap()))
		}
		go func() { n.root.Send(asker, wrap(serve(span, question))) }()
	}
}

// Ask implements peer.Network. It uses no future, which cannot be cancelled, and whose timeout has a data race.
func (n *network) Ask(ctx context.Context, partition string, question peer.Question) peer.Reply {
	desk := n.cluster.Get(partition, "partition")
	if desk == nil {
		return peer.Reply{}
	}
	replies := make(chan peer.Reply, 1)
	asker := n.root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		var reply peer.Reply
		switch message := ctx.Message().(type) {
		case *wrapperspb.BytesValue:
			if bson.Unmarshal(message.Value, &reply) != nil {
				reply = peer.Reply{}
			}
		case *actor.DeadLetterResponse:
		default:
			return
		}
		select {
		case replies <- reply:
		default:
		}
	}))
	defer n.root.Stop(asker)
	n.root.Send(desk, traceparent.Inject(ctx, &actor.MessageEnvelope{Message: wrap(question), Sender: asker}))
	select {
	case reply := <-replies:
		return reply
	case <-ctx.Done():
		return peer.Reply{}
	}
}

func wrap[T peer.Question | peer.Reply | peer.News](message T) *wrapperspb.BytesValue {
	data, _ := bson.Marshal(message) // If it fails, the receiver takes nothing from the empty message.
	return wrapperspb.Bytes(data)
}

// Close implements peer.Network. The cluster's own graceful shutdown sleeps for
// two seconds, and can send on a closed channel.
func (n *network) Close() {
	n.closing.Do(func() {
		n.hangUp()
		n.cluster.Remote.Shutdown(false)
		_ = n.provider.Shutdown(true) // It cannot fail.
		n.cluster.Gossip.Shutdown()
		n.cluster.ActorSystem.Shutdown()
		n.starting.Wait()
	})
}

// remotingLog keeps Proto.Actor's warnings and errors, all as warnings: a member
// that leaves is an error to it, and waits go on without remoting.
func remotingLog(logger *zerolog.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(warnings{zerolog.NewSlogHandler(logger.Level(max(zerolog.WarnLevel, logger.GetLevel())))})
}

type warnings struct{ slog.Handler }

func (w warnings) Handle(ctx context.Context, record slog.Record) error {
	record.Level = min(record.Level, slog.LevelWarn)
	return w.Handler.Handle(ctx, record)
}
