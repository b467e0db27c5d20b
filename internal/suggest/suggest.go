// Package suggest finds the name that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func plain(name string) string { return separators.Replace(strings.ToLower(name)) }

// Nearest returns the known name that is closest to typed, or "" if none is
// close. Case and separators do not count, and a long name allows two slips.
func Nearest(typed string, known []string) (nearest string) {
	const maxSlips = 2
	typed = plain(typed)
	best := maxSlips + 1
	for _, name := range known {
		want := plain(name)
		if len(typed) > len(want)+maxSlips*utf8.UTFMax {
			continue
		}
		slips := levenshtein.ComputeDistance(typed, want)
		if slips == 2 && slices.Equal(letters(typed), letters(want)) {
			slips = 1 // Two were swapped.
		}
		if slips < best && slips <= len(want)/3 {
			nearest, best = name, slips
		}
	}
	return nearest
}

func letters(name string) []rune { return slices.Sorted(slices.Values([]rune(name))) }

// Hint is a clause to end a message with, or "" if no name is close.
func Hint(typed string, known []string) string {
	if nearest := Nearest(typed, known); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}
