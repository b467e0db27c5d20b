package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/server"
)

const (
	defaultConnectTimeout = 5 * time.Second
	disconnectTimeout     = time.Second

	codeUnauthorized = 13
)

// A connection is a client that can say, in one sentence with the remedy, why
// its server is of no use.
type connection struct {
	client   *mongo.Client
	options  *options.ClientOptions
	database string // from the URI's path; may be empty

	lastHello   atomic.Pointer[event.ServerDescription]
	lastFailure atomic.Pointer[error]
}

// newConnection does not wait for the server; reach does.
func newConnection(uri string, more ...*options.ClientOptions) (*connection, error) {
	opts, database, err := parseURI(uri)
	if err != nil {
		return nil, err
	}
	c := &connection{options: opts, database: database}
	if opts.AppName == nil {
		opts.SetAppName("actorview")
	}
	opts.SetServerMonitor(&event.ServerMonitor{
		ServerHeartbeatSucceeded: func(e *event.ServerHeartbeatSucceededEvent) { c.lastHello.Store(&e.Reply) },
		ServerHeartbeatFailed:    func(e *event.ServerHeartbeatFailedEvent) { c.lastFailure.Store(&e.Failure) },
	})
	if c.client, err = mongo.Connect(append(more, opts)...); err != nil {
		return nil, errInvalidURI
	}
	return c, nil
}

func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), disconnectTimeout)
	defer cancel()
	_ = c.client.Disconnect(ctx) // the process is about to end
}

// hosts is the part of the URI that is safe to show.
func (c *connection) hosts() string { return strings.Join(c.options.Hosts, ",") }

// A notYetError is a failure to connect that a server which is starting, or electing a primary, would give.
type notYetError struct{ error }

// reach waits until a primary answers and accepts the credentials.
func (c *connection) reach(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := c.client.Ping(ctx, readpref.Primary())
	if err == nil {
		return nil
	}
	if _, refused := errors.AsType[*auth.Error](err); refused && ctx.Err() == nil {
		return fmt.Errorf("MongoDB at %s refused the credentials: check the user, the password and authSource in the URI", c.hosts())
	}

	hello := c.lastHello.Load()
	switch {
	case hello == nil:
		return notYetError{fmt.Errorf("no MongoDB answers at %s (%s): check the URI's host, port and TLS options, and that the server is running",
			c.hosts(), c.whyNoAnswer(timeout))}
	case hello.MaxWireVersion < server.Wire60:
		return c.tooOld()
	case hello.Kind == "Standalone":
		return c.notInReplicaSet()
	case hello.Kind == "RSGhost": // It may be about to be initiated, or to load its configuration.
		return notYetError{c.notInReplicaSet()}
	case c.options.ReplicaSet != nil && *c.options.ReplicaSet != hello.SetName:
		return fmt.Errorf("MongoDB at %s is in the replica set %q: give that name as replicaSet in the URI, or leave the option out",
			c.hosts(), hello.SetName)
	case len(hello.Hosts) > 0:
		return notYetError{fmt.Errorf("MongoDB at %s answers, but no primary does among its members (%s): "+
			"check that the set has one and that these names work from here, or add directConnection=true to the URI",
			c.hosts(), strings.Join(hello.Hosts, ","))}
	}
	return fmt.Errorf("cannot use MongoDB at %s: %w", c.hosts(), err)
}

// whyNoAnswer returns the innermost cause, such as "connection refused".
func (c *connection) whyNoAnswer(timeout time.Duration) string {
	last := c.lastFailure.Load()
	if last == nil {
		return "no reply in " + timeout.String()
	}
	cause := *last
	for errors.Unwrap(cause) != nil {
		cause = errors.Unwrap(cause)
	}
	return cause.Error()
}

// withRemedy rewords an error from working in a database, where the operator
// can mend its cause. Any other error stays as it is.
func (c *connection) withRemedy(err error, database string) error {
	switch {
	case errors.Is(err, actors.ErrStandalone):
		return c.notInReplicaSet()
	case errors.Is(err, actors.ErrServerTooOld):
		return c.tooOld()
	case !isUnauthorized(err):
		return err
	case c.options.Auth == nil:
		return fmt.Errorf("MongoDB at %s needs a login: put a user with the readWrite role on the database %s in the URI", c.hosts(), database)
	}
	return fmt.Errorf("the user lacks a privilege on the database %s: grant it the readWrite role there", database)
}

func (c *connection) notInReplicaSet() error {
	return fmt.Errorf("MongoDB at %s is not in a replica set, which change streams and transactions need: "+
		"start it with --replSet rs0 and run rs.initiate() once (one node is enough)", c.hosts())
}

func (c *connection) tooOld() error {
	return fmt.Errorf("MongoDB at %s is too old: upgrade it to 6.0 or later", c.hosts())
}

func isUnauthorized(err error) bool {
	refusal, ok := errors.AsType[mongo.ServerError](err)
	return ok && refusal.HasErrorCode(codeUnauthorized)
}
