package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/actorview/actorview/actors"
	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/viewfile"
	"github.com/actorview/actorview/view"
)

// The further exit codes of the commands that work on the database alone.
const (
	// exitAttention means that the command worked, and found something wrong.
	exitAttention = 3
	// exitRefused means that a file, a name or a request is wrong, and nothing was changed.
	exitRefused  = 4
	exitNoEngine = 5
)

func operatorCommands() []*cobra.Command {
	return []*cobra.Command{
		newApplyCommand(), newDeleteCommand(), newStatusCommand(), newExplainCommand(), newReadCommand(),
		newVerifyCommand(), newRefreshCommand(), newPauseCommand(), newResumeCommand(), newDoctorCommand(),
	}
}

// An operator is what such a command has at hand once it is connected.
type operator struct {
	*admin.Admin
	console
	config actors.Config
}

// connectionFlags are those that every such command shares with run, with the same variables.
type connectionFlags struct {
	uri, database  string
	connectTimeout time.Duration
	engine         engineFlags
}

func (c *connectionFlags) flagSet() *pflag.FlagSet {
	flags, engine := pflag.NewFlagSet("", pflag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&c.uri, "uri", "", "`URI` of the replica set (required; or set ACTORVIEW_URI)")
	flags.StringVar(&c.database, "db", "", "`name` of the database, if not the one in the URI's path")
	flags.Var(durationValue(&c.connectTimeout, defaultConnectTimeout), "connect-timeout", "how long to wait for the server")
	c.engine.register(engine)
	for _, name := range []string{"views-collection", "partition-field", "status-field", "shared-sources"} {
		flags.AddFlag(engine.Lookup(name))
	}
	return flags
}

// operate completes a command that has its own flags. Those have no variables,
// so that nothing in the environment can force or widen a command.
func operate(cmd *cobra.Command, work func(ctx context.Context, o *operator, args []string) error) *cobra.Command {
	var given connectionFlags
	o, shared := &operator{}, given.flagSet()
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON, for scripts")
	cmd.Flags().AddFlagSet(shared)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := applyEnvironment(shared); err != nil {
			return err
		}
		if given.uri == "" {
			return errors.New("no server is named: give --uri or set ACTORVIEW_URI")
		}
		conn, err := newConnection(given.uri)
		if err != nil {
			return err
		}
		defer conn.close()
		database := cmp.Or(given.database, conn.database)
		if err := checkDatabaseName(database); err != nil {
			return err
		}
		if o.config, err = given.engine.config(conn.client.Database(database)); err != nil {
			return err
		}
		o.Admin = admin.New(o.config.Database, o.config.Layout, o.config.SharedSources)
		o.open()
		ctx := untilSignal(cmd.Context())
		if err = conn.reach(ctx, cmp.Or(given.connectTimeout, defaultConnectTimeout)); err == nil {
			err = work(ctx, o, args)
		}
		if err = cmp.Or(o.flush(), err); err != nil && ctx.Err() != nil {
			return failure{error: errors.New("interrupted")}
		}
		return withExitCode(conn.withRemedy(err, database))
	}
	return cmd
}

func withExitCode(err error) error {
	switch {
	case err == nil || errors.As(err, &failure{}):
		return err
	case errors.As(err, &admin.RefusedError{}) || errors.As(err, new(*viewfile.Error)) || errors.Is(err, view.ErrNotFound):
		return failure{error: err, code: exitRefused}
	case errors.Is(err, admin.ErrNoEngine):
		return failure{error: fmt.Errorf("%w; start one with 'actorview run', which takes up what was asked", err), code: exitNoEngine}
	}
	return failure{error: err}
}

func exitWith(code int, format string, args ...any) error {
	return failure{error: fmt.Errorf(format, args...), code: code}
}

// exitQuietly is for a code whose reason is in the output already.
func exitQuietly(code int) error {
	return failure{error: fmt.Errorf("exit code %d", code), code: code, logged: true}
}

func registerPartition(cmd *cobra.Command, partition *string) {
	cmd.Flags().StringVarP(partition, "partition", "p", "", "only this `partition`, which picks one instance of a template")
}

// selected surveys the views, and picks some.
func (o *operator) selected(ctx context.Context, names []string, partition string) (*admin.Survey, []*admin.View, error) {
	survey, err := o.Survey(ctx)
	if err != nil {
		return nil, nil, err
	}
	views, err := survey.Select(names, partition)
	return survey, views, err
}

// needsArguments is cobra.MinimumNArgs(1) in a user's words.
func needsArguments(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name " + what)
		}
		return nil
	}
}
