package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/rs/zerolog"
	"github.com/spf13/pflag"

	"github.com/actorview/actorview/view"
)

// A parsedValue is a flag that writes to its target only when it is given. The
// engine takes zero for "use the default", and some defaults follow other
// options, so the default here is only the text that help shows.
type parsedValue[T any] struct {
	target   *T
	parse    func(string) (T, error)
	typeName string
	text     string
}

func (v *parsedValue[T]) Type() string   { return v.typeName }
func (v *parsedValue[T]) String() string { return v.text }

func (v *parsedValue[T]) Set(text string) error {
	parsed, err := v.parse(text)
	if err != nil {
		return err
	}
	*v.target, v.text = parsed, text
	return nil
}

func durationValue(target *time.Duration, shownDefault time.Duration) pflag.Value {
	shown := shownDefault.String()
	if strings.HasSuffix(shown, "m0s") {
		shown = strings.TrimSuffix(shown, "0s")
	}
	return &parsedValue[time.Duration]{target, parseDuration, "duration", shown}
}

func parseDuration(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return 0, errors.New("give a duration above zero with its unit, such as 250ms, 30s or 5m")
	}
	return d, nil
}

func countValue[T int | int64](target *T, shownDefault T) pflag.Value {
	return &parsedValue[T]{target, parseCount[T], "count", strconv.FormatInt(int64(shownDefault), 10)}
}

func parseCount[T int | int64](text string) (T, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n <= 0 || int64(T(n)) != n {
		return 0, errors.New("give a whole number above zero")
	}
	return T(n), nil
}

func sizeValue(target *int64, shownDefault uint64) pflag.Value {
	return &parsedValue[int64]{target, parseSize, "size", strings.ReplaceAll(humanize.IBytes(shownDefault), " ", "")}
}

func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > math.MaxInt64 {
		return 0, errors.New("give a size above zero, such as 64MiB or 2GB")
	}
	return int64(n), nil
}

func levelValue(target *zerolog.Level) pflag.Value {
	return &parsedValue[zerolog.Level]{target, parseLevel, "level", target.String()}
}

func parseLevel(text string) (zerolog.Level, error) {
	level, err := zerolog.ParseLevel(text)
	if err != nil || level < zerolog.DebugLevel || level > zerolog.ErrorLevel {
		return 0, errors.New("give debug, info, warn or error")
	}
	return level, nil
}

// collectionNames is a flag that takes names with commas between them, and can be repeated.
type collectionNames []string

func (c *collectionNames) Type() string   { return "names" }
func (c *collectionNames) String() string { return strings.Join(*c, ",") }

func (c *collectionNames) Set(text string) error {
	if text == "" { // the way to override a variable with no names
		return nil
	}
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if err := view.CheckCollectionName(name); err != nil {
			return err
		}
		*c = append(*c, name)
	}
	return nil
}
