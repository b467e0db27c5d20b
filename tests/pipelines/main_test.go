// Package pipelines holds incremental plans against the server's own results.
package pipelines

import (
	"testing"

	"github.com/actorview/actorview/internal/mongotest"
)

func TestMain(m *testing.M) { mongotest.Main(m) }
