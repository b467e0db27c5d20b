package fields

import "strings"

// maxPathParts is the server's limit on a path; a longer one is cut there.
const maxPathParts = 200

// A need is the part of a value on which later stages depend. Nil needs
// nothing. Any other need covers the value's outline: its presence, its type
// and, for an array, the length and the outline of each element. Arrays are
// transparent: the need of an array applies to each of its elements.
type need struct {
	// whole covers everything. The fields are then still kept, as the names read.
	whole bool
	// ordered is set when the order of the needed fields shows in the result.
	ordered bool
	fields  map[string]*need
}

func everything() *need { return &need{whole: true} }

func orOutline(n *need) *need {
	if n == nil {
		return &need{}
	}
	return n
}

// field returns the need of a field, adding its outline if it had none.
func (n *need) field(name string) *need {
	child := n.fields[name]
	if child == nil {
		if n.fields == nil {
			n.fields = map[string]*need{}
		}
		child = &need{}
		n.fields[name] = child
	}
	return child
}

// at is field for a dotted path. A number may be a position or a name, and
// stages disagree on which, so the value above it is needed whole.
func (n *need) at(path string) *need {
	for i, part := range strings.Split(path, ".") {
		if i > 0 && isPosition(part) || i == maxPathParts {
			n.whole = true
			break
		}
		n = n.field(part)
	}
	return n
}

// read needs the whole value at a path.
func (n *need) read(path string) { n.at(path).whole = true }

// of returns what n needs of one field. The result must not be modified.
func (n *need) of(name string) *need {
	if n == nil {
		return nil
	}
	child := n.fields[name]
	if !n.whole {
		return child
	}
	return &need{whole: true, fields: orOutline(child).fields}
}

// below is of for a dotted path.
func (n *need) below(path string) *need {
	for part := range strings.SplitSeq(path, ".") {
		n = n.of(part)
	}
	return n
}

// overwrite accounts for a stage that replaces the value at a path, and returns
// what is needed of the new value. The outlines above the path stay needed.
func (n *need) overwrite(path string) *need {
	wanted := n.below(path)
	parts := strings.Split(path, ".")
	last := parts[len(parts)-1]
	for _, part := range parts[:len(parts)-1] {
		if n = n.fields[part]; n == nil {
			return wanted
		}
	}
	delete(n.fields, last)
	if n.ordered && wanted != nil {
		n.field(last) // an existing field keeps its place, and a new one goes last
	}
	return wanted
}

// collect adds the paths of n's leaves to paths, in the form that Set keeps.
func (n *need) collect(prefix string, paths map[string]bool) {
	for name, child := range n.fields {
		path := prefix + name
		if child.whole || len(child.fields) == 0 {
			paths[path] = paths[path] || child.whole
		} else {
			child.collect(path+".", paths)
		}
	}
}
