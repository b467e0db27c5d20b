package inspector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/panics"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

const (
	// An atlas serves for freshFor, or for restFactor times as long as it took to make.
	freshFor      = time.Second
	restFactor    = 10
	surveyTimeout = 45 * time.Second
	// surveyWait is how long a request waits for a new atlas when there is an old one.
	surveyWait = 300 * time.Millisecond
)

// atlas is all views, folded. It is never changed once it is made.
type atlas struct {
	made time.Time
	// folds are the worst first.
	folds []*fold
	byKey map[string]*fold
}

// fold is a template with its instances, or views of different partitions with the same sources and target.
type fold struct {
	key, name, target string
	collections       []string
	isTemplate        bool
	// members are the worst first.
	members []member
	counts  map[admin.Condition]int
	reads   []*fold
}

type member struct {
	name, partition, detail string
	condition               admin.Condition
	lag                     time.Duration
	committedAt             float64 // In milliseconds since the epoch.
	// plan is nil if the definition is at fault. indexField is the partition field, if the view has a partition.
	plan       *planner.Plan
	indexField string
}

func (m member) mode() view.Mode {
	if m.plan == nil {
		return ""
	}
	return m.plan.Mode
}

func worstFirst(a, b member) int {
	return cmp.Or(b.condition.Compare(a.condition), cmp.Compare(b.lag, a.lag))
}

func newAtlas(healths []admin.Health, partitionField string) *atlas {
	a := &atlas{made: time.Now(), byKey: map[string]*fold{}}
	folds, homes := map[string]*fold{}, map[*admin.View]*fold{}
	for _, h := range healths {
		identity := fmt.Sprintf("%q %q", h.Target, h.Collections)
		if h.Template || h.Partition.IsNone() {
			identity = h.ID.Value().String()
		}
		f := folds[identity]
		if f == nil {
			sum := sha256.Sum256([]byte(identity))
			f = &fold{key: hex.EncodeToString(sum[:12]), name: h.Name, target: h.Target, collections: h.Collections, isTemplate: h.Template, counts: map[admin.Condition]int{}}
			folds[identity], a.byKey[f.key], a.folds = f, f, append(a.folds, f)
		} else {
			f.name = cmp.Or(f.target, f.name)
		}
		members := h.Members
		if len(members) == 0 {
			members = []admin.Health{h}
		}
		for _, m := range members {
			homes[m.View] = f
			f.add(m, partitionField)
		}
	}
	for v, f := range homes {
		for _, upstream := range v.Reads {
			if read := homes[upstream]; read != nil && !slices.Contains(f.reads, read) {
				f.reads = append(f.reads, read)
			}
		}
	}
	for _, f := range a.folds {
		slices.SortStableFunc(f.members, worstFirst)
		slices.SortFunc(f.reads, func(a, b *fold) int { return cmp.Compare(a.key, b.key) })
	}
	slices.SortStableFunc(a.folds, func(a, b *fold) int { return b.members[0].condition.Compare(a.members[0].condition) })
	return a
}

func (f *fold) add(h admin.Health, partitionField string) {
	m := member{name: h.Name, partition: partitionName(h.Partition), detail: h.Detail, condition: h.Condition, lag: h.Lag, committedAt: h.Status.At, plan: h.Plan}
	if h.Template || !h.Partition.IsNone() {
		m.indexField = partitionField
	}
	f.members = append(f.members, m)
	f.counts[m.condition]++
}

// atlasCache reads the views only while someone looks, and once for all who do.
type atlasCache struct {
	ctx            context.Context // A survey outlives the request that began it.
	admin          *admin.Admin
	partitionField string

	mu      sync.Mutex
	last    *atlas
	err     error
	staleAt time.Time
	// surveyed is nil, or is closed when the survey in progress ends.
	surveyed chan struct{}
}

func (c *atlasCache) get(ctx context.Context) (*atlas, error) {
	c.mu.Lock()
	if c.surveyed == nil && time.Now().After(c.staleAt) {
		c.surveyed = make(chan struct{})
		go c.survey()
	}
	surveyed, hasOld := c.surveyed, c.last != nil
	c.mu.Unlock()
	if surveyed != nil {
		var enough <-chan time.Time
		if hasOld {
			enough = time.After(surveyWait)
		}
		select {
		case <-surveyed:
		case <-enough:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last, c.err
}

func (c *atlasCache) survey() {
	ctx, cancel := context.WithTimeout(c.ctx, surveyTimeout)
	defer cancel()
	began := time.Now()
	var made *atlas
	err := panics.AsError(func() error { // A look at the views must not end the process that keeps them.
		survey, err := c.admin.Survey(ctx)
		if err != nil {
			return err
		}
		views, err := survey.Select(nil, "")
		made = newAtlas(c.admin.Health(ctx, survey, views, admin.DefaultMaxLag), c.partitionField)
		return err
	})()
	c.mu.Lock()
	defer c.mu.Unlock()
	rest := freshFor
	if c.err = err; err == nil {
		c.last, rest = made, max(rest, restFactor*time.Since(began))
	}
	close(c.surveyed)
	c.surveyed, c.staleAt = nil, time.Now().Add(rest)
}
