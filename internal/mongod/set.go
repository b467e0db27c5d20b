package mongod

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/raw"
)

const (
	electionTimeout   = 2 * time.Second
	heartbeatInterval = 250 * time.Millisecond
	// helloTimeout is how long a node may be silent before Primary asks again.
	helloTimeout = time.Second
)

// A ReplicaSet is a set whose nodes replace a lost primary in a few seconds.
type ReplicaSet struct {
	Nodes []*Server
	name  string
}

// StartReplicaSet starts three nodes, and returns once all have taken a write.
func StartReplicaSet(ctx context.Context, opts Options) (*ReplicaSet, error) {
	return startSet(ctx, opts, role{set: replicaSetName}, 3)
}

// URI returns a connection string that follows the primary.
func (r *ReplicaSet) URI() string {
	var addresses []string
	for _, node := range r.Nodes {
		addresses = append(addresses, node.address)
	}
	return "mongodb://" + strings.Join(addresses, ",") + "/?replicaSet=" + r.name
}

// Stop kills the nodes and removes their data.
func (r *ReplicaSet) Stop() error { return stopAll(r.Nodes...) }

// Primary waits for a node that accepts writes. Others may be down or frozen.
func (r *ReplicaSet) Primary(ctx context.Context) (*Server, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	found := make(chan *Server, len(r.Nodes))
	var asking errgroup.Group
	for _, node := range r.Nodes {
		asking.Go(func() error {
			err := node.awaitPrimary(ctx)
			if err == nil {
				found <- node
				cancel()
			}
			return err
		})
	}
	if err := asking.Wait(); len(found) == 0 {
		return nil, fmt.Errorf("no node became primary: %w", err)
	}
	return <-found, nil
}

// StepDown makes the primary hand over to a secondary, and returns once it has
// stepped down. That fails if no secondary catches up within a few seconds.
func (r *ReplicaSet) StepDown(ctx context.Context) error {
	primary, err := r.Primary(ctx)
	if err != nil {
		return err
	}
	return primary.command(ctx, raw.D("replSetStepDown", 5, "secondaryCatchUpPeriodSecs", 4))
}

func (s *Server) awaitPrimary(ctx context.Context) error {
	return s.asAdmin(ctx, func(admin *mongo.Database) error {
		return s.await(ctx, func() (bool, error) {
			ctx, cancel := context.WithTimeout(ctx, helloTimeout)
			defer cancel()
			reply, _ := admin.RunCommand(ctx, raw.D("hello", 1)).Raw() // A node that does not answer is no primary.
			primary, _ := reply.Lookup("isWritablePrimary").BooleanOK()
			return primary, nil
		})
	})
}

func startSet(ctx context.Context, opts Options, as role, size int) (*ReplicaSet, error) {
	set := &ReplicaSet{Nodes: make([]*Server, size), name: as.set}
	var starting errgroup.Group
	for i := range set.Nodes {
		starting.Go(func() (err error) {
			set.Nodes[i], err = start(ctx, opts, as)
			return err
		})
	}
	err := starting.Wait()
	if err == nil {
		err = set.initiate(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, set.Stop())
	}
	return set, nil
}

func (r *ReplicaSet) initiate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var members bson.A
	for i, node := range r.Nodes {
		members = append(members, raw.D("_id", i, "host", node.address))
	}
	settings := raw.D("electionTimeoutMillis", electionTimeout.Milliseconds(), "heartbeatIntervalMillis", heartbeatInterval.Milliseconds())
	if err := r.Nodes[0].command(ctx, raw.D("replSetInitiate", raw.D("_id", r.name, "members", members, "settings", settings))); err != nil {
		return fmt.Errorf("initiate the replica set: %w", err)
	}
	if len(r.Nodes) == 1 {
		return r.Nodes[0].awaitPrimary(ctx)
	}
	// A node that is still in its initial sync could not take over.
	client, err := mongo.Connect(options.Client().ApplyURI(r.URI()).SetServerSelectionTimeout(startTimeout).
		SetWriteConcern(&writeconcern.WriteConcern{W: len(r.Nodes)}))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	_, err = client.Database("admin").Collection("ready").InsertOne(ctx, bson.D{})
	return err
}

// stopAll passes over the servers that never started.
func stopAll(servers ...*Server) (err error) {
	for _, server := range slices.Backward(servers) {
		if server != nil {
			err = errors.Join(err, server.Stop())
		}
	}
	return err
}
