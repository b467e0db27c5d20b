// Package tests holds the end-to-end, property and fault tests.
package tests

import (
	"testing"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
)

func TestMain(m *testing.M) {
	defer binary.Remove()
	mongotest.Main(m)
}
