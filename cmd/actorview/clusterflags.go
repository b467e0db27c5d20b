package main

import (
	"context"
	"errors"

	"github.com/spf13/pflag"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/cluster"
)

// clusterFlags make the process a member of a cluster.
type clusterFlags struct {
	enabled              bool
	given                cluster.Config
	ca, certificate, key string
}

// A starter starts an engine, alone or as a member.
type starter func(context.Context, actors.Config) (*actors.Engine, error)

func (c *clusterFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&c.enabled, "cluster", false,
		"share the partitions with the other processes that have this flag")
	flags.StringVar(&c.given.Listen, "cluster-listen", cluster.DefaultListen,
		"`address` on which other members are served; loopback only, unless mutual TLS is set up")
	flags.StringVar(&c.given.Advertise, "cluster-advertise", "",
		"`address` at which other members reach this one, if not that of --cluster-listen")
	flags.StringVar(&c.ca, "cluster-ca", "", "PEM `file` of the authority that signs members' certificates")
	flags.StringVar(&c.certificate, "cluster-cert", "", "PEM `file` of this member's certificate")
	flags.StringVar(&c.key, "cluster-key", "", "PEM `file` of this member's private key")
}

// starter returns an error in the words of the command line if the flags do not fit together.
func (c *clusterFlags) starter() (_ starter, err error) {
	config, anyTLS := c.given, c.ca+c.certificate+c.key != ""
	switch {
	case !c.enabled && (anyTLS || config != cluster.Config{Listen: cluster.DefaultListen}):
		return nil, errors.New("the --cluster-* flags need --cluster (ACTORVIEW_CLUSTER=true)")
	case !c.enabled:
		return actors.Start, nil
	case anyTLS && (c.ca == "" || c.certificate == "" || c.key == ""):
		return nil, errors.New("mutual TLS needs all of --cluster-ca, --cluster-cert and --cluster-key")
	case anyTLS:
		if config.TLS, err = cluster.LoadTLS(c.ca, c.certificate, c.key); err != nil {
			return nil, err
		}
	}
	return func(ctx context.Context, engine actors.Config) (*actors.Engine, error) {
		return cluster.Start(ctx, engine, config)
	}, config.Validate()
}
