package admin

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/adhoc"
	"github.com/actorview/actorview/internal/ledger"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
)

// Survey is the views at one snapshot, and who keeps them.
type Survey struct {
	*Graph
	Engine Engine
	// Now is the server's clock.
	Now time.Time

	roster ledger.Roster
}

// Engine tells whether the views are being kept.
type Engine struct {
	// Running means that a process beats.
	Running bool `json:"running"`
	// Processes are those that keep views, or that did until they fell silent.
	Processes []Process `json:"processes"`
	// LastSeen is the last beat of any process. It is zero if none has run.
	LastSeen time.Time `json:"lastSeen,omitzero"`
}

// Process is one engine.
type Process struct {
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	Silent bool   `json:"silent"`
}

func engineOf(roster ledger.Roster) Engine {
	e := Engine{Processes: []Process{}}
	for _, t := range roster.Tenures {
		if t.Beat.After(e.LastSeen) {
			e.LastSeen = t.Beat
		}
	}
	for _, t := range roster.Live() {
		silent := roster.Now.Sub(t.Beat) >= ledger.Lease
		e.Processes, e.Running = append(e.Processes, Process{t.Host, t.PID, silent}), e.Running || !silent
	}
	return e
}

// Survey reads every view, in a fixed number of commands.
func (a *Admin) Survey(ctx context.Context) (*Survey, error) {
	hello, err := server.SayHello(ctx, a.db)
	if err != nil {
		return nil, err
	}
	// The roster comes first, so that the statuses hold all that it claims.
	roster, err := a.ledger.Roster(ctx)
	if err != nil {
		return nil, err
	}
	catalog, err := adhoc.LoadCatalog(ctx, a.db)
	if err != nil {
		return nil, err
	}
	docs, err := a.readViews(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the views in %s: %w", a.layout.ViewsCollection, err)
	}
	options := planner.Options{Layout: a.layout, Shared: a.shared, Sharded: hello.Sharded()}
	return &Survey{Graph: newGraph(docs, catalog, options), Engine: engineOf(roster), Now: hello.Now, roster: roster}, nil
}

func (a *Admin) readViews(ctx context.Context) (docs []bson.Raw, err error) {
	read := server.Read{Collection: a.layout.ViewsCollection}
	if read.At, err = a.snapshotTime(ctx); err != nil {
		return nil, err
	}
	if docs, err = read.All(ctx, a.db); server.HasCode(err, server.SnapshotUnavailable) { // The collection is newer.
		read.At = bson.Timestamp{}
		return read.All(ctx, a.db)
	}
	return docs, err
}
