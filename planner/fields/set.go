// Package fields works out which fields of which collections a pipeline reads,
// so that an update of any other field can be ignored.
//
// The answer errs in one direction only: it may name a field that does not
// matter, and never omits one that can change the result or make it fail.
package fields

import (
	"maps"
	"slices"
	"strings"
)

// Set is what a pipeline reads of one collection's documents. It is immutable
// and safe for concurrent use. The zero value reads nothing.
type Set struct {
	whole bool
	// paths tells, for each path, whether what lies below it is read too. If
	// not, only its outline is: its presence, type and array lengths.
	paths map[string]bool
	// index holds the same paths without array positions, for Touches.
	index *need
}

func newSet(whole bool, paths map[string]bool) Set {
	index := &need{}
	for path, below := range paths {
		node := index
		for i, part := range strings.Split(path, ".") {
			if i == 0 || !isPosition(part) {
				node = node.field(part)
			}
		}
		node.whole = node.whole || below
	}
	return Set{whole: whole, paths: paths, index: index}
}

// Whole reports whether documents may be read whole, beyond the named paths.
func (s Set) Whole() bool { return s.whole }

// Paths returns the dotted paths that are read by name, sorted. It is filled
// for a Whole set too.
func (s Set) Paths() []string { return slices.Sorted(maps.Keys(s.paths)) }

// With returns a set that also reads the given dotted paths and all below them.
func (s Set) With(paths ...string) Set {
	all := make(map[string]bool, len(s.paths)+len(paths))
	maps.Copy(all, s.paths)
	for _, path := range paths {
		all[path] = true
	}
	return newSet(s.whole, all)
}

// Named returns the set that reads only the named paths.
func (s Set) Named() Set {
	s.whole = false
	return s
}

// Touches reports whether a change at a path, as a change event names it, can
// matter: whether it is at, above or below a path that is read. Array positions
// are ignored. It does not allocate.
func (s Set) Touches(updatedPath string) bool {
	if s.whole {
		return true
	}
	node := s.index
	if node == nil {
		return false
	}
	for rest, more := updatedPath, true; more && !node.whole; {
		var part string
		part, rest, more = strings.Cut(rest, ".")
		if node != s.index && isPosition(part) {
			continue
		}
		if node = node.fields[part]; node == nil {
			return false
		}
	}
	return true
}

// isPosition reports whether a part of a path could be an array position.
func isPosition(part string) bool {
	for i := range len(part) {
		if part[i] < '0' || part[i] > '9' {
			return false
		}
	}
	return part != ""
}
