package mongod

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/actorview/actorview/internal/raw"
)

const configSetName = "config"

// A ShardedCluster is a config server, two shards of one node each, and a mongos.
type ShardedCluster struct {
	Config *Server
	// Shards are named as ShardName says.
	Shards [2]*Server
	Mongos *Server
}

// ShardName returns the name that the cluster has for one of its Shards.
func ShardName(index int) string { return fmt.Sprint("shard", index) }

// StartSharded starts a cluster with the mongos that lies beside the mongod.
// The options are those of its mongods.
func StartSharded(ctx context.Context, opts Options) (*ShardedCluster, error) {
	cluster := &ShardedCluster{}
	if err := cluster.start(ctx, opts); err != nil {
		return nil, errors.Join(err, cluster.Stop())
	}
	return cluster, nil
}

// URI returns a connection string for the mongos.
func (c *ShardedCluster) URI() string { return "mongodb://" + c.Mongos.address + "/" }

// Stop kills the servers and removes their data.
func (c *ShardedCluster) Stop() error { return stopAll(c.Config, c.Shards[0], c.Shards[1], c.Mongos) }

func (c *ShardedCluster) start(ctx context.Context, opts Options) error {
	var starting errgroup.Group
	for i := range c.Shards {
		starting.Go(func() (err error) {
			c.Shards[i], err = startPrimary(ctx, opts, role{set: ShardName(i), args: []string{"--shardsvr"}})
			return err
		})
	}
	starting.Go(func() (err error) {
		if c.Config, err = startPrimary(ctx, opts, role{set: configSetName, args: []string{"--configsvr"}}); err != nil {
			return err
		}
		c.Mongos, err = start(ctx, Options{Auth: opts.Auth}, role{router: true, args: []string{"--configdb", configSetName + "/" + c.Config.address}})
		return err
	})
	if err := starting.Wait(); err != nil {
		return err
	}
	for i, shard := range c.Shards {
		if err := c.Mongos.command(ctx, raw.D("addShard", ShardName(i)+"/"+shard.address, "name", ShardName(i))); err != nil {
			return fmt.Errorf("add %s: %w", ShardName(i), err)
		}
	}
	return nil
}
