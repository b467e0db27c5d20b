// Package observing tests traces, metrics, probes and the inspector.
package observing

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/actorview/actorview/internal/mongotest"
	"github.com/actorview/actorview/tests/internal/binary"
	"github.com/actorview/actorview/tests/internal/rig"
)

func TestMain(m *testing.M) {
	defer binary.Remove()
	mongotest.Main(m)
}

// stop ends a process in good order, unless it has ended. One that is killed
// can leave a transaction open, which would hold up the drop of its database.
func stop(t *testing.T, process *binary.Process) {
	select {
	case <-process.Exited():
	default:
		process.Signal(os.Interrupt)
		require.Zero(t, process.Wait())
	}
}

// secret is in every order, and must be in no span.
const secret = "s3cret"

// defineShops gives each shop an order, its sales, and a total that follows those.
func defineShops(r *rig.Rig, shops ...string) {
	for _, shop := range shops {
		r.Insert("orders", fmt.Sprintf(`{"_id": "%[2]s-%[1]s", "_part": %[1]q, "product": %[2]q, "amount": 1}`, shop, secret))
		r.Insert(rig.Views,
			fmt.Sprintf(`{"_id": "sales-%s", "_part": %[1]q, "collections": ["orders"], "targetCollection": "sales",
				"pipeline": [{"$group": {"_id": "$product", "sum": {"$sum": {"$toInt": "$amount"}}}}]}`, shop),
			fmt.Sprintf(`{"_id": "total-%s", "_part": %[1]q, "collections": ["sales"], "targetCollection": "totals",
				"pipeline": [{"$group": {"_id": null, "sum": {"$sum": "$sum"}}}]}`, shop))
	}
}
