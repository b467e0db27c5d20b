// Package manual_test runs the Go code that the manual shows.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	goBlock      = regexp.MustCompile("(?s)```go\n(.*?)```")
	testFunction = regexp.MustCompile(`(?s)\nfunc Test.*?\n}\n`)
)

// A block's lines must all be in one test of code_test.go, in order. That test adds the setup and the checks.
func TestEachGoBlockIsAnExcerptOfATest(t *testing.T) {
	code, err := os.ReadFile("code_test.go")
	require.NoError(t, err)
	tests := testFunction.FindAllString(string(code), -1)
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "../../README.md") {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		for _, block := range goBlock.FindAllStringSubmatch(string(text), -1) {
			found := slices.ContainsFunc(tests, func(test string) bool { return isExcerpt(statements(block[1]), statements(test)) })
			require.True(t, found, "no test in code_test.go runs this block of %s:\n%s", page, block[1])
		}
	}
}

// statements are the lines of some code, without indentation, comments and ellipses.
func statements(code string) (lines []string) {
	for line := range strings.Lines(code) {
		line, _, _ = strings.Cut(" "+strings.TrimSpace(line), " //")
		if line = strings.TrimSpace(line); line != "" && line != "..." {
			lines = append(lines, line)
		}
	}
	return lines
}

func isExcerpt(part, whole []string) bool {
	for _, line := range whole {
		if len(part) > 0 && part[0] == line {
			part = part[1:]
		}
	}
	return len(part) == 0
}
