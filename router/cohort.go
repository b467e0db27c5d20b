package router

import (
	"cmp"
	"slices"

	"github.com/actorview/actorview/internal/change"
	"github.com/actorview/actorview/planner"
	"github.com/actorview/actorview/view"
)

// maxCohort bounds the query that a cohort shares, and the views that one occupied partition sends back to their own.
const maxCohort = 250

// formCohorts lets the full runs that a batch asks for share what they can.
func (r *registry) formCohorts(batch *Batch) {
	type kind struct {
		plan    *planner.Plan // It is of one definition, and so of one target.
		unbuilt bool
	}
	alike := map[kind][]*entry{}
	for _, delivery := range batch.Deliveries {
		for id, changed := range delivery.Changes {
			if changed.Full == "" {
				continue
			}
			// Whether a view may still adopt its target depends on its own status.
			if e := r.entries[id]; e != nil && e.view.Runs() && !e.view.Template && (e.isUnbuilt() || !e.view.AdoptTarget) {
				k := kind{e.view.Plan, e.isUnbuilt()}
				alike[k] = append(alike[k], e)
			}
		}
	}
	for k, entries := range alike {
		if len(entries) == 1 {
			continue
		}
		// They run in this order, so those of one cohort run close together.
		slices.SortFunc(entries, func(a, b *entry) int { return cmp.Compare(a.partition, b.partition) })
		for members := range slices.Chunk(entries, maxCohort) {
			cohort := &change.Cohort{Unbuilt: k.unbuilt}
			for _, e := range members {
				cohort.Partitions = append(cohort.Partitions, e.view.Partition.Value())
				batch.change(e).Cohort = cohort
			}
		}
	}
}

func (e *entry) isUnbuilt() bool { return e.status == view.Status{} }
