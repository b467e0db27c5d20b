package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/server"
)

const (
	defaultStartupWait  = 30 * time.Second
	defaultDrainTimeout = 20 * time.Second
	// startupRound is how long one attempt waits for the server, and startupPause is the wait before the next.
	startupRound, startupPause = 2 * time.Second, 250 * time.Millisecond
)

type runCommand struct {
	uri          string
	database     string
	startupWait  time.Duration
	drainTimeout time.Duration
	logLevel     zerolog.Level
	engine       engineFlags
	cluster      clusterFlags
	live         liveFlags
	observation  observation
}

func newRunCommand() *cobra.Command {
	r := &runCommand{startupWait: defaultStartupWait, drainTimeout: defaultDrainTimeout, logLevel: zerolog.InfoLevel}
	cmd := &cobra.Command{
		Use:   "run --uri URI [--db NAME]",
		Short: "Keep the views of a database up to date",
		Long: `Keep the views of a database up to date, until SIGINT or SIGTERM. The first
signal lets pending changes commit; a second ends the process at once.

Each flag can also come from the environment: --max-delay is ACTORVIEW_MAX_DELAY.
The flag wins. Give a URI that holds a password as ACTORVIEW_URI, since other
users of a machine can see a command line.`,
		Example: `  actorview run --uri mongodb://localhost --db shop
  ACTORVIEW_URI=mongodb://localhost/shop actorview run --shared-sources prices`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := applyEnvironment(cmd.Flags()); err != nil {
				return err
			}
			return r.run(untilSignal(cmd.Context()))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.uri, "uri", "", "`URI` of a replica set of MongoDB 6.0 or later (required)")
	flags.StringVar(&r.database, "db", "", "`name` of the database, if not the one in the URI's path")
	flags.Var(durationValue(&r.startupWait, r.startupWait), "startup-wait", "how long to wait for the server at the start")
	flags.Var(durationValue(&r.drainTimeout, r.drainTimeout), "drain-timeout", "how long pending changes get to commit after a signal")
	flags.Var(levelValue(&r.logLevel), "log-level", "debug, info, warn or error")
	r.engine.register(flags)
	r.cluster.register(flags)
	r.live.register(flags)
	r.observation.register(flags)
	return cmd
}

func (r *runCommand) run(ctx context.Context) error {
	if r.uri == "" {
		return errors.New("no server is named: give --uri or set ACTORVIEW_URI")
	}
	if err := r.observation.open(ctx); err != nil {
		return err
	}
	defer r.observation.close()
	conn, err := newConnection(r.uri, r.observation.clientOptions())
	if err != nil {
		return err
	}
	defer conn.close()

	database := cmp.Or(r.database, conn.database)
	if err := checkDatabaseName(database); err != nil {
		return err
	}
	config, err := r.engine.config(conn.client.Database(database))
	if err != nil {
		return err
	}
	start, err := r.cluster.starter()
	if err != nil {
		return err
	}
	start, stopServing, err := r.live.serving(start)
	if err != nil {
		return err
	}
	defer stopServing()
	log := newLogger(r.logLevel)
	config.Logger = &log
	if err := r.observation.attach(&config); err != nil {
		return failure{error: err}
	}
	if server := r.observation.server; server != nil {
		log.Info().Str("url", server.URL()).Msg("serving the inspector")
	}

	if err := r.keepViews(ctx, conn, config, r.observation.watching(start)); err != nil {
		log.Error().Msg(conn.withRemedy(err, database).Error())
		return failure{error: err, logged: true}
	}
	return nil
}

// keepViews runs the engine until ctx ends, which is not an error.
func (r *runCommand) keepViews(ctx context.Context, conn *connection, config actors.Config, start starter) error {
	log := config.Logger
	engine, err := r.awaitStart(ctx, conn, config, start)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	log.Info().Str("hosts", conn.hosts()).Str("db", config.Database.Name()).Msg("started")

	<-ctx.Done()
	log.Info().Stringer("timeout", r.drainTimeout).Msg("draining; a second signal ends the process at once")
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.drainTimeout)
	defer cancel()
	switch err := engine.Stop(drain); {
	case errors.Is(err, context.DeadlineExceeded):
		log.Warn().Msg("stopped with changes pending; the next start applies them")
	case err != nil:
		return fmt.Errorf("stop: %w", err)
	default:
		log.Info().Msg("stopped")
	}
	return nil
}

// awaitStart starts the engine, and tries again for as long as --startup-wait allows if the server may yet come up.
func (r *runCommand) awaitStart(ctx context.Context, conn *connection, config actors.Config, start starter) (engine *actors.Engine, err error) {
	config.Logger.Debug().Str("hosts", conn.hosts()).Msg("connecting")
	deadline := time.Now().Add(r.startupWait)
	for first := true; ; first = false {
		if err = conn.reach(ctx, min(startupRound, r.startupWait)); err == nil {
			engine, err = start(ctx, config)
		}
		mayPass := errors.As(err, &notYetError{}) || server.IsPassing(err) || errors.Is(err, context.DeadlineExceeded)
		if !mayPass || ctx.Err() != nil || time.Until(deadline) < startupPause {
			return engine, err
		}
		if first {
			config.Logger.Warn().Msgf("%v; waiting up to %s (--startup-wait)", err, r.startupWait)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(startupPause):
		}
	}
}

func checkDatabaseName(name string) error {
	const maxBytes = 63
	switch {
	case name == "":
		return errors.New("no database is named: give --db, set ACTORVIEW_DB, or put it in the URI's path")
	case strings.ContainsAny(name, `/\. "$`) || len(name) > maxBytes:
		return fmt.Errorf(`the name of a database (--db, ACTORVIEW_DB or the URI's path) has at most %d bytes, and no space or any of / \ . " $`, maxBytes)
	case name == "admin" || name == "config" || name == "local":
		return fmt.Errorf("%s is the server's own database: give the application's with --db or ACTORVIEW_DB", name)
	}
	return nil
}
