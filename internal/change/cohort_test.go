package change

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACohortPreparesAgainOnceThatIsOldAndNeverAfterAFailure(t *testing.T) {
	var c Cohort
	var calls int
	var failure error
	prepare := func() error {
		calls++
		return failure
	}
	age := func() { c.preparedAt = c.preparedAt.Add(-2 * preparationLasts) }
	require.True(t, c.Prepare(prepare))
	failure = errors.New("the target holds another's documents")
	require.True(t, c.Prepare(prepare))

	age()
	require.False(t, c.Prepare(prepare))
	age()
	require.False(t, c.Prepare(prepare))
	require.Equal(t, 2, calls)
}
