package viewfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/internal/suggest"
)

// Misspellings reports the fields that look like a known one that the document
// lacks. Any other unknown field is the application's. synonyms maps words that
// other tools use to the known field.
func (d Document) Misspellings(known []string, synonyms map[string]string) error {
	absent := slices.DeleteFunc(slices.Clone(known), d.Has)
	var mistakes []error
	for name := range raw.Fields(d.Fields) {
		if slices.Contains(known, name) {
			continue
		}
		meant := synonyms[name]
		if !slices.Contains(absent, meant) {
			meant = suggest.Nearest(name, absent)
		}
		if meant != "" {
			mistakes = append(mistakes, &Error{d.File, d.lines[name], fmt.Sprintf("unknown field %q; did you mean %q?", name, meant)})
		}
	}
	return errors.Join(mistakes...)
}
