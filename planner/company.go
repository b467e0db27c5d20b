package planner

// SourceSegments returns the segments that read the first source, if they are
// all that the flow reads and can run in one $facet with those of other plans.
func (p *Plan) SourceSegments() (segments []*Segment, ok bool) {
	var visit func(Flow) bool
	visit = func(flow Flow) bool {
		for _, segment := range flow {
			switch {
			case len(segment.Joins) > 0:
				return false
			case segment.Group != nil:
				if !visit(segment.Group.Input) {
					return false
				}
			case segment.hasLooseFieldOrder():
				return false
			default:
				segments = append(segments, segment)
			}
		}
		return true
	}
	ok = p.Flow != nil && len(p.Query.Sources) == 1 && visit(p.Flow)
	return segments, ok
}
