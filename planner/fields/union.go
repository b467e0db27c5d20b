package fields

import "maps"

// Union returns the set that reads what either of the two does.
func (s Set) Union(other Set) Set {
	all := make(map[string]bool, len(s.paths)+len(other.paths))
	maps.Copy(all, s.paths)
	for path, below := range other.paths {
		all[path] = all[path] || below
	}
	return newSet(s.whole || other.whole, all)
}
