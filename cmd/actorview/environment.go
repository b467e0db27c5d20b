package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

const variablePrefix = "ACTORVIEW_"

// variableFor returns the environment variable that stands in for a flag.
func variableFor(flag string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyEnvironment sets each flag that the command line left out from its
// variable. An empty variable counts as unset.
func applyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableFor(flag.Name)
		value := os.Getenv(variable)
		if flag.Changed || flag.Name == "help" || value == "" {
			return
		}
		if err := flag.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("invalid value %q in %s: %w", value, variable, err))
		}
	})
	return errors.Join(errs...)
}

// userInputs returns the arguments and the values of this program's variables.
func userInputs() []string {
	inputs := append([]string(nil), os.Args[1:]...)
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasPrefix(name, variablePrefix) {
			inputs = append(inputs, value)
		}
	}
	return inputs
}
