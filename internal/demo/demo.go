// Package demo shows the engine at work: a few shops take orders, and each
// keeps two chained views of them.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/actors"
)

const (
	changeInterval = 300 * time.Millisecond // slow enough to read along
	readInterval   = time.Millisecond
	patience       = time.Minute
)

// Options says how long the demo lasts and where it shows.
type Options struct {
	// Duration is how long orders arrive. At least one does.
	Duration time.Duration
	Out      io.Writer
	// Color allows ANSI escapes in Out.
	Color bool
	// PageAddress is where the live page is served; DefaultPageAddress if empty.
	PageAddress string
	// Start, if set, stands in for actors.Start.
	Start func(context.Context, actors.Config) (*actors.Engine, error)
}

type demo struct {
	db     *mongo.Database
	shops  []*shop
	screen screen
}

// Run plays the demo in an empty database, and fails unless every view equals
// its pipeline at the end. When ctx ends it returns early, but only between
// writes: one that was cut off could land after the caller drops the database.
func Run(ctx context.Context, db *mongo.Database, opts Options) (err error) {
	d := demo{db: db, shops: newShops(), screen: screen{out: opts.Out, color: opts.Color}}
	whole := context.WithoutCancel(ctx)

	if err := d.fill(whole); err != nil || ctx.Err() != nil {
		return errors.Join(err, ctx.Err())
	}
	url, stopPage, err := d.servePage(whole, cmp.Or(opts.PageAddress, DefaultPageAddress))
	if err != nil {
		return err
	}
	defer stopPage()
	d.screen.introduce(d.shops, url)

	began := time.Now()
	if opts.Start == nil {
		opts.Start = actors.Start
	}
	engine, err := opts.Start(whole, actors.Config{Database: db})
	if err != nil {
		return err
	}
	defer func() {
		drain, cancel := context.WithTimeout(whole, patience)
		defer cancel()
		err = errors.Join(err, engine.Stop(drain))
	}()
	for _, v := range d.views() {
		if _, err := awaitChange(ctx, v, nil); err != nil {
			return err
		}
	}
	d.screen.built(len(d.views()), time.Since(began))

	outcomes, err := d.trade(ctx, opts.Duration)
	if err != nil {
		return err
	}
	for _, v := range d.views() {
		if err := v.verify(ctx); err != nil {
			return err
		}
	}
	d.screen.conclude(outcomes, len(d.views()))
	return nil
}

func (d demo) view(s *shop, r report) shopView { return shopView{report: r, shop: s.name, db: d.db} }

func (d demo) views() []shopView {
	var views []shopView
	for _, s := range d.shops {
		for _, r := range reports {
			views = append(views, d.view(s, r))
		}
	}
	return views
}

func (d demo) fill(ctx context.Context) error {
	for _, s := range d.shops {
		if err := s.storePastOrders(ctx, d.db.Collection(ordersCollection)); err != nil {
			return fmt.Errorf("store the orders of %s: %w", s.name, err)
		}
	}
	for _, v := range d.views() {
		if err := v.define(ctx); err != nil {
			return fmt.Errorf("define view %s: %w", v.id(), err)
		}
	}
	return nil
}

// An outcome is what one change did to its shop's views.
type outcome struct {
	shop          int // index in demo.shops
	change        change
	sales, totals rowChange
}

type rowChange struct {
	before, after row
	lag           time.Duration // from the start of the write until a read showed it
}

func (d demo) trade(ctx context.Context, duration time.Duration) ([]outcome, error) {
	tick := time.NewTicker(changeInterval)
	defer tick.Stop()
	end := time.After(duration)

	var outcomes []outcome
	for {
		i := rand.N(len(d.shops))
		result, err := d.changeOrders(ctx, i)
		if err != nil {
			return nil, err
		}
		d.screen.outcome(d.shops[i].name, result)
		outcomes = append(outcomes, result)

		select {
		case <-tick.C:
		case <-end:
			return outcomes, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// changeOrders makes one write in a shop, and follows it down the chain of views.
func (d demo) changeOrders(ctx context.Context, shopIndex int) (outcome, error) {
	s := d.shops[shopIndex]
	result := outcome{shop: shopIndex, change: s.nextChange()}
	chain := []struct {
		view   shopView
		key    string
		seen   *rowChange
		before []row
	}{
		{view: d.view(s, sales), key: result.change.product, seen: &result.sales},
		{view: d.view(s, totals), key: totalsKey, seen: &result.totals},
	}
	for i := range chain {
		var err error
		if chain[i].before, err = chain[i].view.read(ctx); err != nil {
			return outcome{}, err
		}
	}

	began := time.Now()
	_, err := d.db.Collection(ordersCollection).BulkWrite(context.WithoutCancel(ctx), []mongo.WriteModel{result.change.write})
	if err != nil {
		return outcome{}, err
	}
	for _, link := range chain {
		after, err := awaitChange(ctx, link.view, link.before)
		if err != nil {
			return outcome{}, err
		}
		*link.seen = rowChange{before: rowWithKey(link.before, link.key), after: rowWithKey(after, link.key), lag: time.Since(began)}
	}
	return result, nil
}

// awaitChange reads a view until its rows differ from before. It asks the
// server and not the engine, so the wait is the one that any reader has.
func awaitChange(ctx context.Context, v shopView, before []row) ([]row, error) {
	giveUp := time.After(patience)
	for {
		rows, err := v.read(ctx)
		if err != nil || !slices.Equal(rows, before) {
			return rows, err
		}
		select {
		case <-time.After(readInterval):
		case <-giveUp:
			return nil, fmt.Errorf("view %s did not change within %s", v.id(), patience)
		}
	}
}

func rowWithKey(rows []row, key string) row {
	for _, r := range rows {
		if r.Key == key {
			return r
		}
	}
	return row{Key: key}
}
