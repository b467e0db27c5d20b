// Package mongod finds or installs MongoDB, and runs throwaway servers for the
// tests, the demo and the benchmark.
package mongod

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/actorview/actorview/internal/raw"
)

const (
	loopback       = "127.0.0.1"
	replicaSetName = "actorview"
	startTimeout   = 2 * time.Minute
	pollInterval   = 25 * time.Millisecond
	portAttempts   = 5

	exitCodeCannotListen = 48
)

// memberKey is the secret by which the servers of this process know each other.
var memberKey = rand.Text()

// Options describes a server. The zero value is a one-node replica set.
type Options struct {
	// Parameters are server parameters, each given with --setParameter.
	Parameters map[string]string
	// ClassicEngine turns the slot-based query engine off, on versions that
	// have internalQueryFrameworkControl. Some 8.x builds run $group several
	// times slower in that engine.
	ClassicEngine bool
	// Standalone runs the server outside any replica set.
	Standalone bool
	// Auth makes clients log in. The first to connect may create a user.
	Auth bool
	// CacheGB is the size of the storage engine's cache; 0.5 if zero.
	CacheGB float64
	// Args are further arguments for mongod, such as --oplogSize.
	Args []string
	// Progress receives the output of an install, when one is needed.
	Progress io.Writer
}

// A Server is a mongod or mongos on a loopback port, whose data ends with it.
// One goroutine at a time may kill, freeze or restart it.
type Server struct {
	address string
	dir     dataDir
	binary  string
	args    []string
	classic bool
	child   *child
	stop    sync.Once
}

// A role is what a server is to its deployment.
type role struct {
	// set names its replica set, if it has one.
	set  string
	args []string
	// router makes it a mongos.
	router bool
}

// Start runs the mongod that Find gives, and returns once it accepts writes.
// The context bounds only the start. On Linux the server dies with this
// process; elsewhere it runs until Stop.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Standalone {
		return start(ctx, opts, role{})
	}
	return startPrimary(ctx, opts, role{set: replicaSetName})
}

// Address returns the server's host and port.
func (s *Server) Address() string { return s.address }

// URI returns a connection string for the server, with no database.
func (s *Server) URI() string { return "mongodb://" + s.address + "/?directConnection=true" }

// Stop kills the server and removes its data. Later calls do nothing.
func (s *Server) Stop() error {
	var err error
	s.stop.Do(func() {
		s.Kill()
		err = s.dir.remove()
	})
	return err
}

// Kill ends the process at once, as a crash does, and keeps its data.
func (s *Server) Kill() {
	if s.child != nil {
		s.child.kill()
	}
}

// Restart kills the server if it runs, and starts it on the same port and
// data. It returns once the server listens, which is before any election.
func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		// While the port was free, a connection may have borrowed it.
		if err := s.run(ctx); !isPortTaken(err) {
			return err
		}
	}
}

// startPrimary starts a replica set of one node.
func startPrimary(ctx context.Context, opts Options, as role) (*Server, error) {
	set, err := startSet(ctx, opts, as, 1)
	if err != nil {
		return nil, err
	}
	return set.Nodes[0], nil
}

// start returns once a new server listens.
func start(ctx context.Context, opts Options, as role) (*Server, error) {
	binary, err := Find(ctx, opts.Progress)
	if err != nil {
		return nil, err
	}
	if as.router {
		binary = filepath.Join(filepath.Dir(binary), "mongos"+filepath.Ext(binary))
	}
	removeAbandonedDataDirs()

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		server, err := launch(ctx, binary, opts, as)
		if err == nil {
			return server, nil
		}
		// Another process can take the free port before the server binds it.
		if !isPortTaken(err) || attempt == portAttempts {
			return nil, fmt.Errorf("start %s: %w", binary, err)
		}
	}
}

func isPortTaken(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	return exited && exit.ExitCode() == exitCodeCannotListen
}

