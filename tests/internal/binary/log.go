package binary

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// Line is one line of a process's output.
type Line struct {
	Text string
	// fields is nil unless the line is JSON.
	fields map[string]json.RawMessage
}

// Field returns a string's content, any other value's JSON, or "" for no such field.
func (l Line) Field(name string) string {
	var text string
	if json.Unmarshal(l.fields[name], &text) != nil {
		return string(l.fields[name])
	}
	return text
}

// Message returns the message of a line of the log.
func (l Line) Message() string { return l.Field("message") }

// log splits output into lines.
type log struct {
	mu      sync.Mutex
	partial []byte
	lines   []Line
	grown   chan struct{}
}

func newLog() *log { return &log{grown: make(chan struct{})} }

func (l *log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, data...)
	for {
		text, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			break
		}
		line := Line{Text: string(text)}
		_ = json.Unmarshal(text, &line.fields) // Usage errors and panics are plain text.
		l.lines, l.partial = append(l.lines, line), rest
	}
	close(l.grown)
	l.grown = make(chan struct{})
	return len(data), nil
}

// since returns the lines from an index on, and a channel that the next write closes.
func (l *log) since(from int) ([]Line, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clip(l.lines[min(from, len(l.lines)):]), l.grown
}

func (l *log) tail() string {
	const shown = 60
	lines, _ := l.since(0)
	var text strings.Builder
	for _, line := range lines[max(0, len(lines)-shown):] {
		text.WriteString(line.Text + "\n")
	}
	return text.String()
}
