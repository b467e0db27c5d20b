package schedule

import (
	"github.com/actorview/actorview/writer/flow"
)

// maxRiders bounds the views that one slot takes along.
const maxRiders = 7

// beginInCompany starts a unit in a slot, and takes along the other due views
// that one small read of the partition may serve. Those do no read of their
// own: if that one does not serve, they come back for a slot each.
func (p *Partition) beginInCompany(first unit, others []unit, orders *Orders) {
	company := &flow.Company{}
	joins := func(u unit) bool {
		s := u[0]
		if len(u) > 1 || s.isLarge || !s.view.Runs() || len(s.view.Upstream) > 0 {
			return false
		}
		segments, ok := s.view.Plan.SourceSegments()
		if ok = ok && (len(company.Segments) == 0 || company.Segments[0].Source == segments[0].Source); ok {
			company.Segments = append(company.Segments, segments...)
		}
		return ok
	}
	started := len(orders.Start)
	p.begin(first, true, orders)
	if len(others) == 0 || len(orders.Start) != started+1 || !joins(first) {
		return
	}
	for _, u := range others {
		if len(orders.Start)-started <= maxRiders && joins(u) {
			p.begin(u, false, orders)
		}
	}
	if runs := orders.Start[started:]; len(runs) > 1 {
		for i, run := range runs {
			run.Job.Company, run.Job.Rides = company, i > 0
		}
	}
}