func launch(ctx context.Context, binary string, opts Options, as role) (*Server, error) {
	port, err := freePort(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := newDataDir()
	if err != nil {
		return nil, err
	}
	server := &Server{
		address: net.JoinHostPort(loopback, port), dir: dir,
		binary: binary, args: opts.arguments(port, dir, as), classic: opts.ClassicEngine,
	}
	if opts.Auth {
		err = os.WriteFile(dir.keyPath(), []byte(memberKey), 0o600)
	}
	if err == nil {
		err = server.run(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, server.Stop())
	}
	return server, nil
}

// run starts the process, and returns once it listens.
func (s *Server) run(ctx context.Context) (err error) {
	if s.child, err = startLogged(s.binary, s.args, s.dir.logPath()); err != nil {
		return err
	}
	// Only the log proves that what listens on the port is this server.
	err = s.await(ctx, func() (bool, error) {
		log, err := os.ReadFile(s.dir.logPath())
		return bytes.Contains(log, []byte("Waiting for connections")), err
	})
	if err != nil || !s.classic {
		return err
	}
	return s.asAdmin(ctx, func(admin *mongo.Database) error { return forceClassicEngine(ctx, admin) })
}

// asAdmin lends a connection to this server alone.
func (s *Server) asAdmin(ctx context.Context, use func(admin *mongo.Database) error) error {
	client, err := mongo.Connect(options.Client().ApplyURI(s.URI()))
	if err != nil {
		return err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	return use(client.Database("admin"))
}

func (s *Server) command(ctx context.Context, command bson.D) error {
	return s.asAdmin(ctx, func(admin *mongo.Database) error { return admin.RunCommand(ctx, command).Err() })
}

func startLogged(binary string, args []string, logPath string) (*child, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(binary, args...)
	cmd.Stdout, cmd.Stderr = log, log
	return startChild(cmd)
}

func (o Options) arguments(port string, dir dataDir, as role) []string {
	args := []string{"--bind_ip", loopback, "--port", port}
	if !as.router {
		args = append(args, "--dbpath", dir.path, "--wiredTigerCacheSizeGB", strconv.FormatFloat(cmp.Or(o.CacheGB, 0.5), 'f', -1, 64))
	}
	if runtime.GOOS != "windows" {
		args = append(args, "--nounixsocket")
	}
	if o.Auth {
		args = append(args, "--keyFile", dir.keyPath())
	}
	if as.set != "" {
		args = append(args, "--replSet", as.set)
	}
	for name, value := range o.Parameters {
		args = append(args, "--setParameter", name+"="+value)
	}
	return slices.Concat(args, as.args, o.Args)
}

func freePort(ctx context.Context) (string, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(loopback, "0"))
	if err != nil {
		return "", err
	}
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	return port, err
}

// forceClassicEngine sets the parameter by command, because on the command
// line it stops a version that does not know it.
func forceClassicEngine(ctx context.Context, admin *mongo.Database) error {
	const parameter = "internalQueryFrameworkControl"
	if err := admin.RunCommand(ctx, raw.D("getParameter", 1, parameter, 1)).Err(); err != nil {
		if _, unknown := errors.AsType[mongo.CommandError](err); unknown && !mongo.IsNetworkError(err) {
			return nil
		}
		return err
	}
	return admin.RunCommand(ctx, raw.D("setParameter", 1, parameter, "forceClassicEngine")).Err()
}

// await polls until reached says so or fails, the server exits, or ctx ends.
func (s *Server) await(ctx context.Context, reached func() (bool, error)) error {
	tick := time.NewTicker(pollInterval)
	defer tick.Stop()
	for {
		if done, err := reached(); done || err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return ctx.Err()
		case <-s.child.exited:
			return fmt.Errorf("it ended early (%w):\n%s", cmp.Or(s.child.err, errors.New("exit status 0")), s.complaints())
		}
	}
}

// complaints returns the last lines of the log that can say why the server
// ended: errors, and what it printed before its JSON log began.
func (s *Server) complaints() string {
	const shown = 5
	log, err := os.ReadFile(s.dir.logPath())
	if err != nil {
		return err.Error()
	}
	var lines []string
	for line := range strings.Lines(string(log)) {
		if !strings.HasPrefix(line, "{") || strings.Contains(line, `"s":"E"`) || strings.Contains(line, `"s":"F"`) {
			lines = append(lines, line)
		}
	}
	return strings.TrimSpace(strings.Join(lines[max(0, len(lines)-shown):], ""))
}
