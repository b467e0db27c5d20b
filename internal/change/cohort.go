package change

import (
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// preparationLasts bounds how old a check of the target can be for a view that has waited long for its turn.
const preparationLasts = time.Second

// Cohort is views with one plan and target, each of its own partition, whose
// full runs are asked for together.
type Cohort struct {
	Partitions []bson.RawValue
	// Unbuilt means that none of them had a status then.
	Unbuilt bool

	mu         sync.Mutex
	preparedAt time.Time
	failed     bool
}

// Prepare has one view prepare the target for all that ask soon after, and
// reports whether that succeeded. Once it has not, each must try for itself.
func (c *Cohort) Prepare(prepare func() error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.failed && time.Since(c.preparedAt) > preparationLasts {
		c.failed = prepare() != nil
		c.preparedAt = time.Now()
	}
	return !c.failed
}
