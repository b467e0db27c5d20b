// Package tests holds the end-to-end, property and fault tests.
package tests

import (
	"testing"

	"github.com/actorview/actorview/internal/mongotest"
)

func TestMain(m *testing.M) { mongotest.Main(m) }
