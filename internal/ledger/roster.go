package ledger

import (
	"cmp"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/placement"
	"github.com/actorview/actorview/internal/value"
)

const (
	// BeatEvery is how often a tenure is renewed and stores its position.
	BeatEvery = time.Second
	// Lease is how long after its last beat a process counts as dead.
	Lease = 5 * time.Second

	// An ended tenure's record stays for its claims, until others have made
	// claims for this long after it, or this many more have ended.
	endedKeptFor = time.Minute
	maxEndedKept = 64
)

// Roster says who keeps the views, and how far they are committed. The live
// tenures are either one process that keeps them all, or the members of a cluster.
type Roster struct {
	// Joins counts the tenures that have begun.
	Joins int64 `bson:"joins"`
	// Tenures are in the order in which they began.
	Tenures []Tenure `bson:"tenures"`
	// Now is the server's clock when the roster was read.
	Now time.Time `bson:"now"`
}

// Tenure is one stretch of time for which a process keeps views.
type Tenure struct {
	ID bson.ObjectID `bson:"id"`
	// Number is its place among the joins.
	Number int64  `bson:"number"`
	Host   string `bson:"host"`
	PID    int    `bson:"pid"`
	// Address is empty unless the process is a member of a cluster.
	Address string `bson:"address,omitempty"`
	// Sessions are those of its commits, so that others can end a transaction that it left open.
	Sessions []bson.Raw `bson:"sessions"`
	// Beat is its last sign of life, on the server's clock.
	Beat     time.Time `bson:"beat"`
	Standing `bson:",inline"`
	// Ended is empty while it lasts.
	Ended Ending `bson:"ended,omitempty"`
}

// Standing is what a tenure reports with each beat.
type Standing struct {
	// Knows is the Number through which it has given joiners their partitions.
	Knows  int64   `bson:"knows"`
	Claims []Claim `bson:"claims"`
}

// Claim says that every change through a time is committed, in the partitions
// that fall to its tenure when they are placed among some tenures. It stays
// true whoever keeps those partitions later.
type Claim struct {
	Among    []bson.ObjectID `bson:"among"`
	Position bson.Timestamp  `bson:"position"`
	// Processed is like Position, but passes the changes whose values are held
	// in memory. It tells the lag, and nothing may resume from it.
	Processed bson.Timestamp `bson:"processed"`
}

// Ending is how a tenure ended.
type Ending string

// The endings of a tenure.
const (
	// Released tenures ended themselves, and left no transaction open.
	Released Ending = "released"
	// Evicted tenures were given up for dead, and may only be frozen.
	Evicted Ending = "evicted"
)

// Live returns the tenures that have not ended.
func (r Roster) Live() []Tenure {
	return slices.DeleteFunc(slices.Clone(r.Tenures), func(t Tenure) bool { return t.Ended != "" })
}

// Among returns the ids of the live tenures.
func (r Roster) Among() (ids []bson.ObjectID) {
	for _, t := range r.Live() {
		ids = append(ids, t.ID)
	}
	return ids
}

// Admits reports whether a process may begin a tenure. Members share the views only with members.
func (r Roster) Admits(member bool) bool {
	return !slices.ContainsFunc(r.Live(), func(t Tenure) bool { return !member || t.Address == "" })
}

// Welcomes reports whether all live tenures have given a joiner its partitions.
func (r Roster) Welcomes(number int64) bool {
	return !slices.ContainsFunc(r.Live(), func(t Tenure) bool { return t.Knows < number })
}

// Positions returns a function that gives a time through which a partition is
// committed, or zero. It takes the partition's value.Key.
func (r Roster) Positions() func(partition string) bson.Timestamp {
	return r.latest(func(c Claim) bson.Timestamp { return c.Position })
}

// Processed is like Positions, but counts held values as done.
func (r Roster) Processed() func(partition string) bson.Timestamp {
	return r.latest(func(c Claim) bson.Timestamp { return value.Later(c.Position, c.Processed) })
}

// latest returns a function that gives the latest time among the claims on a partition.
func (r Roster) latest(timeOf func(Claim) bson.Timestamp) func(partition string) bson.Timestamp {
	type claim struct {
		among   []bson.ObjectID
		by      bson.ObjectID
		through bson.Timestamp
	}
	var claims []claim
	for _, t := range r.Tenures {
		for _, c := range t.Claims {
			claims = append(claims, claim{c.Among, t.ID, timeOf(c)})
		}
	}
	slices.SortFunc(claims, func(a, b claim) int { return b.through.Compare(a.through) })
	return func(partition string) bson.Timestamp {
		for _, c := range claims {
			if placement.Keeper(c.among, partition) == c.by {
				return c.through
			}
		}
		return bson.Timestamp{}
	}
}

// Position returns a time through which every partition is committed, or zero.
func (r Roster) Position() (position bson.Timestamp) {
	among := r.Among()
	for i, t := range r.Live() {
		var own bson.Timestamp
		for _, c := range t.Claims {
			if slices.Equal(c.Among, among) {
				own = value.Later(own, c.Position)
			}
		}
		if i == 0 || own.Before(position) {
			position = own
		}
	}
	return position
}

// outdated returns the ended tenures whose records are of no more use.
func (r Roster) outdated() (ids []bson.ObjectID) {
	var lastClaimed time.Time
	var ended []Tenure
	for _, t := range r.Tenures {
		if len(t.Claims) > 0 && t.Beat.After(lastClaimed) {
			lastClaimed = t.Beat
		}
		if t.Ended != "" {
			ended = append(ended, t)
		}
	}
	slices.SortFunc(ended, func(a, b Tenure) int { return cmp.Or(b.Beat.Compare(a.Beat), cmp.Compare(b.Number, a.Number)) })
	for i, t := range ended {
		if i >= maxEndedKept || lastClaimed.Sub(t.Beat) > endedKeptFor {
			ids = append(ids, t.ID)
		}
	}
	return ids
}
