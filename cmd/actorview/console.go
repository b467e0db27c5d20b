package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/actorview/actorview/internal/admin"
	"github.com/actorview/actorview/internal/raw"
	"github.com/actorview/actorview/view"
)

// A console puts a command's result on standard output, and all else on
// standard error. A failed write shows in flush.
type console struct {
	json bool
	out  *bufio.Writer
}

func (c *console) open()        { c.out = bufio.NewWriter(os.Stdout) }
func (c *console) flush() error { return c.out.Flush() }

// printable keeps what is stored in the database from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (c *console) line(format string, args ...any) {
	_, _ = c.out.WriteString(printable(fmt.Sprintf(format, args...)) + "\n")
}

func (c *console) note(format string, args ...any) {
	_ = c.flush()
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, args...)))
}

// encode prints one line of JSON.
func (c *console) encode(v any) error {
	encoder := json.NewEncoder(c.out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// table takes the header as its first row.
func (c *console) table(rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable(row[i])
		}
		_, _ = fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush()
	for line := range strings.Lines(aligned.String()) {
		c.line("%s", strings.TrimRight(line, " \n"))
	}
}

// progressBar draws on standard error, if that is a terminal. erase takes it away.
func (c *console) progressBar(doing string) (draw func(done, total int), erase func()) {
	if _ = c.flush(); !isTerminal(os.Stderr) || os.Getenv("TERM") == "dumb" {
		return func(int, int) {}, func() {}
	}
	const width, eraseLine = 30, "\r\x1b[K"
	return func(done, total int) {
		filled := width * done / max(total, 1)
		fmt.Fprintf(os.Stderr, "%s%s [%s%s] %d/%d", eraseLine, doing, strings.Repeat("#", filled), strings.Repeat("-", width-filled), done, total)
	}, func() { fmt.Fprint(os.Stderr, eraseLine) }
}

// extendedJSON is relaxed Extended JSON, or nil for an absent value.
func extendedJSON(v bson.RawValue) json.RawMessage {
	if len(v.Value) == 0 && (v.Type == 0 || v.Type == bson.TypeEmbeddedDocument) {
		return nil
	}
	wrapped := view.IDOf(raw.Embed(raw.Doc("v", v))).String()
	return json.RawMessage(wrapped[len(`{"v":`) : len(wrapped)-1])
}

// viewJSON names a view in the JSON of every command.
type viewJSON struct {
	Name string `json:"name"`
	// Kind is view, template or instance.
	Kind      string          `json:"kind"`
	Partition json.RawMessage `json:"partition"`
}

func identify(v *admin.View) viewJSON {
	kind := "view"
	if v.Template {
		kind = "template"
	} else if v.IsInstance() {
		kind = "instance"
	}
	return viewJSON{v.Name, kind, extendedJSON(v.Partition.Value())}
}

func identifyAll(views []*admin.View) []viewJSON {
	all := make([]viewJSON, len(views))
	for i, v := range views {
		all[i] = identify(v)
	}
	return all
}

func partitionCell(v *admin.View) string {
	switch {
	case v.Template:
		return fmt.Sprintf("(each: %s)", humanize.Comma(int64(len(v.Instances))))
	case v.Partition.IsNone():
		return "(none)"
	}
	return admin.PartitionText(v.Partition)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
