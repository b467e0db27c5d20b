// Package history holds each committed state of a view, not only the last,
// against the server's own result at the state's asOf.
package history

import (
	"context"
	"flag"
	"testing"

	"pgregory.net/rapid"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/internal/value/valuetest"
)

// The flags -rapid.seed and -rapid.checks override these, for a longer search.
func TestMain(m *testing.M) {
	valuetest.FixSeed()
	if err := flag.Set("rapid.checks", "8"); err != nil {
		panic(err)
	}
	mongotest.Main(m)
}

// trial lets a rig fail and clean up with one check of a property, so that rapid can shrink it.
type trial struct {
	testing.TB
	check *rapid.T
}

// Errorf also logs to the test, since rapid shows only what a second try of the history gives.
func (t trial) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.check.Errorf(format, args...)
}

func (t trial) FailNow()                 { t.check.FailNow() }
func (t trial) Cleanup(f func())         { t.check.Cleanup(f) }
func (t trial) Context() context.Context { return t.check.Context() }
