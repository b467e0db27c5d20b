package fields

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/raw"
)

// An entry is one leaf of a $project or $set specification.
type entry struct {
	path  string
	value bson.RawValue
}

// flatten turns {a: {b: 1}} into the entry "a.b".
func flatten(prefix string, spec bson.RawValue) []entry {
	var entries []entry
	for name, v := range raw.Children(spec) {
		doc, _ := v.DocumentOK()
		if first, _ := raw.First(doc); first != "" && first[0] != '$' && strings.Count(prefix, ".") < maxPathParts {
			entries = append(entries, flatten(prefix+name+".", v)...)
		} else {
			entries = append(entries, entry{prefix + name, v})
		}
	}
	return entries
}

// flag reads a $project entry as a switch. It is not one if it is an expression.
func (e entry) flag() (keep, isFlag bool) {
	if keep, ok := e.value.BooleanOK(); ok {
		return keep, true
	}
	if decimal, ok := e.value.Decimal128OK(); ok {
		digits, _, err := decimal.BigInt()
		return err != nil || digits.Sign() != 0, true
	}
	number, ok := e.value.AsFloat64OK()
	return number != 0, ok
}

// isInclusion reports whether a $project surely drops the fields it does not
// name. A $meta entry is allowed in both kinds, so it decides nothing.
func isInclusion(entries []entry) bool {
	inclusion := false
	for _, e := range entries {
		keep, isFlag := e.flag()
		switch {
		case isFlag && !keep && e.path != "_id":
			return false
		case keep, !isFlag && option(e.value, "$meta").IsZero():
			inclusion = true
		}
	}
	return inclusion
}

// assign reads for a $set.
func (r reader) assign(entries []entry) {
	// All expressions see the input, so no read may be added before the last overwrite.
	wanted := make([]*need, len(entries))
	for i, e := range entries {
		wanted[i] = r.doc.overwrite(e.path)
	}
	for i, e := range entries {
		r.compute(e, wanted[i])
	}
}

// compute reads for an entry that is an expression.
func (r reader) compute(e entry, wanted *need) {
	r.expression(e.value, wanted)
	// An operator runs once for each element of the arrays above the entry, so
	// whether it fails depends on them, even if its result is dropped.
	hasOperators := e.value.Type == bson.TypeEmbeddedDocument || e.value.Type == bson.TypeArray
	if dot := strings.LastIndexByte(e.path, '.'); dot >= 0 && hasOperators {
		r.doc.at(e.path[:dot])
	}
}

// exclude reads for a $project that is no inclusion.
func (r reader) exclude(entries []entry) {
	var replaced []entry
	for _, e := range entries {
		if keep, _ := e.flag(); !keep {
			replaced = append(replaced, e)
		}
	}
	r.assign(replaced)
}

// include reads for a $project that keeps only what it names.
func (r reader) include(entries []entry, out *need) {
	namesID := false
	for _, e := range entries {
		namesID = namesID || e.path == "_id" || strings.HasPrefix(e.path, "_id.")
		keep, isFlag := e.flag()
		if isFlag && !keep {
			continue
		}
		// The documents and arrays above an entry come from the input.
		parts := strings.Split(e.path, ".")
		parent, wanted := r.doc, out
		for i, part := range parts {
			parent.ordered = parent.ordered || wanted.whole || wanted.ordered
			if wanted = wanted.of(part); wanted == nil {
				break
			}
			if keep || i < len(parts)-1 {
				parent = parent.field(part)
			}
		}
		if keep {
			r.merge(parent, wanted)
		} else {
			r.compute(e, wanted)
		}
	}
	if wanted := out.of("_id"); !namesID && wanted != nil {
		r.merge(r.doc.field("_id"), wanted)
	}
}
