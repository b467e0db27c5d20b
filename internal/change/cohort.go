package change

import (
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Cohort is views with one plan and target, each of its own partition, whose
// full runs are asked for together.
type Cohort struct {
	Partitions []bson.RawValue
	// Unbuilt means that none of them had a status then.
	Unbuilt bool

	once     sync.Once
	prepared bool
}

// Prepare has the first view that asks prepare the target for all, and reports
// whether that succeeded. If not, each must try for itself.
func (c *Cohort) Prepare(prepare func() error) bool {
	c.once.Do(func() { c.prepared = prepare() == nil })
	return c.prepared
}
