package main

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/viewfile"
)

var (
	fencedBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	namedFile   = regexp.MustCompile(`^(?:#|//) (\S+\.\w+)\n`)
	insertion   = regexp.MustCompile(`^db\.(\w+)\.insertMany`)
	shellWord   = regexp.MustCompile(`'[^']*'|\S+`)
)

func shellWords(line string) []string {
	words := shellWord.FindAllString(line, -1)
	for i, word := range words {
		words[i] = strings.Trim(word, "'")
	}
	return words
}

// The pages' blocks are played in order: one that starts with a file's name is
// saved, an insertMany is done, and each command must print the lines under it.
func TestTheManualsExamplesWork(t *testing.T) {
	for _, page := range []string{"operating.md", "migrating.md"} {
		text, err := os.ReadFile("../../docs/" + page)
		require.NoError(t, err)
		t.Run(page, func(t *testing.T) {
			d := newDesk(t)
			d.startEngine()
			for _, block := range fencedBlock.FindAllStringSubmatch(string(text), -1) {
				switch kind, body := block[1], block[2]; {
				case kind == "console":
					for _, example := range strings.Split("\n"+body, "\n$ actorview ")[1:] {
						d.play(example)
					}
				case insertion.MatchString(body):
					docs, err := viewfile.Read(page, strings.NewReader(body))
					require.NoError(t, err)
					for _, doc := range docs {
						_, err := d.db.Collection(insertion.FindStringSubmatch(body)[1]).InsertOne(t.Context(), doc.Fields)
						require.NoError(t, err)
					}
				default:
					require.Regexp(t, namedFile, body, "a block that the test would not play")
					d.write(namedFile.FindStringSubmatch(body)[1], body)
				}
			}
		})
	}
}

// An engine of the test's own stands in for the line that starts one.
func TestTheReadmesFirstViewWorks(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(readme), "## A first view")
	section, _, _ = strings.Cut(section, "\n## ")
	d := newDesk(t)
	d.startEngine()
	order, err := viewfile.Read("order.js", strings.NewReader(regexp.MustCompile(`\{_part: .*?\}`).FindString(section)))
	require.NoError(t, err)
	_, err = d.db.Collection("orders").InsertOne(t.Context(), order[0].Fields)
	require.NoError(t, err)

	printed := map[string]string{}
	for _, block := range fencedBlock.FindAllStringSubmatch(section, -1) {
		if file := namedFile.FindStringSubmatch(block[2]); file != nil {
			d.write(file[1], block[2])
		}
		for _, line := range regexp.MustCompile(`(?m)^actorview ((\w+)[^#\n]*)`).FindAllStringSubmatch(block[2], -1) {
			if line[2] != "run" {
				printed[line[2]] = d.run(0, line[1])
			}
		}
	}
	requireLines(t, printed["apply"], "revenue template create incremental")
	requireLines(t, printed["read"], "tea 5")
	requireLines(t, printed["status"], "revenue ... ok incremental 1 ...")
}

func (d *desk) play(example string) {
	lines := strings.Split(strings.TrimSpace(example), "\n")
	command, exit, _ := strings.Cut(lines[0], "# exits with ")
	code, _ := strconv.Atoi(exit)
	args := shellWords(command)
	p := d.start(args...)
	if slices.Contains(args, "--watch") || slices.Contains(args, "--follow") {
		last := strings.Fields(lines[len(lines)-1])
		p.awaitOutput(last[len(last)-1])
		p.signal(os.Interrupt)
	}
	requireLines(d.t, p.wait(code), lines[1:]...)
}

func TestHelpAndManualKnowEachFlag(t *testing.T) {
	manual, err := os.ReadFile("../../docs/operating.md")
	require.NoError(t, err)
	shared := new(connectionFlags).flagSet()
	for _, cmd := range operatorCommands() {
		row := regexp.MustCompile("(?m)^\\| `" + cmd.Name() + "[ `].*").Find(manual)
		var own []string
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Name != "json" && shared.Lookup(flag.Name) == nil {
				own = append(own, "--"+flag.Name)
			}
		})
		require.ElementsMatch(t, own, regexp.MustCompile(`--[a-z-]+`).FindAllString(string(row), -1), cmd.Name())

		require.NotEmpty(t, cmd.Example, cmd.Name())
		for example := range strings.Lines(cmd.Example) {
			found, args, err := newRootCommand().Find(shellWords(example)[1:])
			require.NoError(t, err)
			require.NoError(t, found.ParseFlags(args), example)
			require.NoError(t, found.ValidateArgs(found.Flags().Args()), example)
			require.NoError(t, found.ValidateFlagGroups(), example)
		}
	}
}
