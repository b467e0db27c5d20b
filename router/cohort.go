package router

import (
	"slices"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/planner"
)

// maxCohort bounds the query that a cohort shares, and the views that one occupied partition sends back to their own.
const maxCohort = 250

// formCohorts lets the first builds that a batch asks for share what they can.
func (r *registry) formCohorts(batch *Batch) {
	unbuilt := map[*planner.Plan][]*entry{} // A plan is of one definition, and so of one target.
	for _, delivery := range batch.Deliveries {
		for id, changed := range delivery.Changes {
			if changed.Full == "" {
				continue
			}
			if e := r.entries[id]; e != nil && e.view.Runs() && !e.view.Template && e.isUnbuilt() {
				unbuilt[e.view.Plan] = append(unbuilt[e.view.Plan], e)
			}
		}
	}
	for _, entries := range unbuilt {
		if len(entries) == 1 {
			continue
		}
		for members := range slices.Chunk(entries, maxCohort) {
			cohort := &change.Cohort{}
			for _, e := range members {
				cohort.Partitions = append(cohort.Partitions, e.view.Partition.Value())
				batch.change(e).Cohort = cohort
			}
		}
	}
}

func (e *entry) isUnbuilt() bool {
	return e.status.State == "" && e.status.Generation.IsZero() && e.status.Lease == nil
}
