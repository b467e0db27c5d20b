package flow

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/server"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/planner/guard"
)

const (
	// maxCompanyDocuments is the size of a small partition, whose views are built from one read.
	maxCompanyDocuments = 2000
	companyTimeout      = 2 * time.Second
)

// Company is views of one partition that run in full at one time, on one
// source. Fetching a small partition's documents costs more than evaluating
// them, so the first view to ask reads for all.
type Company struct {
	// Segments are the planner.Plan.SourceSegments of them all.
	Segments []*planner.Segment

	once sync.Once
	// outputs has an array for each segment. It is nil if the partition is not small, or the read failed.
	outputs map[*planner.Segment]bson.RawValue
}

// Read reports whether the one read has served. If not, each view must read for itself.
func (c *Company) Read(ctx context.Context, db *mongo.Database, scope guard.Scope, at bson.Timestamp) bool {
	c.once.Do(func() {
		ctx, cancel := context.WithTimeout(ctx, companyTimeout)
		defer cancel()
		facets := raw.D("size", bson.A{raw.D("$count", "n")})
		for i, segment := range c.Segments {
			facets = append(facets, bson.E{Key: strconv.Itoa(i), Value: slices.Concat([]bson.Raw{passAll}, segment.Stages)})
		}
		source := c.Segments[0].Source
		stages := scope.Apply(source, []bson.Raw{raw.Doc("$limit", maxCompanyDocuments+1), raw.Doc("$facet", facets)})
		result, err := server.Read{Collection: source, Pipeline: stages, At: at}.All(ctx, db)
		if err != nil {
			return
		}
		if size, _ := result[0].Lookup("size", "0", "n").AsInt64OK(); size > maxCompanyDocuments {
			return
		}
		c.outputs = make(map[*planner.Segment]bson.RawValue, len(c.Segments))
		for i, segment := range c.Segments {
			c.outputs[segment] = result[0].Lookup(strconv.Itoa(i))
		}
	})
	return c.outputs != nil
}

// passAll keeps a branch of $facet from being empty, which older servers refuse.
var passAll = raw.Doc("$match", bson.D{})

// output returns what Read has read for a segment, if anything. c may be nil.
func (c *Company) output(segment *planner.Segment) (docs bson.RawValue, ok bool) {
	if c != nil {
		docs, ok = c.outputs[segment]
	}
	return docs, ok
}
